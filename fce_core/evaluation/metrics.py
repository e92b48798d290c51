"""Metrics from totals. What is undefined is NaN, never 0, and is left out of means.

An interval needs each metric under thousands of weightings of the patients, so the formulas work
on a whole stack of totals at once. The tests hold them to scikit-learn's.
"""

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.tallies import Totals

CLASS_METRICS = ("precision", "sensitivity", "specificity", "f1", "jaccard", "auc")
PATIENT_METRICS = ("patient_recognition_rate", "patient_vote_accuracy")
HEADLINE_METRICS = (
    "accuracy",
    "balanced_accuracy",
    *CLASS_METRICS,
    "mcc",
    "calibration_error",
    *PATIENT_METRICS,
)
METRICS = (
    *HEADLINE_METRICS,
    *(f"{mean}_{name}" for mean in ("macro", "weighted") for name in CLASS_METRICS),
)


def class_metrics(totals: Totals) -> dict[str, NDArray]:
    """Each class against the rest, (W, C). A class that has no images is NaN throughout."""
    hits = totals.confusion.diagonal(axis1=1, axis2=2)
    support, called = totals.confusion.sum(axis=2), totals.confusion.sum(axis=1)
    others = other_images(totals)
    ratios = {
        "precision": _ratio(hits, called),
        "sensitivity": _ratio(hits, support),
        "specificity": _ratio(others - (called - hits), others),
        "f1": _ratio(2 * hits, support + called),
        "jaccard": _ratio(hits, support + called - hits),
        "auc": _ratio(totals.concordant, support * others),
    }
    return {name: np.where(support > 0, values, np.nan) for name, values in ratios.items()}


def metrics(totals: Totals, positive: int | None) -> dict[str, NDArray]:
    """Every metric but calibration error, (W,).

    Plain 'precision', 'sensitivity' and the like are the positive class's, or the macro mean
    where no class is positive.
    """
    support, called = totals.confusion.sum(axis=2), totals.confusion.sum(axis=1)
    images, hits = support.sum(axis=1), totals.confusion.trace(axis1=1, axis2=2)
    spread = [(n * (images[:, None] - n)).sum(axis=1).clip(0) for n in (support, called)]
    values = {
        "accuracy": _ratio(hits, images),
        "mcc": _ratio(hits * images - (support * called).sum(1), np.sqrt(spread[0] * spread[1])),
        "patient_recognition_rate": _ratio(*totals.recognition.T),
        "patient_vote_accuracy": _ratio(*totals.votes.T),
    }
    # Over one class alone, a model that always names that class would score 1.
    has_several = np.count_nonzero(support, axis=1, keepdims=True) > 1
    for name, by_class in class_metrics(totals).items():
        values[f"macro_{name}"] = _mean(by_class, np.ones_like(support) * has_several)
        values[f"weighted_{name}"] = _mean(by_class, support)
        values[name] = values[f"macro_{name}"] if positive is None else by_class[:, positive]
    return values | {"balanced_accuracy": values["macro_sensitivity"]}


def other_images(totals: Totals) -> NDArray:
    """(W, C): the images that are not of each class."""
    support = totals.confusion.sum(axis=2)
    return support @ (1 - np.eye(support.shape[1]))


def _mean(values: NDArray, weights: NDArray) -> NDArray:
    return _ratio(np.nansum(values * weights, axis=1), (weights * ~np.isnan(values)).sum(axis=1))


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
