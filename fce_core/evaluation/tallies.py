"""Counts for each patient, from which a metric follows under any weighting of the patients."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.data.groups import group_indices
from fce_core.evaluation.calibration import vote
from fce_core.evaluation.predictions import PredictionTable

# More groups than this are pooled at random, which keeps their variance and bounds the work.
_MOST_POOLS = 256


@dataclass(frozen=True)
class Totals:
    """Counts over a whole test set. The first axis runs over weightings of its patients."""

    confusion: NDArray  # (W, true class, predicted class)
    concordant: NDArray  # (W, C): pairs in which the class's own image scores higher; ties half
    recognition: NDArray  # (W, 2): the sum of the patients' accuracies, and the patients
    votes: NDArray  # (W, 2): votes that are right, and votes


@dataclass(frozen=True)
class Vote:
    """The majority prediction for one patient's images of one class. A patient may have two."""

    patient: str
    label: str
    images: int
    correct: int
    predicted: str


class Tallies:
    """The counts of each pool of groups. Up to 256 groups, a pool is one group."""

    def __init__(self, predictions: PredictionTable) -> None:
        group_of = np.array(group_indices([s.group for s in predictions.samples]), dtype=int)
        groups = len(np.unique(group_of))
        self.pools = min(groups, _MOST_POOLS)
        self.pool_of_group = np.random.default_rng(0).permutation(groups) % self.pools
        pool_of = self.pool_of_group[group_of]
        classes, targets = len(predictions.classes), predictions.targets

        self.images = np.zeros((groups, classes))  # of each class in each group
        np.add.at(self.images, (group_of, targets), 1)
        self._confusion = np.zeros((self.pools, classes, classes))
        np.add.at(self._confusion, (pool_of, targets, predictions.predicted), 1)
        self._concordant = np.stack(
            [
                _concordant(predictions.probabilities[:, c], targets == c, pool_of, self.pools)
                for c in range(classes)
            ]
        )

        pool = dict(zip((s.patient for s in predictions.samples), pool_of, strict=True))
        self._votes, self._recognition = np.zeros((2, self.pools, 2))
        by_patient: dict[str, NDArray] = defaultdict(lambda: np.zeros(2))
        for ballot in patient_votes(predictions):
            self._votes[pool[ballot.patient]] += (ballot.predicted == ballot.label, 1)
            by_patient[ballot.patient] += (ballot.correct, ballot.images)
        for patient, (correct, images) in by_patient.items():
            self._recognition[pool[patient]] += (correct / images, 1)

    def totals(self, weights: NDArray | None = None) -> Totals:
        """`weights` is (W, pools). Without it, every patient counts once."""
        weights = np.ones((1, self.pools)) if weights is None else weights
        return Totals(
            confusion=np.tensordot(weights, self._confusion, axes=1),
            concordant=np.stack([(weights @ c * weights).sum(1) for c in self._concordant], axis=1),
            recognition=weights @ self._recognition,
            votes=weights @ self._votes,
        )


def patient_votes(predictions: PredictionTable) -> list[Vote]:
    """Empty without patient ids."""
    rows = defaultdict(list)
    for row, sample in enumerate(predictions.samples):
        if sample.patient:
            rows[sample.patient, sample.label].append(row)
    votes = []
    for (patient, label), indices in sorted(rows.items()):
        winner, counts = vote(predictions.scores[indices])
        correct = int(counts[predictions.classes.index(label)])
        votes.append(Vote(patient, label, len(indices), correct, predictions.classes[winner]))
    return votes


def _concordant(scores: NDArray, positive: NDArray, pool_of: NDArray, pools: int) -> NDArray:
    """[a, b]: the pairs of a positive from pool a and a negative from pool b that rank rightly."""
    pairs = np.zeros((pools, pools))
    order = np.argsort(scores[positive])  # `searchsorted` is much faster on sorted queries
    positives, positive_pools = scores[positive][order], pool_of[positive][order]
    negatives, negative_pools = scores[~positive], pool_of[~positive]
    for pool in np.unique(negative_pools):
        ranked = np.sort(negatives[negative_pools == pool])
        below = ranked.searchsorted(positives, "left") + ranked.searchsorted(positives, "right")
        pairs[:, pool] = np.bincount(positive_pools, below / 2, minlength=pools)
    return pairs
