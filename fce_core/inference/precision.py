"""Choosing the fastest arithmetic that leaves a model's probabilities as they are.

bfloat16 moves one model's probabilities by 0.002 and another's by 0.2, so each model is measured.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fce_core.devices import Precision, has_bfloat16
from fce_core.evaluation.calibration import FLOOR
from fce_core.inference.fold_model import FoldModel
from fce_core.inference.predictor import Predictor

IMAGES_TO_COMPARE = 32
# Of the images that are compared, so that one in a thousand others stays within 0.02.
_MOST_CHANGE = 0.012


def quickest_precision(model: Predictor, paths: Sequence[Path]) -> Precision:
    """`paths` are training images. Only the head that is served is judged."""
    engine = model.device.type == "cpu" and has_bfloat16() and model.folds[0].extractor.engine
    if not engine:
        return "float32"
    changes = (_change(model, fold, paths, engine.quick_precision) for fold in model.folds)
    return engine.quick_precision if all(c <= _MOST_CHANGE for c in changes) else "float32"


def _change(
    model: Predictor, fold: FoldModel, paths: Sequence[Path], precision: Precision
) -> float:
    """The most that a probability would move if each image were a close call.

    Training images seldom are, so this is a quarter of the change in their log-odds.
    """
    kinds: tuple[Precision, Precision] = "float32", precision
    exact, quick = (
        np.log(fold.probabilities(fold.extractor.read(paths, model.device, kind)) + FLOOR)
        for kind in kinds
    )
    likeliest = exact.argsort(axis=1)[:, -2:]
    return float(np.ptp(np.take_along_axis(quick - exact, likeliest, axis=1), axis=1).max() / 4)
