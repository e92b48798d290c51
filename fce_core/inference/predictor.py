"""Predicting with a bundle. Evaluation, the command, the flow and the pages all use this."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fce_core.data import tissue
from fce_core.data.decoding import ImageError, decode, is_blank
from fce_core.inference.bundle import Bundle, Locate, Member
from fce_core.inference.decisions import DecisionRule, Prediction
from fce_core.inference.explaining import Explanation, Similar, heat_map
from fce_core.inference.features import FeatureExtractor, images_at_once
from fce_core.inference.fold_model import FoldModel
from fce_core.inference.inputs import Input, Source, name_of, sources
from fce_core.runtime.devices import Precision, choose_device, has_bfloat16
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import progress
from fce_core.runtime.threads import in_batches
from fce_core.text.phrases import counted, suggest

_SIMILAR_IMAGES = 4
_UNFAMILIAR = "unlike the training images, as with another stain, scale or tissue"


@dataclass(frozen=True)
class _Tissue:
    name: str | None
    canvases: list[NDArray]  # one for each fold


class Predictor:
    """A stored model. With several folds, it answers with the mean of their probabilities."""

    def __init__(self, locate: Locate, device: str = "auto") -> None:
        self.bundle = Bundle.read(locate)
        self.locate = locate
        self.device = choose_device(device)
        self._extractors: dict[tuple[str, str], FeatureExtractor] = {}
        self.folds = [FoldModel(m, locate, self._extractor(m)) for m in self.bundle.members]

    @property
    def classes(self) -> list[str]:
        return self.bundle.classes

    @property
    def heads(self) -> list[str]:
        return self.bundle.members[0].head_names

    def predict(
        self,
        images: Input | Iterable[Input],
        head: str | None = None,
        sensitivity: float | None = None,
    ) -> list[Prediction]:
        """An answer for each file, each file in a folder, PIL image or array, in order.

        `head` is one of `heads`, in place of the one that is served. `sensitivity` moves a binary
        model's threshold to where held-back positives reached it. An input that cannot be read
        gets the status 'error' and does not stop the rest.
        """
        rule, inputs = self.rule(head, sensitivity), list(sources(images))
        answers: list[Prediction] = []
        with progress("Predicting", len(inputs)) as report:
            for batch in in_batches(self._admit, inputs, images_at_once()):
                usable = [item for item in batch if isinstance(item, _Tissue)]
                found = iter(self._classify(usable, rule, head)[0] if usable else ())
                answers += [next(found) if isinstance(item, _Tissue) else item for item in batch]
                report(len(answers))
        return answers

    def predict_patient(
        self,
        images: Input | Iterable[Input],
        head: str | None = None,
        sensitivity: float | None = None,
    ) -> Prediction:
        """One answer for several images of one patient."""
        return self.rule(head, sensitivity).combine(self.predict(images, head, sensitivity))

    def explain(
        self, image: Input, head: str | None = None, sensitivity: float | None = None
    ) -> Explanation:
        """One image's answer, with a heat map and the most similar training images."""
        rule = self.rule(head, sensitivity)
        if len(given := list(sources(image))) != 1:
            raise FceError(f"Expected one image to explain, but got {len(given)}.")
        if isinstance(admitted := self._admit(given[0]), Prediction):
            return Explanation(admitted)
        (answer,), distances = self._classify([admitted], rule, head)
        similar = []
        if (known := self.folds[0].neighbours) and distances:
            for row in distances[0][0].argsort()[:_SIMILAR_IMAGES]:
                digest, label = known.digests[row].tobytes().hex(), self.classes[known.targets[row]]
                similar.append(Similar(digest, label, float(distances[0][0, row])))
        label_index = self.classes.index(answer.label or "")
        return Explanation(
            answer,
            Image.fromarray(self.folds[0].member.preprocessing.view(admitted.canvases[0])),
            heat_map(self.folds, admitted.canvases, label_index, head, self.device),
            tuple(similar),
        )

    def only_fold(self, number: int) -> "Predictor":
        """One fold's model by itself, counted from 1. What is loaded is shared."""
        alone = copy(self)
        alone.folds = [self.folds[number - 1]]
        alone.bundle = self.bundle.model_copy(update={"members": [alone.folds[0].member]})
        return alone

    def warm_up(self) -> None:
        """Load now what the first prediction and its heat map would."""
        for fold in self.folds:
            if "network" not in vars(fold.extractor):
                fold.extractor.on(self.device)
                canvas = fold.member.preprocessing.canvas
                grey = np.full((1, canvas.height, canvas.width, 3), 128, np.uint8)
                fold.probabilities(fold.extractor(grey, self.device, self.precision()))

    def precision(self, head: str | None = None) -> Precision:
        """The bundle's where it is faster, for heads that were checked or fitted with it."""
        members, quick = self.bundle.members, self.bundle.precision
        suits = all(head in (None, m.head) or (m.projection and quick == "mixed") for m in members)
        is_faster = self.device.type == "cpu" and has_bfloat16()
        return quick if suits and is_faster else "float32"

    def probabilities(self, features: Sequence[NDArray], head: str | None = None) -> NDArray:
        """(N, classes), from each fold's features."""
        each = [
            fold.probabilities(own, head) for fold, own in zip(self.folds, features, strict=True)
        ]
        return np.mean(each, axis=0)

    def distances(self, features: Sequence[NDArray]) -> list[NDArray]:
        """For each fold, (N, training images), where 1 is the usual limit."""
        return [
            fold.neighbours.distances(fold.appearance(own))
            for fold, own in zip(self.folds, features, strict=True)
            if fold.neighbours
        ]

    @staticmethod
    def unfamiliar(distances: Sequence[NDArray], images: int) -> NDArray:
        """Whether each image is unlike the training images. None is before heads are fitted."""
        return np.mean([own.min(axis=1) for own in distances] or [np.zeros(images)], axis=0) > 1

    def rule(self, head: str | None = None, sensitivity: float | None = None) -> DecisionRule:
        """The threshold and the margin that turn this head's probabilities into answers."""
        bundle = self.bundle
        if head is not None and head not in self.heads:
            raise FceError(f"This model has no head '{head}'. {suggest(head, self.heads)}")
        if bundle.positive is None:
            if sensitivity is not None:
                raise FceError("A target sensitivity needs a model of two classes, one positive.")
            return DecisionRule(self.classes, None, None, bundle.close_call, "the likeliest class")
        basis = bundle.members[0].threshold_reason
        if sensitivity is not None:
            if not 0 < sensitivity <= 1:
                raise FceError(
                    f"A sensitivity is a share such as 0.95, and {sensitivity:g} is not."
                )
            patients = counted(min(m.positive_units for m in bundle.members), "held-back patient")
            basis = f"a sensitivity of {sensitivity:g} on {patients}; new ones may differ"
        threshold = float(np.mean([fold.threshold(head, sensitivity) for fold in self.folds]))
        return DecisionRule(self.classes, bundle.positive, threshold, bundle.close_call, basis)

    def _extractor(self, member: Member) -> FeatureExtractor:
        """The folds of a frozen backbone share theirs."""
        key = (member.weights, member.preprocessing.model_dump_json())
        if key not in self._extractors:
            self._extractors[key] = FeatureExtractor(member, self.locate)
        return self._extractors[key]

    def _admit(self, source: Source) -> _Tissue | Prediction:
        """The image on each fold's canvas, or the answer if there is nothing to classify."""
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
        canvases = [member.preprocessing.canvas for member in self.bundle.members]
        fitted = {canvas: canvas.fit(image) for canvas in set(canvases)}
        return _Tissue(name, [fitted[canvas] for canvas in canvases])

    def _classify(
        self, images: list[_Tissue], rule: DecisionRule, head: str | None
    ) -> tuple[list[Prediction], list[NDArray]]:
        """The answers, and each fold's distances from these images to its training images."""
        batches = {f.extractor: [i.canvases[n] for i in images] for n, f in enumerate(self.folds)}
        precision = self.precision(head)
        found = {own: own(np.stack(b), self.device, precision) for own, b in batches.items()}
        features = [found[fold.extractor] for fold in self.folds]
        distances = self.distances(features)
        unfamiliar = self.unfamiliar(distances, len(images))

        answers = []
        for image, own, is_far in zip(
            images, self.probabilities(features, head), unfamiliar, strict=True
        ):
            doubts = [_UNFAMILIAR] if is_far else []
            answer = rule.answer(image.name, own, doubts)
            if self.bundle.synthetic:
                notes = filter(None, [answer.reason, "the model was trained on synthetic images"])
                answer = replace(answer, reason="; ".join(notes))
            answers.append(answer)
        return answers, distances
