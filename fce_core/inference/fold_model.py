"""One fold's network and heads, loaded from a bundle as they are needed."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.calibration import softmax, tempered, threshold_for
from fce_core.inference.bundle import Locate, Member, load_arrays, load_classifier, load_head
from fce_core.inference.features import FeatureExtractor
from fce_core.inference.neighbours import Neighbours
from fce_core.inference.projection import Projection
from fce_core.recipes.recipe import SMOOTH_HEADS
from fce_core.runtime.errors import FceError

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


class FoldModel:
    def __init__(self, member: Member, locate: Locate, extractor: FeatureExtractor) -> None:
        self.member, self.extractor = member, extractor
        self._locate = locate
        self._heads: dict[str, Pipeline] = {}

    @cached_property
    def _classifier(self) -> tuple[NDArray, NDArray]:
        return load_classifier(self.member, self._locate)

    @cached_property
    def neighbours(self) -> Neighbours | None:
        """None until the run's heads are fitted."""
        name = self.member.neighbours
        return Neighbours(**load_arrays(name, self._locate)) if name else None

    @cached_property
    def projection(self) -> Projection | None:
        name = self.member.projection
        return Projection(**load_arrays(name, self._locate)) if name else None

    def last(self, features: NDArray) -> NDArray:
        """The input of the network's linear layer."""
        return features[:, -self.member.blocks[-1] :]

    def appearance(self, features: NDArray) -> NDArray:
        """What images are compared by. The stages tell unfamiliar ones apart better than `last`."""
        return features[:, : sum(self.member.blocks[:-1]) or None]

    def projected(self, features: NDArray) -> NDArray:
        """What the hybrid heads read."""
        return self.projection(features) if self.projection else features

    def hybrid(self, name: str) -> "Pipeline":
        if name not in self.member.heads:
            raise FceError("This run's heads are not fitted yet. Finish it with `fce resume`.")
        if name not in self._heads:
            self._heads[name] = load_head(self.member, name, self._locate)
        return self._heads[name]

    def uncalibrated(self, features: NDArray, head: str | None = None) -> NDArray:
        head = head or self.member.head
        if head == "network" and self.member.architecture.num_classes:
            weight, bias = self._classifier
            return softmax(
                np.einsum("nd,cd->nc", self.last(features).astype(np.float64), weight) + bias
            )
        classifier = self.hybrid(head)
        scaled = classifier[0].transform(self.projected(features).astype(np.float64))
        # A channel that was all but dead in training can be any number of deviations out.
        return classifier[-1].predict_proba(scaled.clip(-1e30, 1e30))

    def probabilities(self, features: NDArray, head: str | None = None) -> NDArray:
        own, temperature = self.uncalibrated(features, head), self.temperature(head)
        return own if temperature == 1 else tempered(own, temperature)

    def temperature(self, head: str | None = None) -> float:
        return self.member.temperatures.get(head or self.member.head, 1.0)

    def threshold(self, head: str | None, sensitivity: float | None = None) -> float:
        """The stored one, or the one at which the held-back positives reach `sensitivity`."""
        head = head or self.member.head
        stored = self.member.thresholds.get(head, 0.5)
        if sensitivity is None:
            return stored
        if head not in SMOOTH_HEADS:
            raise FceError(f"The {head} head has no smooth probabilities to set a threshold on.")
        if self.member.positives is None:
            raise FceError(
                "No held-back image was positive, so no threshold can aim at a sensitivity."
            )
        positives = load_arrays(self.member.positives, self._locate)
        return threshold_for(sensitivity, positives[head], positives["weights"], stored)
