"""Reading and writing the files that a manifest names."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field

from fce_core.runtime.digests import file_digest
from fce_core.runtime.errors import FceError

MANIFEST = "bundle.json"

FileName = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.(safetensors|skops)$")]
Put = Callable[[str, bytes], object]

# What the heads hold beyond the types that skops trusts by default. Nothing else is loaded.
TRUSTED_TYPES = (
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
)


@dataclass(frozen=True)
class BundleFiles:
    """Both functions give a local path for a file's name, wherever the bundle is stored."""

    locate: Callable[[str], Path]
    locate_weights: Callable[[str], Path]  # which a store keeps once for all its bundles

    def verified(self, name: str) -> Path:
        return _verified(self.locate(name), name)

    def weights(self, digest: str) -> Path:
        return _verified(self.locate_weights(name := weights_name(digest)), name)

    def arrays(self, name: str) -> dict[str, NDArray]:
        return safetensors.numpy.load_file(self.verified(name))

    def estimator(self, name: str, trusted: Sequence[str] = TRUSTED_TYPES) -> Any:
        import skops.io  # takes a second, which a linear head need not wait for

        path = self.verified(name)
        try:
            return skops.io.load(path, trusted=list(trusted))
        except skops.io.exceptions.UntrustedTypesFoundException as error:
            raise FceError(f"{path} holds more than a head, so it was not loaded.") from error


def weights_name(digest: str) -> str:
    return f"{digest}.safetensors"


def put_arrays(put: Put, arrays: Mapping[str, NDArray | None]) -> str:
    """Returns the file's name, as does `put_estimator`."""
    present = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
    return _put_by_digest(put, safetensors.numpy.save(present), "safetensors")


def put_estimator(put: Put, estimator: Any) -> str:
    import skops.io

    return _put_by_digest(put, skops.io.dumps(estimator, compression=zipfile.ZIP_STORED), "skops")


def damaged(path: Path) -> FceError:
    return FceError(f"The model's file {path} is missing or damaged. Restore it, or train again.")


def _put_by_digest(put: Put, data: bytes, suffix: str) -> str:
    put(name := f"{hashlib.sha256(data).hexdigest()}.{suffix}", data)
    return name


def _verified(path: Path, name: str) -> Path:
    if not path.is_file() or file_digest(path) != Path(name).stem:
        raise damaged(path)
    return path
