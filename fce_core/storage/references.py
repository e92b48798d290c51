"""The artifacts that a store's rows name, directly or through a manifest."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from fce_core.data.manifest import read_samples
from fce_core.storage.artifacts import Artifacts
from fce_core.storage.datasets import image_key, manifest_key
from fce_core.storage.keys import BUNDLE_FILE, bundle_key, bundle_manifest_key, weights_key

# The rows of each table, by the table's name.
Rows = Mapping[str, Sequence[dict[str, Any]]]

# Format 1 kept the network of a finished fold in such a file, and not in a row.
_FOLD_FILE = re.compile(r"runs/(?P<run>[^/]+)/fold-\d+\.json")


def referenced_keys(rows: Rows, artifacts: Artifacts, present: Set[str]) -> set[str]:
    """Every key that must exist. Only the manifests that are `present` are followed."""
    keys = {row["artifact"] for row in rows["splits"]}
    keys |= {row["predictions"] for row in rows["evaluations"]}
    keys |= {weights_key(row["weights"]) for row in rows["run_encoders"]}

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
        manifest = bundle_manifest_key(run["id"])
        if manifest in present or run["head"] is not None:
            manifests = [manifest]
        else:
            manifests = fold_files.get(run["id"], [])  # which a resumed run will not train again
        keys.update(manifests)
        for key in filter(present.__contains__, manifests):
            names = BUNDLE_FILE.findall(artifacts.path(key).read_text(encoding="utf-8"))
            keys |= {bundle_key(run["id"], name) for name in names}
    return keys
