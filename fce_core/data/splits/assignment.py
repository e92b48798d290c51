"""Dealing whole groups into buckets so that each class is spread as asked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

UNASSIGNED = -1

# Many groups even out by themselves, so the more there are, the fewer deals are tried.
_MOST_TRIES = 16
_GROUPS_TO_DEAL = 2000


def class_counts(groups: Sequence[str], labels: Sequence[object]) -> tuple[NDArray, NDArray]:
    """Each sample's group as a number, and the images of each class in each group."""
    _, group_of = np.unique(groups, return_inverse=True)
    _, class_of = np.unique(np.asarray(labels), return_inverse=True)
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    return group_of, counts


def assign_groups(
    counts: NDArray,
    shares: Sequence[float],
    rng: np.random.Generator,
    dealt: NDArray | None = None,
) -> NDArray:
    """The bucket of each group, given its images per class. Groups in `dealt` stay where they are.

    Of several random deals, this is the one whose buckets are nearest their shares of each class's
    groups and images. A rare class reaches the buckets in the order of `shares`.

    scikit-learn's StratifiedGroupKFold cannot do this: it has no unequal shares and no groups that
    are already placed, and it places the largest groups the same way whatever the seed.
    """
    wanted = np.asarray(shares, dtype=float) / sum(shares)
    present = counts > 0
    # Each group's part of each class, by groups and by images. A score's certainty rests on the
    # first more than on the second.
    parts = np.hstack([2 * present / present.sum(0).clip(1), counts / counts.sum(0).clip(1)])
    start = np.full(len(counts), UNASSIGNED) if dealt is None else dealt
    tries = int(np.clip(_GROUPS_TO_DEAL // max(1, len(counts)), 1, _MOST_TRIES))
    return min((_deal_once(parts, wanted, start, rng) for _ in range(tries)), key=lambda d: d[0])[1]


def _deal_once(
    parts: NDArray, wanted: NDArray, start: NDArray, rng: np.random.Generator
) -> tuple[float, NDArray]:
    """In random order, each group goes to a bucket that lacks its class or needs it most."""
    buckets, targets = start.copy(), wanted[:, None] * parts.sum(0)
    held = np.stack([parts[buckets == bucket].sum(0) for bucket in range(len(wanted))])
    sizes = np.bincount(buckets[buckets != UNASSIGNED], minlength=len(wanted))
    interchangeable = len(set(wanted)) == 1
    for group in rng.permutation(np.flatnonzero(buckets == UNASSIGNED)):
        lacking = np.flatnonzero(((held == 0) & (parts[group] > 0)).any(1))
        if len(lacking):
            bucket = lacking[sizes[lacking].argmin() if interchangeable else 0]
        else:
            bucket = ((held - targets) @ parts[group]).argmin()
        buckets[group] = bucket
        held[bucket] += parts[group]
        sizes[bucket] += 1
    return float(((held - targets) ** 2).sum()), buckets
