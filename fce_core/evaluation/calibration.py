"""Temperatures, thresholds and abstention margins: from probabilities to a prediction."""

import numpy as np
from numpy.typing import NDArray

# Keeps the logarithm finite for the heads that give a probability of exactly 0.
FLOOR = 1e-12
_PATIENTS_TO_RAISE = 20


def tempered(probabilities: NDArray, temperature: float) -> NDArray:
    """Flatter above a temperature of 1 and sharper below, with the classes in the same order."""
    return softmax(np.log(probabilities + FLOOR) / temperature)


def softmax(logits: NDArray) -> NDArray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def unit_weights(units: NDArray) -> NDArray:
    """Each image's part of its patient, so that a patient with many images counts once."""
    _, unit_of, sizes = np.unique(units, return_inverse=True, return_counts=True)
    return 1 / sizes[unit_of]


def fit_temperature(probabilities: NDArray, targets: NDArray, weights: NDArray) -> float:
    """The likeliest temperature under a standard normal prior on its logarithm.

    The weights add up to the number of patients, so a handful of them move it only a little.
    """
    candidates = np.linspace(-2, 6, 161)
    rows = np.arange(len(targets))
    costs = [
        -weights @ np.log(tempered(probabilities, np.exp(c))[rows, targets] + FLOOR**2) + c**2 / 2
        for c in candidates
    ]
    return float(np.exp(candidates[np.argmin(costs)]))


def threshold_for(sensitivity: float, scores: NDArray, weights: NDArray, present: float) -> float:
    """The highest threshold that this fraction of the positives' `scores` reach.

    A few patients may all be easy ones, so they can lower the `present` threshold but not raise it.
    """
    order = np.argsort(-scores)
    reached = np.cumsum(weights[order]) / weights.sum() >= sensitivity - 1e-9
    # A hair lower, so that a score on the threshold is positive, and never quite 0 or 1.
    found = float(np.clip(scores[order][reached.argmax()] * (1 - 1e-9), FLOOR, 1 - 1e-9))
    return found if round(weights.sum()) >= _PATIENTS_TO_RAISE else min(found, present)


def decisive(probabilities: NDArray, positive: int | None, threshold: float | None) -> NDArray:
    """Rescaled so that the threshold falls at one half. The prediction is then the largest."""
    if positive is None or threshold is None:
        return probabilities
    scaled = probabilities / np.where(np.arange(2) == positive, threshold, 1 - threshold)
    return scaled / scaled.sum(axis=1, keepdims=True)


def margins(scores: NDArray) -> NDArray:
    """By how much each prediction leads the runner-up. At a small margin the model abstains."""
    ordered = np.sort(scores, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def vote(scores: NDArray) -> tuple[int, NDArray]:
    """The class that most of one patient's images get, and each class's count.

    A tie goes to the higher mean score.
    """
    counts = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
    return int((counts + scores.mean(axis=0) / 2).argmax()), counts
