"""Choosing the fastest arithmetic that leaves a model's probabilities as they are.

bfloat16 moves one model's probabilities by 0.002 and another's by 0.2, so each model is measured.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.calibration import FLOOR
from fce_core.inference.features import FeatureExtractor
from fce_core.inference.fold_model import FoldModel
from fce_core.inference.predictor import Predictor
from fce_core.runtime.devices import Precision, has_bfloat16

IMAGES_TO_COMPARE = 32
# Of the images that are compared, so that one in a thousand others stays within 0.02.
_MOST_CHANGE = 0.012


def fitting_precision(model: Predictor, is_regularised: bool) -> Precision:
    """Of the features that heads are fitted on. A regularised head is unmoved by 'mixed'."""
    return "mixed" if is_regularised and _on_offer(model) == "mixed" else "float32"


def quickest_precision(model: Predictor, paths: Sequence[Path]) -> Precision:
    """`paths` are training images. Only the head that is served is judged."""
    if (quick := _on_offer(model)) == "float32":
        return quick

    @cache
    def features(extractor: FeatureExtractor) -> list[NDArray]:
        return [extractor.read(paths, model.device, kind) for kind in ("float32", quick)]

    changes = (_change(fold, *features(fold.extractor)) for fold in model.folds)
    return quick if all(change <= _MOST_CHANGE for change in changes) else "float32"


def _on_offer(model: Predictor) -> Precision:
    engine = model.device.type == "cpu" and has_bfloat16() and model.folds[0].extractor.engine
    return engine.quick_precision if engine else "float32"


def _change(fold: FoldModel, *features: NDArray) -> float:
    """The most that a probability would move if each image were a close call.

    Training images seldom are, so this is a quarter of the change in their log-odds.
    """
    exact, quick = (np.log(fold.probabilities(own) + FLOOR) for own in features)
    likeliest = exact.argsort(axis=1)[:, -2:]
    return float(np.ptp(np.take_along_axis(quick - exact, likeliest, axis=1), axis=1).max() / 4)
