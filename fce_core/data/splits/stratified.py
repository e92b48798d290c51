"""The patient and image protocols, which assign groups to subsets and inherit earlier ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample, folded
from fce_core.data.splits.assignment import UNASSIGNED, assign_groups, class_counts
from fce_core.data.splits.split import TEST, TRAIN, VALIDATION, Split, SplitPlan
from fce_core.data.tasks import TooFewImages
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted, listing, suggest


def stratified_subsets(
    dataset: Sequence[Sample],
    samples: list[Sample],
    plan: SplitPlan,
    earlier: Sequence[Split],
    rng: np.random.Generator,
    notes: list[str],
) -> NDArray:
    units = [s.pixels if plan.protocol == "image" else s.group for s in samples]
    group_of, counts = class_counts(units, [s.label for s in samples])
    names = np.empty(len(counts), dtype=object)
    names[group_of] = [s.image if plan.protocol == "image" else s.group for s in samples]
    subsets = _inherited(
        dataset, dict(zip(units, group_of, strict=True)), names, plan, earlier, notes
    )
    known = subsets.copy()

    if plan.test_site:
        subsets[:, np.unique(group_of[_at_site(samples, plan.test_site, notes)])] = TEST
    elif plan.folds > 1:
        # A known group that no fold tests is in a bucket of its own, which gets no new groups.
        tested_in = np.where((subsets == TEST).any(0), (subsets == TEST).argmax(0), plan.folds)
        new = subsets[0] == UNASSIGNED
        tested_in[new] = UNASSIGNED
        if new.all() and len(counts) < plan.folds:
            raise TooFewImages(f"{len(counts)} {plan.protocol}s cannot fill {plan.folds} folds.")
        tested_in = _assign_folds(counts, plan.folds, rng, tested_in)
        subsets[(tested_in == np.arange(plan.folds)[:, None]) & new] = TEST
    else:
        fractions = (1 - plan.test_share - plan.validation_share, plan.test_share)
        # A rare class goes to training first, then to test, then to validation.
        order = np.array([TRAIN, TEST, VALIDATION])
        assigned = np.where(subsets[0] == UNASSIGNED, UNASSIGNED, order[subsets[0]])
        subsets[0] = order[
            assign_groups(counts, (*fractions, plan.validation_share), rng, assigned)
        ]

    for fold, before in zip(subsets, known, strict=True):
        carve_validation(fold, counts, plan, rng)
        for group in _fill_training(fold, counts, at_site=bool(plan.test_site)):
            if before[group] != UNASSIGNED:
                notes.append(f"{names[group]} moved to training, which lacked one of its classes.")
    return subsets[:, group_of]


def _assign_folds(
    counts: NDArray, folds: int, rng: np.random.Generator, assigned: NDArray
) -> NDArray:
    tested = assigned != folds
    assigned = assigned.copy()
    assigned[tested] = assign_groups(counts[tested], [1.0] * folds, rng, assigned[tested])
    return assigned


def _inherited(
    dataset: Sequence[Sample],
    groups: dict[str, int],
    names: NDArray,
    plan: SplitPlan,
    earlier: Sequence[Split],
    notes: list[str],
) -> NDArray:
    """(folds, groups): each group's earlier subset, traced by patient id and by pixels."""

    def marks(sample: Sample) -> list[str]:
        owner = plan.protocol != "image" and (sample.patient or sample.slide)
        return [sample.pixels, f"owner {folded(owner)}"] if owner else [sample.pixels]

    history = defaultdict(set)
    for split in earlier:
        for sample, column in zip(split.samples, split.subsets.T.tolist(), strict=True):
            for mark in marks(sample):
                history[mark].add(tuple(column))
    # The whole dataset is read, because the duplicate that joins two patients may be left out.
    had: dict[int, set[tuple[int, ...]]] = defaultdict(set)
    for sample in dataset:
        group = groups.get(sample.pixels if plan.protocol == "image" else sample.group)
        if group is not None:
            had[group].update(*(history.get(mark, ()) for mark in marks(sample)))

    subsets = np.full((plan.folds, len(names)), UNASSIGNED)
    for group, columns in ((g, np.array(list(c))) for g, c in had.items() if c):
        agreed = (columns == columns[0]).all(0)
        subsets[:, group] = np.where(agreed, columns[0], TRAIN)
        if not agreed.all():
            notes.append(f"{names[group]} had been in different subsets, and is now in training.")
    if kept := int((subsets[0] != UNASSIGNED).sum()):
        notes.insert(0, f"Inherits the earlier subsets of {counted(kept, plan.protocol)}.")
    return subsets


def _at_site(samples: Sequence[Sample], site: str, notes: list[str]) -> NDArray:
    inside = np.array([folded(s.site or "") == folded(site) for s in samples])
    if not inside.any():
        sites = sorted({s.site for s in samples if s.site})
        hint = suggest(site, sites) or "The dataset records no sites."
        raise FceError(f"No image is from the site '{site}'. {hint}")
    groups = np.array([s.group for s in samples], dtype=object)
    if both := sorted(set(groups[inside]) & set(groups[~inside])):
        notes.append(f"Also imaged at another site, and wholly in test: {listing(both)}.")
    return inside


def carve_validation(
    subsets: NDArray, counts: NDArray, plan: SplitPlan, rng: np.random.Generator
) -> None:
    """Assign the groups that have no subset yet to training and validation."""
    learning = subsets != TEST
    fraction = plan.validation_share / (1 - plan.test_share)
    if (subsets == UNASSIGNED).any():
        subsets[learning] = assign_groups(
            counts[learning], (1 - fraction, fraction), rng, subsets[learning]
        )


def _fill_training(subsets: NDArray, counts: NDArray, at_site: bool) -> list[int]:
    """Move a group into training for each class that training lacks. A held-out site stays out."""
    moved = []
    for has_class in (counts > 0).T:
        movable = np.flatnonzero(has_class & ~((subsets == TEST) & at_site))
        if len(movable) and not (subsets[has_class] == TRAIN).any():
            moved.append(int(movable[subsets[movable].argmin()]))
            subsets[moved[-1]] = TRAIN
    return moved
