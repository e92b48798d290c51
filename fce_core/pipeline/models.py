"""A run's model in the store, and its features for a split's images."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample
from fce_core.inference.bundle import Bundle
from fce_core.inference.predictor import Predictor
from fce_core.runtime.device_locks import reserved
from fce_core.runtime.devices import Precision
from fce_core.runtime.digests import fingerprint
from fce_core.storage import runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow


def model_of(store: Store, run: RunRow, device: str = "auto") -> Predictor:
    runs.require_model(store, run.id)
    return Predictor(partial(runs.bundle_file, store, run.id), device)


def save_bundle(store: Store, bundle: Bundle) -> None:
    """Written after the files that it names, so a bundle that can be found is whole."""
    manifest = bundle.model_dump_json(indent=1).encode()
    store.artifacts.write(runs.manifest_key(bundle.run), manifest)
    thresholds = [m.thresholds[m.head] for m in bundle.members if m.thresholds]
    runs.update_run(
        store,
        bundle.run,
        head=", ".join(dict.fromkeys(member.head for member in bundle.members)),
        head_reason="; ".join(dict.fromkeys(member.head_reason for member in bundle.members)),
        threshold=float(np.mean(thresholds)) if thresholds else None,
        threshold_reason=bundle.members[0].threshold_reason if thresholds else None,
    )


def stored_features(
    store: Store,
    model: Predictor,
    fold: int,
    samples: Sequence[Sample],
    precision: Precision = "float32",
) -> NDArray:
    """(N, D), extracted once for all heads.

    The key is the weights and not the run, so a frozen backbone's features serve every fold, seed
    and protocol.
    """
    member = model.bundle.members[fold - 1]
    digests = [sample.digest for sample in samples]
    name = fingerprint(member.preprocessing, member.blocks, digests, precision)
    key = f"features/{member.weights[:16]}/{name}.npy"
    if not store.artifacts.exists(key):
        with reserved(str(model.device)) as (device,):
            extractor = model.folds[fold - 1].extractor
            features = extractor.read(image_paths(store, samples), device, precision)
        np.save(file := io.BytesIO(), features)  # on a full disk, it would not name the cause
        store.artifacts.write(key, file.getvalue())
    return np.load(store.artifacts.path(key), allow_pickle=False)
