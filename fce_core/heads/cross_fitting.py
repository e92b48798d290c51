"""Out-of-fold predictions: each group's, from a head that was fitted without it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.embeddings.bags import Bags
from fce_core.heads.classifiers import Classifier
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit

_FOLDS = 5
_NO_FOLD = -1


@dataclass(frozen=True)
class CrossFitted:
    classifiers: list[Classifier]
    fold_of: dict[object, int]  # by group, the classifier that has not seen it
    classes: int

    @classmethod
    def fit(cls, fit: Fit, examples: Examples, seed: int) -> "CrossFitted":
        classifiers: list[Classifier] = []
        fold_of: dict[object, int] = dict.fromkeys(examples.groups.tolist(), _NO_FOLD)
        for training, held_out in examples.inner_folds(_FOLDS, seed):
            unseen = np.setdiff1d(examples.groups[held_out], examples.groups[training])
            if len(unseen):
                fold_of |= dict.fromkeys(unseen.tolist(), len(classifiers))
                classifiers.append(fit(examples.take(training)))
        return cls(classifiers, fold_of, examples.targets.max() + 1)

    def probabilities(self, scaled: Bags, groups: NDArray) -> NDArray:
        """NaN for a group that no classifier could do without, as it has all of some class."""
        # A group that was not among the examples is new to every classifier.
        folds = np.array([self.fold_of.get(group, 0) for group in groups.tolist()])
        probabilities = np.full((len(groups), self.classes), np.nan)
        for fold, classifier in enumerate(self.classifiers):
            if len(rows := np.flatnonzero(folds == fold)):
                probabilities[rows] = classifier.probabilities(scaled.take(rows))
        return probabilities
