"""What a head is fitted on, and dividing that without parting a patient's images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.data.splits.assignment import assign_groups, class_counts
from fce_core.embeddings.bags import Bags
from fce_core.evaluation.calibration import unit_weights

# No head is fitted on more, so that memory and time do not follow the dataset.
MAX_EXAMPLES = 20_000


@dataclass(frozen=True)
class Examples:
    """Bags, their classes, and the group, usually the patient, that each is from."""

    bags: Bags
    targets: NDArray
    groups: NDArray

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: NDArray) -> "Examples":
        return Examples(self.bags.take(rows), self.targets[rows], self.groups[rows])

    def at_most(self, count: int, seed: int) -> "Examples":
        if len(self) <= count:
            return self
        return self.take(subsample(self.targets, self.groups, count, seed))

    def balancing_weights(self) -> NDArray:
        """Each class weighs the same, and a patient's n images count as √n.

        They are much alike, so without this two patients of a hundred images each decide the fit.
        """
        weights = np.sqrt(unit_weights(self.groups))
        by_class = np.bincount(self.targets, weights)
        even = by_class.sum() / np.count_nonzero(by_class)
        return weights * even / by_class[self.targets]

    def inner_folds(self, count: int, seed: int) -> list[tuple[NDArray, NDArray]]:
        """(fitted, held-out) rows, with groups whole. A class that would be missing is in both."""
        group_of, counts = class_counts(self.groups.tolist(), self.targets.tolist())
        fold_of = assign_groups(counts, [1.0] * count, np.random.default_rng(seed))[group_of]
        folds = []
        for fold in np.unique(fold_of):
            held_out = fold_of == fold
            is_elsewhere = np.isin(self.targets, self.targets[~held_out])
            folds.append((np.flatnonzero(~held_out | ~is_elsewhere), np.flatnonzero(held_out)))
        return folds


def subsample(targets: NDArray, groups: NDArray, count: int, seed: int) -> NDArray:
    """At most `count` rows, in order. The groups take turns, so only large ones are thinned.

    Each class first gets a tenth of an even part, so that a rare one is not thinned away.
    """
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    by_turn = shuffled[_turns(groups[shuffled]).argsort(kind="stable")]
    reserved = max(1, count // (10 * len(np.unique(targets))))
    is_late = _turns(targets[by_turn]) >= reserved
    return np.sort(by_turn[is_late.argsort(kind="stable")[:count]])


def _turns(values: NDArray) -> NDArray:
    """For each value, how many times it has come before."""
    order = values.argsort(kind="stable")
    ordered, turns = values[order], np.empty(len(values), int)
    turns[order] = np.arange(len(values)) - ordered.searchsorted(ordered)
    return turns
