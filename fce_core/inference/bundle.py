"""The model as prediction knows it: encoders, heads and a decision rule.

`formats` writes it to files and reads it back.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.data.tissue import Check
from fce_core.embeddings.bags import Bags
from fce_core.encoders.encoder import Encoder
from fce_core.evaluation.calibration import threshold_for
from fce_core.heads.head import Head
from fce_core.heads.registry import is_smooth
from fce_core.inference.neighbours import Neighbours, early_layers
from fce_core.runtime.errors import FceError


@dataclass(frozen=True)
class FoldModel:
    """The folds of a frozen encoder all hold the same one."""

    encoder: Encoder
    heads: Mapping[str, Callable[[], Head]]  # each is read from its file when it is first used
    served: str
    served_reason: str
    threshold_reason: str
    positive_groups: int  # the held-out patients on which a target sensitivity rests
    neighbours: Neighbours | None  # None only in a bundle of format 1

    def head(self, name: str | None = None) -> Head:
        return self.heads[name or self.served]()

    def threshold(self, name: str | None = None, sensitivity: float | None = None) -> float:
        """The head's own, or the one at which the held-out positives reach `sensitivity`."""
        head = self.head(name)
        if sensitivity is None:
            return head.threshold
        if not is_smooth(name := name or self.served):
            raise FceError(f"The {name} head has no smooth probabilities to set a threshold on.")
        if not (positives := head.positives):
            raise FceError(
                "No held-out image was positive, so no threshold can aim at a sensitivity."
            )
        return threshold_for(
            sensitivity, positives.probabilities, positives.weights, head.threshold
        )

    def distances(self, bags: Bags) -> NDArray | None:
        """(bags, training images), where above 1 is out of distribution."""
        if self.neighbours is None:
            return None
        return self.neighbours.distances(early_layers(bags.means(), self.encoder.spec.blocks))

    def remoteness(self, bags: Bags) -> NDArray:
        """Each bag's distance from the nearest training image."""
        distances = self.distances(bags)
        return np.zeros(len(bags)) if distances is None else distances.min(axis=1)


@dataclass(frozen=True)
class Bundle:
    run: str
    classes: list[str]
    positive_class: str | None
    protocol: str
    synthetic: bool
    abstention_margin: float
    checks: list[Check]  # those that an image must pass as tissue
    folds: list[FoldModel]

    @property
    def positive(self) -> int | None:
        return positive_index(self.classes, self.positive_class)

    @property
    def encoders(self) -> list[Encoder]:
        """Each once."""
        return list(dict.fromkeys(fold.encoder for fold in self.folds))


def positive_index(classes: list[str], positive_class: str | None) -> int | None:
    """The class that a threshold is on. Only a model of two classes has one."""
    return classes.index(positive_class) if positive_class and len(classes) == 2 else None
