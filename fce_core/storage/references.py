"""The artifacts that a store's rows name, directly or through a manifest."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from fce_core.data.manifest import read_samples
from fce_core.storage import runs
from fce_core.storage.artifacts import Artifacts
from fce_core.storage.datasets import image_key, manifest_key

# The rows of each table, by the table's name.
Rows = Mapping[str, Sequence[dict[str, Any]]]

_FOLD_FILE = re.compile(r"runs/(?P<run>[^/]+)/fold-\d+\.json")
# A bundle names each of its files by its SHA-256. Reading it as a `Bundle` would import torch.
_BUNDLE_FILE = re.compile(r'"([0-9a-f]{64}\.\w+)"')


def referenced_keys(rows: Rows, artifacts: Artifacts, present: Set[str]) -> set[str]:
    """Every key that must exist. Only the manifests that are `present` are followed."""
    keys = {row["artifact"] for row in rows["splits"]}
    keys |= {row["predictions"] for row in rows["evaluations"]}

    for dataset in rows["datasets"]:
        keys.add(manifest := manifest_key(dataset["id"]))
        if manifest in present:
            samples, _ = read_samples(artifacts.path(manifest))
            keys |= {image_key(sample.digest) for sample in samples}

    fold_files: dict[str, list[str]] = {}
    for key in present:
        if match := _FOLD_FILE.fullmatch(key):
            fold_files.setdefault(match["run"], []).append(key)

    for run in rows["runs"]:
        manifest = runs.manifest_key(run["id"])
        if manifest in present or _has_model(run):
            manifests = [manifest]
        else:
            manifests = fold_files.get(run["id"], [])  # which a resumed run will not train again
        keys.update(manifests)
        for key in filter(present.__contains__, manifests):
            names = _BUNDLE_FILE.findall(artifacts.path(key).read_text(encoding="utf-8"))
            keys |= {runs.bundle_key(run["id"], name) for name in names}
    return keys


def _has_model(run: Mapping[str, Any]) -> bool:
    """The head is recorded once the bundle is stored, and stays if a later step fails."""
    return run["head"] is not None or run["status"] in ("trained", "finished")
