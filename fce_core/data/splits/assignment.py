"""Stratified group assignment: whole groups go to buckets, with each class spread as asked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fce_core.data.groups import group_indices

UNASSIGNED = -1

# Many groups even out by themselves, so the more there are, the fewer assignments are tried.
_MOST_TRIES = 16
_GROUPS_TO_ASSIGN = 2000


def class_counts(groups: Sequence[str], labels: Sequence[object]) -> tuple[NDArray, NDArray]:
    """Each sample's group as a number, and the images of each class in each group."""
    group_of = np.array(group_indices(groups))
    _, class_of = np.unique(np.asarray(labels), return_inverse=True)
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    return group_of, counts


def assign_groups(
    counts: NDArray,
    fractions: Sequence[float],
    rng: np.random.Generator,
    assigned: NDArray | None = None,
) -> NDArray:
    """The bucket of each group, given its images per class. Groups in `assigned` stay put.

    Of several random assignments, this is the one whose buckets are nearest their fractions of each
    class's groups and images. A rare class reaches the buckets in the order of `fractions`.

    scikit-learn's StratifiedGroupKFold cannot do this: it has no unequal fractions and no groups
    that are already placed, and it places the largest groups the same way whatever the seed.
    """
    wanted = np.asarray(fractions, dtype=float) / sum(fractions)
    present = counts > 0
    # Each group's fraction of each class, by groups and by images. A score's certainty rests on
    # the first more than on the second.
    weights = np.hstack([2 * present / present.sum(0).clip(1), counts / counts.sum(0).clip(1)])
    start = np.full(len(counts), UNASSIGNED) if assigned is None else assigned
    tries = int(np.clip(_GROUPS_TO_ASSIGN // max(1, len(counts)), 1, _MOST_TRIES))
    candidates = [_assign_once(weights, wanted, start, rng) for _ in range(tries)]
    _, buckets = min(candidates, key=lambda candidate: candidate[0])
    return buckets


def _assign_once(
    weights: NDArray, wanted: NDArray, start: NDArray, rng: np.random.Generator
) -> tuple[float, NDArray]:
    """In random order, each group goes to a bucket that lacks its class or needs it most."""
    buckets, targets = start.copy(), wanted[:, None] * weights.sum(0)
    totals = np.stack([weights[buckets == bucket].sum(0) for bucket in range(len(wanted))])
    sizes = np.bincount(buckets[buckets != UNASSIGNED], minlength=len(wanted))
    interchangeable = len(set(wanted)) == 1
    for group in rng.permutation(np.flatnonzero(buckets == UNASSIGNED)):
        lacking = np.flatnonzero(((totals == 0) & (weights[group] > 0)).any(1))
        if len(lacking):
            bucket = lacking[sizes[lacking].argmin() if interchangeable else 0]
        else:
            bucket = ((totals - targets) @ weights[group]).argmin()
        buckets[group] = bucket
        totals[bucket] += weights[group]
        sizes[bucket] += 1
    return float(((totals - targets) ** 2).sum()), buckets
