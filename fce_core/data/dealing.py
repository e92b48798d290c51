"""Dealing whole groups into buckets so that each class is spread as asked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

UNDEALT = -1


def class_counts(groups: Sequence[str], labels: Sequence[object]) -> tuple[NDArray, NDArray]:
    """Each sample's group as a number, and the images of each class in each group."""
    _, group_of = np.unique(groups, return_inverse=True)
    _, class_of = np.unique(np.asarray(labels), return_inverse=True)
    counts = np.zeros((group_of.max() + 1, class_of.max() + 1))
    np.add.at(counts, (group_of, class_of), 1)
    return group_of, counts


def deal(
    counts: NDArray,
    shares: Sequence[float],
    rng: np.random.Generator,
    dealt: NDArray | None = None,
) -> NDArray:
    """The bucket of each group, given its images per class. Groups in `dealt` stay where they are.

    Groups are taken in random order. One goes to the first bucket that has none of one of its
    classes, so a rare class reaches the buckets in the order of `shares`. Otherwise it goes to the
    bucket furthest below its share, counting patients and images alike.

    scikit-learn's StratifiedGroupKFold cannot do this: it has no unequal shares and no groups that
    are already placed, and it places the largest groups the same way whatever the seed.
    """
    wanted = np.asarray(shares, dtype=float) / sum(shares)
    present = counts > 0
    weights = present / present.sum(0).clip(1) + counts / counts.sum(0).clip(1)
    buckets = np.full(len(counts), UNDEALT) if dealt is None else dealt.copy()
    held = np.stack([weights[buckets == bucket].sum(0) for bucket in range(len(wanted))])
    sizes = np.bincount(buckets[buckets != UNDEALT], minlength=len(wanted))
    interchangeable = len(set(shares)) == 1

    for group in rng.permutation(np.flatnonzero(buckets == UNDEALT)):
        lacking = np.flatnonzero(((held == 0) & present[group]).any(1) & (wanted > 0))
        if len(lacking):
            bucket = lacking[sizes[lacking].argmin() if interchangeable else 0]
        else:
            excess = (held - 2 * wanted[:, None]) @ weights[group]
            bucket = np.where(wanted > 0, excess, np.inf).argmin()
        buckets[group] = bucket
        held[bucket] += weights[group]
        sizes[bucket] += 1
    return buckets
