"""95% intervals that treat the patient as the unit and hold up with few of them.

Resampling eight patients cannot show the patient on whom a model fails outright unless one is
among the eight, so a percentile bootstrap is too narrow. Here the patients get random weights (the
Bayesian bootstrap) together with one imagined patient: for the lower limit, one whose images are
all wrong, and for the upper, one whose images are all right. With one image a patient, this is the
Clopper–Pearson interval.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.metrics import PATIENT_METRICS, metrics, other_images
from fce_core.evaluation.tallies import Tallies, Totals

Interval = tuple[float, float]

MIN_PATIENTS = 5
MIN_PATIENTS_PER_CLASS = 2
# These rest on the mix of classes too. A mean of them over many small classes is biased.
_MIX_METRICS = ("precision", "f1", "jaccard", "mcc")
MIN_PATIENTS_PER_CLASS_FOR_MIX = 10
_DRAWS = 2000
_TAIL = 0.025


def intervals(tallies: Tallies, positive: int | None) -> dict[str, Interval | None]:
    """An interval for each metric, or None where it is undefined or patients are too few."""
    worst, best = _draws(tallies, positive)
    return _limits(metrics(tallies.totals(), positive), worst, best, tallies, positive)


def lower_limit(tallies: Tallies, metric: str, confidence: float) -> float:
    """One-sided, and however few the patients are: the limit is then just low."""
    worst, _ = _draws(tallies, None)
    return float(np.nanquantile(worst[metric], 1 - confidence))


def paired_differences(
    first: Tallies, second: Tallies, positive: int | None, tail: float = _TAIL
) -> dict[str, tuple[float, Interval | None]]:
    """`second` minus `first` on the same images, in the same order, with its interval.

    Both get the same weights, and the imagined patient is right for one and wrong for the other.
    `tail` is the probability beyond each limit.
    """
    (worst_a, best_a), (worst_b, best_b) = _draws(first, positive), _draws(second, positive)
    a, b = metrics(first.totals(), positive), metrics(second.totals(), positive)
    point = {name: b[name] - a[name] for name in a}
    low = {name: worst_b[name] - best_a[name] for name in a}
    high = {name: best_b[name] - worst_a[name] for name in a}
    limits = _limits(point, low, high, first, positive, tail)
    return {name: (float(point[name][0]), limits[name]) for name in a}


def _limits(
    point: dict[str, NDArray],
    low: dict[str, NDArray],
    high: dict[str, NDArray],
    tallies: Tallies,
    positive: int | None,
    tail: float = _TAIL,
) -> dict[str, Interval | None]:
    limits: dict[str, Interval | None] = dict.fromkeys(point)
    for name, (value,) in point.items():
        if not np.isnan(value) and _has_enough_patients(name, tallies, positive):
            lower, upper = np.nanquantile(low[name], tail), np.nanquantile(high[name], 1 - tail)
            limits[name] = (float(min(lower, value)), float(max(upper, value)))
    return limits


def _has_enough_patients(metric: str, tallies: Tallies, positive: int | None) -> bool:
    patients = np.count_nonzero(tallies.images, axis=0)
    if len(tallies.images) < MIN_PATIENTS:
        return False
    if metric in ("accuracy", "weighted_sensitivity", *PATIENT_METRICS):
        return True
    if positive is not None and metric in ("sensitivity", "specificity"):
        counted = (np.arange(len(patients)) == positive) == (metric == "sensitivity")
        return bool(patients[counted].sum() >= MIN_PATIENTS_PER_CLASS)
    biased = len(patients) > 2 and metric.endswith(_MIX_METRICS)
    needed = MIN_PATIENTS_PER_CLASS_FOR_MIX if biased else MIN_PATIENTS_PER_CLASS
    return bool(patients[patients > 0].min() >= needed)


def _draws(tallies: Tallies, positive: int | None) -> list[dict[str, NDArray]]:
    """The metrics under random weights, with the imagined patient wrong and then right."""
    rng = np.random.default_rng(0)
    totals = tallies.totals(rng.exponential(size=(_DRAWS, tallies.pools)))
    # The imagined patient is divided among the classes that are present, with more for a class
    # of very few patients. It is as large as the patient of a typical image, since large patients
    # move a score the most.
    patients = np.count_nonzero(tallies.images, axis=0)
    fractions = (patients > 0) / np.minimum(np.count_nonzero(patients), patients).clip(1)
    weights = rng.gamma(fractions, size=(_DRAWS, len(fractions)))
    images = weights * (tallies.images**2).sum(axis=0) / tallies.images.sum(axis=0).clip(1)
    return [
        metrics(_with_patient(totals, images, weights.sum(axis=1), right), positive)
        for right in (False, True)
    ]


def _with_patient(totals: Totals, images: NDArray, weight: NDArray, right: bool) -> Totals:
    def pairs(of: Totals) -> NDArray:
        return of.confusion.sum(axis=2) * other_images(of)

    same = np.eye(images.shape[1])
    predicted = same if right else (1 - same) / (len(same) - 1)
    grown = replace(totals, confusion=totals.confusion + images[:, :, None] * predicted)
    patient = weight[:, None] * (right, 1)
    return replace(
        grown,
        concordant=totals.concordant + right * (pairs(grown) - pairs(totals)),
        recognition=totals.recognition + patient,
        votes=totals.votes + patient,
    )
