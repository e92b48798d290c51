"""Choosing the head to serve, on held-out predictions. No test image is read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fce_core.evaluation.calibration import tempered, unit_weights
from fce_core.heads.fitting import HeldOut
from fce_core.heads.head import Head
from fce_core.text.phrases import counted

# With fewer independent groups than these, the best of four heads is mostly luck.
_GROUPS_TO_CHOOSE = 20
_GROUPS_PER_CLASS = 2


@dataclass(frozen=True)
class Choice:
    head: str
    reason: str


def select_head(
    calibrated: Mapping[str, Head], held_out: HeldOut, preferred: str, unit: str
) -> Choice:
    """The smooth head with the lowest Brier score, each class weighing the same.

    Unlike accuracy, that score moves with every probability, so it needs fewer patients to tell
    heads apart, and it counts against a head that is sure when it is wrong. The `preferred` head
    stays unless another beats it by more than a standard error, with each group counted once.
    """
    targets, groups = held_out.targets, held_out.groups
    classes = next(iter(held_out.probabilities.values())).shape[1]
    count = len(set(groups))
    evidence = counted(count, unit if held_out.is_out_of_fold else f"validation {unit}")
    if count < _GROUPS_TO_CHOOSE:
        return Choice(preferred, f"the recipe's, as {evidence} are too few to choose")
    if min(len(set(groups[targets == c])) for c in range(classes)) < _GROUPS_PER_CLASS:
        return Choice(preferred, f"the recipe's, as a class has too few held-out {unit}s to choose")

    _, group_of = np.unique(groups, return_inverse=True)
    weights = unit_weights(groups)
    weights /= np.bincount(targets, weights)[targets]
    briers = {}
    for name, probabilities in held_out.probabilities.items():
        errors = tempered(probabilities, calibrated[name].temperature) - np.eye(classes)[targets]
        briers[name] = np.bincount(group_of, weights * (errors**2).sum(axis=1))

    best = min(briers, key=lambda name: briers[name].sum())
    if preferred in briers:
        gains = briers[preferred] - briers[best]
        if gains.mean() <= gains.std(ddof=1) / np.sqrt(count):
            best = preferred
    if held_out.is_out_of_fold:
        return Choice(best, f"chosen on out-of-fold predictions for {evidence}")
    return Choice(best, f"chosen on {evidence}")
