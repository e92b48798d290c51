"""A fitted head, with all that it learnt."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.embeddings.bags import Bags
from fce_core.evaluation.calibration import tempered
from fce_core.heads.classifiers import Classifier, Linear
from fce_core.heads.scaler import Scaler


@dataclass(frozen=True)
class Positives:
    """The held-out positives' probabilities, from which a threshold aims at a sensitivity."""

    probabilities: NDArray
    weights: NDArray  # each patient's add up to 1


@dataclass(frozen=True)
class Head:
    scaler: Scaler | None
    classifier: Classifier
    temperature: float = 1.0
    threshold: float = 0.5  # on the positive class's probability, for two classes
    positives: Positives | None = None

    @classmethod
    def of_network(cls, weight: NDArray, bias: NDArray, width: int) -> "Head":
        """A network's linear layer, which reads the last of an embedding's `width` features."""
        return cls(None, Linear(np.pad(weight, [(0, 0), (width - weight.shape[1], 0)]), bias))

    def probabilities(self, bags: Bags) -> NDArray:
        """(bags, classes)."""
        return self.probabilities_of_scaled(self.scaled(bags))

    def scaled(self, bags: Bags) -> Bags:
        return self.scaler(bags) if self.scaler else bags

    def instance_probabilities(self, vectors: NDArray) -> NDArray:
        """(instances, classes): what each of a bag's vectors says by itself."""
        return self.probabilities(Bags.of_one(vectors))

    def probabilities_of_scaled(self, scaled: Bags) -> NDArray:
        probabilities = self.classifier.probabilities(scaled)
        if self.temperature == 1:
            return probabilities
        return tempered(probabilities, self.temperature)


def probabilities_by_head(heads: Mapping[str, Head], bags: Bags) -> dict[str, NDArray]:
    """Scaling costs more than most classifiers, so heads that share a scaler share its work."""
    by_scaler = {head.scaler: head for head in heads.values()}
    scaled = {scaler: head.scaled(bags) for scaler, head in by_scaler.items()}
    return {name: head.probabilities_of_scaled(scaled[head.scaler]) for name, head in heads.items()}
