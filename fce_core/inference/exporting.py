"""Writing a model out: its bundle, and an ONNX file that gives the same probabilities."""

import logging
import shutil
import warnings
from itertools import combinations
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fce_core.data.synthetic import draw_tissue
from fce_core.evaluation.calibration import FLOOR
from fce_core.inference.bundle import MANIFEST
from fce_core.inference.fold_model import FoldModel
from fce_core.inference.predictor import Predictor
from fce_core.models.network import Network
from fce_core.runtime.errors import FceError

TOLERANCE = 1e-3
_CPU = torch.device("cpu")


class NoOnnxForm(FceError):
    """A part of the model cannot be written as ONNX."""


def copy_bundle(model: Predictor, folder: Path) -> None:
    """The manifest goes last, so a folder that has one is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in [
        *sorted({name for member in model.bundle.members for name in member.files}),
        MANIFEST,
    ]:
        shutil.copyfile(model.locate(name), folder / name)


def write_onnx(model: Predictor, file: Path) -> float:
    """Canvases (N, H, W, 3) of bytes in, the served probabilities out.

    Returns the largest difference from the bundle on some drawn images, having checked it.
    """
    members = model.bundle.members
    if len({member.preprocessing.canvas for member in members}) > 1:
        raise NoOnnxForm("its folds take images of different sizes")
    if any(m.preprocessing.stain and m.preprocessing.stain.method == "macenko" for m in members):
        raise NoOnnxForm("ONNX has no eigendecomposition, which Macenko normalisation needs")
    canvas, rng = members[0].preprocessing.canvas, np.random.default_rng(0)
    size = (canvas.width, canvas.height)
    drawn = [draw_tissue(rng, size, a, np.ones(2), canvas.height / 128) for a in (0, 0.5, 1)]
    canvases = np.array(drawn)
    expected = model.probabilities([fold.extractor(canvases, _CPU) for fold in model.folds])

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of PyTorch's own internals, which no user can act on
        torch.onnx.export(
            _Served(model.folds).eval(),
            (torch.from_numpy(canvases[:2]),),
            file,
            input_names=["images"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )
    onnxruntime.disable_telemetry_events()
    (actual,) = onnxruntime.InferenceSession(file).run(None, {"images": canvases})
    if not (difference := float(np.abs(actual - expected).max())) <= TOLERANCE:
        file.unlink()
        raise NoOnnxForm(f"its probabilities would differ from the bundle's by {difference:.2g}")
    return difference


class _Served(nn.Module):
    def __init__(self, folds: list[FoldModel]) -> None:
        super().__init__()
        extractors = list(dict.fromkeys(fold.extractor for fold in folds))
        self.networks = nn.ModuleList(extractor.network for extractor in extractors)
        self.heads = nn.ModuleList(map(_Head, folds))
        self._preprocessings = [extractor.preprocessing for extractor in extractors]
        self._folds = [(extractors.index(fold.extractor), fold.temperature()) for fold in folds]

    def forward(self, images: Tensor) -> Tensor:
        features = [
            cast(Network, network).features(preprocessing(images, _CPU))
            for network, preprocessing in zip(self.networks, self._preprocessings, strict=True)
        ]
        each = [
            ((head(features[own]).double().softmax(1) + FLOOR).log() / temperature).softmax(1)
            for head, (own, temperature) in zip(self.heads, self._folds, strict=True)
        ]
        return torch.stack(each).mean(0).float()


class _Head(nn.Module):
    """From features to logits."""

    def __init__(self, fold: FoldModel) -> None:
        super().__init__()
        name, self._width = fold.member.head, sum(fold.member.blocks)
        self.steps = nn.Sequential()
        if name == "network":
            self._width = fold.member.blocks[-1]
            self.steps.append(fold.extractor.network.classifier)
            return
        if name not in ("logistic", "lda", "svm"):
            raise NoOnnxForm(f"the {name} head has no ONNX form; network, logistic, lda and svm do")
        if own := fold.projection:
            self.steps.append(_Projected(own.mean, own.scale, components=own.components))
        scaler, classifier = fold.hybrid(name)[0], fold.hybrid(name)[-1]
        scaling = scaler.mean_, scaler.scale_ if scaler.with_std else np.ones(1)
        self.steps.append((_Svm if name == "svm" else _Linear)(scaling, classifier))

    def forward(self, features: Tensor) -> Tensor:
        return self.steps(features[:, -self._width :])


class _Standardised(nn.Module):
    def __init__(self, centre: NDArray, scale: NDArray, **arrays: NDArray) -> None:
        super().__init__()
        arrays |= {"centre": centre, "scale": scale}
        tensors = {
            name: torch.tensor(np.array(a), dtype=torch.float64) for name, a in arrays.items()
        }
        self.arrays = nn.ParameterDict(tensors).requires_grad_(False)

    def standardised(self, features: Tensor) -> Tensor:
        return (features.double() - self.arrays["centre"]) / self.arrays["scale"]


class _Projected(_Standardised):
    def forward(self, features: Tensor) -> Tensor:
        return self.standardised(features) @ self.arrays["components"]


class _Linear(_Standardised):
    def __init__(self, scaling: tuple[NDArray, NDArray], classifier: Any) -> None:
        gain = 1.0
        for calibrated in getattr(classifier, "calibrated_classifiers_", ()):
            # Of two classes, scikit-learn takes the score and its negative as the logits.
            gain = calibrated.calibrators[0].beta_ * (1 + (len(calibrated.classes) == 2))
            classifier = calibrated.estimator
        weights = np.atleast_2d(classifier.coef_).T
        super().__init__(*scaling, weights=weights * gain, bias=classifier.intercept_ * gain)

    def forward(self, features: Tensor) -> Tensor:
        scores = self.standardised(features) @ self.arrays["weights"] + self.arrays["bias"]
        return torch.cat([scores * 0, scores], 1) if scores.shape[1] == 1 else scores


class _Svm(_Standardised):
    """scikit-learn's SVC: one machine for each pair of classes, then their votes."""

    def __init__(self, scaling: tuple[NDArray, NDArray], classifier: Any) -> None:
        (calibrated,) = classifier.calibrated_classifiers_
        svm, classes = calibrated.estimator, len(calibrated.classes)
        class_of = np.repeat(np.arange(classes), svm.n_support_)
        pairs = list(combinations(range(classes), 2))
        weights = [
            svm.dual_coef_[j - 1] * (class_of == i) + svm.dual_coef_[i] * (class_of == j)
            for i, j in pairs
        ]
        sides = np.array([np.eye(classes)[i] - np.eye(classes)[j] for i, j in pairs])
        arrays = {
            "vectors": svm.support_vectors_.T,
            "weights": np.transpose(weights),
            "sides": sides,
        }
        super().__init__(*scaling, bias=svm.intercept_, **arrays)
        self._gamma = float(svm._gamma) if svm.kernel == "rbf" else None
        self._sharpness = float(calibrated.calibrators[0].beta_)

    def forward(self, features: Tensor) -> Tensor:
        x, vectors, sides = (
            self.standardised(features),
            self.arrays["vectors"],
            self.arrays["sides"],
        )
        kernel = x @ vectors
        if self._gamma is not None:
            squares = (x * x).sum(1, keepdim=True) + (vectors * vectors).sum(0)
            kernel = ((2 * kernel - squares) * self._gamma).exp()
        by_pair = kernel @ self.arrays["weights"] + self.arrays["bias"]
        if len(sides) == 1:
            return -by_pair @ sides * self._sharpness
        wins = (by_pair >= 0).double()
        votes = wins @ sides.clamp(min=0) + (1 - wins) @ (-sides).clamp(min=0)
        confidence = by_pair @ sides
        return (votes + confidence / (3 * (confidence.abs() + 1))) * self._sharpness
