"""The model bundle: a folder that holds everything prediction needs, and no pickle.

`bundle.json` describes the model and names the other files. Each of those is named by its SHA-256:
weights and arrays as safetensors, and a hybrid head as skops.
"""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import numpy as np
import safetensors.numpy
import safetensors.torch
from pydantic import BaseModel, Field, ValidationError

from fce_core.data.preprocessing import Preprocessing
from fce_core.data.tissue import Check
from fce_core.encoders.architecture import Architecture
from fce_core.runtime.devices import Precision
from fce_core.runtime.digests import file_digest
from fce_core.runtime.errors import FceError

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from fce_core.models.network import Network

FORMAT_VERSION = 1
MANIFEST = "bundle.json"

# What the six heads hold beyond the types that skops trusts by default. Nothing else is loaded.
_TRUSTED = [
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
]

# Gives the local path of the bundle's file with this name, wherever the bundle is stored.
Locate = Callable[[str], Path]


FileName = Annotated[str, Field(pattern=r"^[0-9a-f]{64}\.(safetensors|skops)$")]


class Member(BaseModel):
    """One fold's model."""

    architecture: Architecture
    preprocessing: Preprocessing
    weights: FileName
    blocks: list[int]  # how many features are from each stage, and last from the network's end
    projection: FileName | None = None  # which the hybrid heads read the features through
    heads: dict[str, FileName] = {}
    head: str  # the one that is served
    head_reason: str
    temperatures: dict[str, float] = {}  # by head, as are the thresholds
    thresholds: dict[str, float] = {}
    threshold_reason: str = "fixed by the recipe"
    positives: FileName | None = None  # the held-back positives' probabilities
    positive_units: int = 0
    neighbours: FileName | None = None

    @property
    def files(self) -> list[str]:
        return [
            self.weights,
            *self.heads.values(),
            *filter(None, [self.projection, self.positives, self.neighbours]),
        ]

    @property
    def head_names(self) -> list[str]:
        return ["network"] * bool(self.architecture.num_classes) + list(self.heads)


class Bundle(BaseModel):
    format_version: int = FORMAT_VERSION
    run: str
    classes: list[str]
    positive_class: str | None
    protocol: str
    synthetic: bool
    close_call: float
    checks: list[Check] = list(get_args(Check))  # those that an image must pass as tissue
    precision: Precision = "float32"  # for the served head, on a CPU with bfloat16
    members: list[Member]

    @property
    def positive(self) -> int | None:
        """The class that a threshold is on. Only a model of two classes has one."""
        binary = self.positive_class and len(self.classes) == 2
        return self.classes.index(self.positive_class or "") if binary else None

    @classmethod
    def read(cls, locate: Locate) -> "Bundle":
        path = locate(MANIFEST)
        try:
            content = json.loads(path.read_bytes())
            if (version := content["format_version"]) > FORMAT_VERSION:
                raise FceError(
                    f"{path} has format version {version}, and this FCE reads up to "
                    f"{FORMAT_VERSION}. Upgrade FCE."
                )
            return cls.model_validate(content)
        except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
            raise _damaged(path) from error


def save_network(network: "Network", scratch: Path) -> Path:
    """Write the weights under `scratch`, with the name that they have in a bundle."""
    state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    safetensors.torch.save_file(state, path := scratch / "new.safetensors")
    return _named_by_content(path)


def load_network(member: Member, locate: Locate) -> "Network":
    from fce_core.encoders.factory import build  # timm takes seconds, which a cached engine spares

    network = build(member.architecture)
    network.load_state_dict(safetensors.torch.load_file(_verified(locate, member.weights)))
    return network


def load_classifier(member: Member, locate: Locate) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the bias of the network's own head."""
    with safetensors.safe_open(_verified(locate, member.weights), "numpy") as file:
        return file.get_tensor("classifier.weight"), file.get_tensor("classifier.bias")


def save_arrays(arrays: dict[str, np.ndarray], scratch: Path) -> Path:
    contiguous = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    safetensors.numpy.save_file(contiguous, path := scratch / "new.safetensors")
    return _named_by_content(path)


def load_arrays(name: str, locate: Locate) -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(_verified(locate, name))


def save_head(head: "Pipeline", scratch: Path) -> Path:
    import skops.io  # takes a second, which a network's own head need not wait for

    skops.io.dump(head, path := scratch / "new.skops", compression=zipfile.ZIP_STORED)
    return _named_by_content(path)


def load_head(member: Member, name: str, locate: Locate) -> "Pipeline":
    import skops.io

    path = _verified(locate, member.heads[name])
    try:
        return skops.io.load(path, trusted=_TRUSTED)
    except skops.io.exceptions.UntrustedTypesFoundException as error:
        raise FceError(f"{path} holds more than a hybrid head, so it was not loaded.") from error


def _named_by_content(path: Path) -> Path:
    return path.replace(path.with_stem(file_digest(path)))


def _verified(locate: Locate, name: str) -> Path:
    path = locate(name)
    if not path.is_file() or file_digest(path) != Path(name).stem:
        raise _damaged(path)
    return path


def _damaged(path: Path) -> FceError:
    return FceError(f"The model's file {path} is missing or damaged. Restore it, or train again.")
