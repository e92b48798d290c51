"""A run's bundle in the store. Its weights are with those of every other run."""

from pathlib import Path

import numpy as np

from fce_core.inference.bundle import Bundle
from fce_core.inference.formats import BundleFiles, read_bundle, write_bundle
from fce_core.runtime.errors import FceError
from fce_core.storage import runs
from fce_core.storage.keys import bundle_key, weights_key
from fce_core.storage.store import Store


def bundle_files(store: Store, run: str) -> BundleFiles:
    return BundleFiles(
        locate=lambda name: store.artifacts.path(bundle_key(run, name)),
        locate_weights=lambda name: store.artifacts.path(weights_key(Path(name).stem)),
    )


def load_bundle(store: Store, run: runs.Run) -> Bundle:
    if not run.has_bundle:
        advice = f" Finish it with: fce resume {run.id}" if run.status == "trained" else ""
        raise FceError(f"Run {run.id} has no model: its status is '{run.status}'.{advice}")
    return read_bundle(bundle_files(store, run.id))


def save_bundle(store: Store, bundle: Bundle) -> None:
    """The run has its bundle once the row says so, after which nothing writes it again."""
    write_bundle(
        bundle, lambda name, data: store.artifacts.write(bundle_key(bundle.run, name), data)
    )
    folds, is_binary = bundle.folds, bundle.positive is not None
    runs.update_run(
        store,
        bundle.run,
        head=", ".join(dict.fromkeys(fold.served for fold in folds)),
        head_reason="; ".join(dict.fromkeys(fold.served_reason for fold in folds)),
        threshold=float(np.mean([fold.threshold() for fold in folds])) if is_binary else None,
        threshold_reason=folds[0].threshold_reason if is_binary else None,
    )
