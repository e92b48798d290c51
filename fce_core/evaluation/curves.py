"""ROC, precision-recall and reliability curves, and accuracy against coverage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from fce_core.evaluation.calibration import margins
from fce_core.evaluation.predictions import PredictionTable
from fce_core.evaluation.scores import CALIBRATION_BINS

CurveKind = Literal["roc", "precision_recall", "reliability", "answered"]

_MOST_POINTS = 200


@dataclass(frozen=True)
class Curve:
    name: str
    x: list[float]
    y: list[float]


def curves(
    kind: CurveKind, predictions: PredictionTable, positive_class: str | None
) -> list[Curve]:
    """One for the positive class, or for each class that has images both in it and outside it."""
    if kind == "answered":
        surest_first = np.argsort(-margins(predictions.scores), kind="stable")
        right = (predictions.predicted == predictions.targets)[surest_first]
        counts = np.arange(1, len(right) + 1)
        return [_thinned("all classes", counts / len(right), right.cumsum() / counts)]
    if kind == "reliability":
        right = predictions.probabilities.argmax(axis=1) == predictions.targets
        confidence = predictions.probabilities.max(axis=1).clip(0, 1)
        accuracy, mean = calibration_curve(
            right, confidence, pos_label=True, n_bins=CALIBRATION_BINS
        )
        return [_thinned("all classes", mean, accuracy)]
    found = []
    for name, truth, scores in _one_against_rest(predictions, positive_class):
        if kind == "roc":
            x, y, _ = roc_curve(truth, scores)
        else:
            y, x, _ = precision_recall_curve(truth, scores)
        found.append(_thinned(name, x, y))
    return found


def _one_against_rest(
    predictions: PredictionTable, positive_class: str | None
) -> Iterator[tuple[str, NDArray, NDArray]]:
    for index, name in enumerate(predictions.classes):
        truth = predictions.targets == index
        if positive_class in (None, name) and 0 < truth.sum() < len(truth):
            yield name, truth, predictions.probabilities[:, index]


def _thinned(name: str, x: NDArray, y: NDArray) -> Curve:
    kept = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int))
    return Curve(name, x[kept].tolist(), y[kept].tolist())
