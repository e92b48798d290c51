"""The official protocol: a split that a sheet or BreakHis's fold files give."""

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import SUBSETS, Sample
from fce_core.data.splits.assignment import UNASSIGNED, class_counts
from fce_core.data.splits.split import TEST, TRAIN, UNUSED, VALIDATION, SplitPlan
from fce_core.data.splits.stratified import carve_validation
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted, listing


def given_subsets(
    samples: list[Sample], plan: SplitPlan, rng: np.random.Generator, notes: list[str]
) -> NDArray:
    """The subsets that a sheet or the fold files give, with validation carved out by patient."""
    given = [(s.split,) if s.split else s.official for s in samples]
    folds = [fold for fold in zip(*given, strict=False) if any(fold)]
    if not folds:
        raise FceError(
            "The official protocol needs a given split: BreakHis's dsfold*.txt or Folds.csv "
            "(--fold-files), or a split column in the label sheet."
        )
    if plan.folds > len(folds):
        raise FceError(f"The given split has {counted(len(folds), 'fold')}, not {plan.folds}.")
    subsets = np.array(
        [[SUBSETS.index(s) if s else UNUSED for s in f] for f in folds[: plan.folds]]
    )
    if unlisted := [
        s.image for s, subset in zip(samples, subsets[0], strict=True) if subset == UNUSED
    ]:
        notes.append(f"Left out, as the fold files do not name them: {listing(unlisted, 5)}.")
    for fold in subsets:
        if TEST not in fold and VALIDATION in fold:
            fold[fold == VALIDATION] = TEST
            notes.append("The given split has no test images, so its validation images serve.")
        if VALIDATION not in fold and len(rows := np.flatnonzero(fold == TRAIN)):
            training = [samples[i] for i in rows]
            group_of, counts = class_counts(
                [s.group for s in training], [s.label for s in training]
            )
            carved = np.full(len(counts), UNASSIGNED)
            carve_validation(carved, counts, plan, rng)
            fold[rows] = carved[group_of]
    return subsets
