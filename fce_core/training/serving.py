"""Settling how a fold answers: its temperatures, thresholds and head. No test image is read."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.calibration import fit_temperature, tempered, threshold_for, unit_weights
from fce_core.recipes import Recipe
from fce_core.text.phrases import counted
from fce_core.training.hybrids import Examples, FittedHeads

# With fewer independent units than these, the best of four heads is mostly luck.
_UNITS_TO_CHOOSE = 20
_UNITS_PER_CLASS = 2


@dataclass
class Serving:
    head: str
    head_reason: str
    temperatures: dict[str, float]
    thresholds: dict[str, float] = field(default_factory=dict)
    threshold_reason: str = "fixed by the recipe"
    # For each head, the held-back positives' probabilities, and under 'weights', their weights.
    positives: dict[str, NDArray] = field(default_factory=dict)
    positive_units: int = 0


def settle(recipe: Recipe, fitted: FittedHeads, positive: int | None, unit: str) -> Serving:
    """`positive` is the positive class of a binary model."""
    held, weights = fitted.held_back, unit_weights(fitted.held_back.units)
    temperatures = {n: fit_temperature(p, held.targets, weights) for n, p in fitted.answers.items()}
    calibrated = {name: tempered(p, temperatures[name]) for name, p in fitted.answers.items()}
    serving = Serving(*_head(recipe, calibrated, held, unit), temperatures)
    if positive is None:
        return serving

    serving.thresholds = dict.fromkeys([*calibrated, *fitted.heads], recipe.threshold)
    if (own := held.targets == positive).any():
        weights, serving.positive_units = unit_weights(held.units[own]), len(set(held.units[own]))
        scores = {name: probabilities[own, positive] for name, probabilities in calibrated.items()}
        serving.positives = scores | {"weights": weights}
        if target := recipe.target_sensitivity:
            serving.thresholds |= {
                n: threshold_for(target, s, weights, recipe.threshold) for n, s in scores.items()
            }
            basis = counted(serving.positive_units, f"held-back {unit}")
            serving.threshold_reason = f"a sensitivity of {target:g} on {basis}"
    elif recipe.target_sensitivity:
        serving.threshold_reason = f"the recipe's, as no held-back {unit} is positive"
    return serving


def _head(
    recipe: Recipe, answers: dict[str, NDArray], held: Examples, unit: str
) -> tuple[str, str]:
    """The smooth head with the lowest Brier score, each class weighing the same.

    Unlike accuracy, that score moves with every probability, so it needs fewer patients to tell
    heads apart, and it counts against a head that is sure when it is wrong. The recipe's head
    stays unless another beats it by more than a standard error, with each unit counted once.
    """
    if not recipe.choose_head:
        return recipe.head, "fixed by the recipe"
    classes = answers["logistic"].shape[1]
    units = len(set(held.units))
    evidence = counted(units, unit if recipe.frozen else f"validation {unit}")
    by_class = [len(set(held.units[held.targets == c])) for c in range(classes)]
    if units < _UNITS_TO_CHOOSE:
        return recipe.head, f"the recipe's, as {evidence} are too few to choose"
    if min(by_class) < _UNITS_PER_CLASS:
        return recipe.head, f"the recipe's, as a class has too few held-back {unit}s to choose"

    _, unit_of = np.unique(held.units, return_inverse=True)
    weights = unit_weights(held.units)
    weights /= np.bincount(held.targets, weights)[held.targets]
    briers = {
        name: np.bincount(unit_of, weights * ((own - np.eye(classes)[held.targets]) ** 2).sum(1))
        for name, own in answers.items()
    }
    best = min(briers, key=lambda name: briers[name].sum())
    if recipe.head in briers:
        gains = briers[recipe.head] - briers[best]
        best = best if gains.mean() > gains.std(ddof=1) / np.sqrt(units) else recipe.head
    return best, f"chosen on {'out-of-fold predictions for ' * recipe.frozen}{evidence}"
