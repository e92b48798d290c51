"""Predicting with a bundle. Python, the command, the flow and the pages all use this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fce_core.data import tissue
from fce_core.data.decoding import ImageError, decode, is_blank
from fce_core.embeddings.bags import Bags
from fce_core.encoders.encoder import Encoder, images_at_once
from fce_core.encoders.transform import InputSize
from fce_core.inference.bundle import Bundle
from fce_core.inference.decisions import DecisionRule, Prediction
from fce_core.inference.explaining import Explanation, Similar, heat_map
from fce_core.inference.inputs import Input, Source, name_of, sources
from fce_core.runtime.devices import choose_device
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import progress
from fce_core.runtime.threads import in_batches
from fce_core.text.phrases import counted, suggest

_SIMILAR_IMAGES = 4
_UNFAMILIAR = "unlike the training images, as with another stain, scale or tissue"


@dataclass(frozen=True)
class _Tissue:
    name: str | None
    pixels: dict[InputSize, NDArray]


class Predictor:
    """A stored model. With several folds, it predicts the mean of their probabilities."""

    def __init__(self, bundle: Bundle, device: str = "auto") -> None:
        self.bundle = bundle
        self.device = choose_device(device)
        self._is_warm = False

    @property
    def classes(self) -> list[str]:
        return self.bundle.classes

    @property
    def heads(self) -> list[str]:
        return list(self.bundle.folds[0].heads)

    def predict(
        self,
        images: Input | Iterable[Input],
        head: str | None = None,
        sensitivity: float | None = None,
    ) -> list[Prediction]:
        """A prediction for each file, each file in a folder, PIL image or array, in order.

        `head` is one of `heads`, in place of the one that is served. `sensitivity` moves a binary
        model's threshold to where held-out positives reached it. An input that cannot be read
        gets the status 'error' and does not stop the rest.
        """
        rule, inputs = self.decision_rule(head, sensitivity), list(sources(images))
        for encoder in self.bundle.encoders:
            encoder.expect(len(inputs))
        predictions: list[Prediction] = []
        with progress("Predicting", len(inputs)) as report:
            for batch in in_batches(self._admit, inputs, images_at_once()):
                usable = [item for item in batch if isinstance(item, _Tissue)]
                found = iter(self._classify(usable, rule, head)[0] if usable else ())
                predictions += [next(found) if isinstance(i, _Tissue) else i for i in batch]
                report(len(predictions))
        return predictions

    def predict_patient(
        self,
        images: Input | Iterable[Input],
        head: str | None = None,
        sensitivity: float | None = None,
    ) -> Prediction:
        """One prediction for several images of one patient."""
        rule = self.decision_rule(head, sensitivity)
        return rule.combine(self.predict(images, head, sensitivity))

    def embed(self, images: Input | Iterable[Input]) -> NDArray:
        """(N, D), a row for each image, in order. No image is rejected, and a bad file raises.

        The folds of a fine-tuned model each have an encoder, and these are the first fold's.
        """
        encoder, inputs = self.bundle.encoders[0], list(sources(images))
        encoder.expect(len(inputs))

        def fitted(source: Source) -> NDArray:
            try:
                return encoder.spec.transform.size.fit(decode(source))
            except ImageError as error:
                raise FceError(f"Cannot embed {name_of(source) or 'an image'}: {error}.") from error

        embeddings, done = np.empty((len(inputs), sum(encoder.spec.blocks)), np.float32), 0
        with progress("Embedding", len(inputs)) as report:
            for batch in in_batches(fitted, inputs, images_at_once()):
                embeddings[done : done + len(batch)] = encoder.embed(np.stack(batch), self.device)
                report(done := done + len(batch))
        return embeddings

    def explain(
        self, image: Input, head: str | None = None, sensitivity: float | None = None
    ) -> Explanation:
        """One image's prediction, with a heat map and the most similar training images."""
        rule, first = self.decision_rule(head, sensitivity), self.bundle.folds[0]
        if len(given := list(sources(image))) != 1:
            raise FceError(f"Expected one image to explain, but got {len(given)}.")
        if isinstance(admitted := self._admit(given[0]), Prediction):
            return Explanation(admitted)
        (prediction,), bags = self._classify([admitted], rule, head)

        similar = []
        if (known := first.neighbours) and (distances := first.distances(bags[0])) is not None:
            for row in distances[0].argsort()[:_SIMILAR_IMAGES]:
                digest, label = known.digests[row].tobytes().hex(), self.classes[known.targets[row]]
                similar.append(Similar(digest, label, float(distances[0, row])))
        transform = first.encoder.spec.transform
        label_index = self.classes.index(prediction.label or "")
        return Explanation(
            prediction,
            Image.fromarray(transform.view(admitted.pixels[transform.size])),
            heat_map(self.bundle.folds, admitted.pixels, label_index, head, self.device),
            tuple(similar),
        )

    def only_fold(self, number: int) -> "Predictor":
        """One fold's model by itself, counted from 1. What is loaded is shared."""
        alone = replace(self.bundle, folds=[self.bundle.folds[number - 1]])
        return Predictor(alone, str(self.device))

    def warm_up(self) -> None:
        """Load now what the first prediction and its heat map would."""
        if self._is_warm:
            return
        for fold in self.bundle.folds:
            fold.encoder.network_on(self.device)
            size = fold.encoder.spec.transform.size
            grey = np.full((1, size.height, size.width, 3), 128, np.uint8)
            fold.head().instance_probabilities(fold.encoder.embed(grey, self.device))
        self._is_warm = True

    def probabilities(self, bags: Sequence[Bags], head: str | None = None) -> NDArray:
        """(N, classes), from the bags of each fold's encoder."""
        pairs = zip(self.bundle.folds, bags, strict=True)
        return np.mean([fold.head(head).probabilities(given) for fold, given in pairs], axis=0)

    def decision_rule(
        self, head: str | None = None, sensitivity: float | None = None
    ) -> DecisionRule:
        """The threshold and the margin that turn this head's probabilities into labels."""
        bundle, margin = self.bundle, self.bundle.abstention_margin
        if head is not None and head not in self.heads:
            raise FceError(f"This model has no head '{head}'. {suggest(head, self.heads)}")
        if bundle.positive is None:
            if sensitivity is not None:
                raise FceError("A target sensitivity needs a model of two classes, one positive.")
            return DecisionRule(self.classes, None, None, margin, "the likeliest class")

        basis = bundle.folds[0].threshold_reason
        if sensitivity is not None:
            if not 0 < sensitivity <= 1:
                raise FceError(
                    f"A sensitivity is a fraction such as 0.95, and {sensitivity:g} is not."
                )
            patients = counted(min(f.positive_groups for f in bundle.folds), "held-out patient")
            basis = f"a sensitivity of {sensitivity:g} on {patients}; new ones may differ"
        threshold = float(np.mean([fold.threshold(head, sensitivity) for fold in bundle.folds]))
        return DecisionRule(self.classes, bundle.positive, threshold, margin, basis)

    def _admit(self, source: Source) -> _Tissue | Prediction:
        """The image at each encoder's size, or the prediction if there is nothing to classify."""
        name = name_of(source)
        try:
            image = decode(source)
        except ImageError as error:
            return Prediction(name, "error", reason=str(error))
        if is_blank(image):
            return Prediction(name, "rejected", reason="the image is blank")
        for check in tissue.failed_checks(image):
            if check in self.bundle.checks:
                return Prediction(
                    name, "rejected", reason=f"not H&E tissue: {tissue.REASONS[check]}"
                )
        sizes = {encoder.spec.transform.size for encoder in self.bundle.encoders}
        return _Tissue(name, {size: size.fit(image) for size in sizes})

    def _classify(
        self, images: list[_Tissue], rule: DecisionRule, head: str | None
    ) -> tuple[list[Prediction], list[Bags]]:
        """The predictions, and each fold's bags."""
        by_encoder = {encoder: self._bags(encoder, images) for encoder in self.bundle.encoders}
        bags = [by_encoder[fold.encoder] for fold in self.bundle.folds]
        remoteness = [f.remoteness(given) for f, given in zip(self.bundle.folds, bags, strict=True)]
        predictions = []
        for image, probabilities, is_far in zip(
            images, self.probabilities(bags, head), is_unfamiliar(remoteness), strict=True
        ):
            prediction = rule.decide(image.name, probabilities, [_UNFAMILIAR] if is_far else [])
            if self.bundle.synthetic:
                notes = [prediction.reason, "the model was trained on synthetic images"]
                prediction = replace(prediction, reason="; ".join(filter(None, notes)))
            predictions.append(prediction)
        return predictions, bags

    def _bags(self, encoder: Encoder, images: list[_Tissue]) -> Bags:
        pixels = np.stack([image.pixels[encoder.spec.transform.size] for image in images])
        return Bags.of_one(encoder.embed(pixels, self.device))


def is_unfamiliar(remoteness: Sequence[NDArray]) -> NDArray:
    """Whether each image is unlike the training images, from each fold's `remoteness`."""
    return np.mean(remoteness, axis=0) > 1
