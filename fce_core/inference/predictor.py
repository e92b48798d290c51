"""Predicting with a bundle. Evaluation and prediction both go through here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from sklearn.pipeline import Pipeline

from fce_core.data.decoding import ImageError, decode, is_blank
from fce_core.data.files import is_document, walk
from fce_core.devices import choose_device
from fce_core.errors import FceError
from fce_core.inference.answers import Prediction
from fce_core.inference.bundle import Bundle, Locate, load_head, load_network
from fce_core.inference.features import FeatureExtractor
from fce_core.phrases import suggest
from fce_core.progress import progress

Input = str | os.PathLike[str] | Image.Image | np.ndarray

_IMAGES_AT_ONCE = 32


class Predictor:
    """A stored model. With several folds, it answers with the mean of their probabilities."""

    def __init__(self, locate: Locate, device: str = "auto") -> None:
        self.bundle = Bundle.read(locate)
        self._locate = locate
        self.device = choose_device(device)
        self._loaded: dict[tuple[str, str], FeatureExtractor] = {}
        self._heads: dict[tuple[int, str], Pipeline] = {}

    @property
    def classes(self) -> list[str]:
        return self.bundle.classes

    @property
    def heads(self) -> list[str]:
        return self.bundle.members[0].head_names

    def predict(self, images: Input | Iterable[Input], head: str | None = None) -> list[Prediction]:
        """An answer for each file, each file in a folder, PIL image or array, in order.

        `head` is one of `heads`, in place of the one that is served by default. An input that
        cannot be read gets the status 'error' and does not stop the rest.
        """
        if head is not None and head not in self.heads:
            raise FceError(f"This model has no head '{head}'. {suggest(head, self.heads)}")
        inputs = list(_expanded(images))
        answers: list[Prediction] = []
        with (
            ThreadPoolExecutor(os.cpu_count()) as pool,
            progress("Predicting", len(inputs)) as report,
        ):
            for start in range(0, len(inputs), _IMAGES_AT_ONCE):
                batch = inputs[start : start + _IMAGES_AT_ONCE]
                answers += self._answer(batch, list(pool.map(self._canvases, batch)), head)
                report(len(answers))
        return answers

    def probabilities(self, features: Sequence[NDArray], head: str | None = None) -> NDArray:
        """(N, classes), from each member's features."""
        each = [self.member_probabilities(i, own, head) for i, own in enumerate(features)]
        return np.mean(each, axis=0)

    def member_probabilities(self, index: int, features: NDArray, head: str | None) -> NDArray:
        member = self.bundle.members[index]
        head = head or member.head
        if head not in member.head_names:
            raise FceError(f"Run {self.bundle.run} has no heads yet. Finish it with `fce resume`.")
        if head == "network":
            logits = self.extractor(index).network.classifier(torch.from_numpy(features))
            return logits.double().softmax(dim=1).numpy()
        if (index, head) not in self._heads:
            self._heads[index, head] = load_head(member, head, self._locate)
        return self._heads[index, head].predict_proba(features.astype(np.float64))

    def extractor(self, index: int) -> FeatureExtractor:
        """A member's network, loaded on first use. The folds of a frozen backbone share theirs."""
        member = self.bundle.members[index]
        key = (member.weights, member.preprocessing.model_dump_json())
        if key not in self._loaded:
            network = load_network(member, self._locate)
            self._loaded[key] = FeatureExtractor(network, member.preprocessing)
        return self._loaded[key]

    def _canvases(self, source: Path | Image.Image) -> list[NDArray] | Prediction:
        """The image on each member's canvas, or the answer if there is nothing to classify."""
        try:
            image = decode(source)
        except ImageError as error:
            return Prediction(_name(source), "error", reason=str(error))
        if is_blank(image):
            return Prediction(_name(source), "rejected", reason="the image is blank")
        canvases = [member.preprocessing.canvas for member in self.bundle.members]
        fitted = {canvas: canvas.fit(image) for canvas in set(canvases)}
        return [fitted[canvas] for canvas in canvases]

    def _answer(
        self,
        sources: list[Path | Image.Image],
        prepared: list[list[NDArray] | Prediction],
        head: str | None,
    ) -> Iterator[Prediction]:
        if usable := [canvases for canvases in prepared if isinstance(canvases, list)]:
            extractors = list(map(self.extractor, range(len(self.bundle.members))))
            batches = dict(zip(extractors, zip(*usable, strict=True), strict=True))
            found = {
                extractor: extractor(np.stack(batch), self.device)
                for extractor, batch in batches.items()
            }
            rows = iter(self.probabilities([found[e] for e in extractors], head).tolist())
        caution = "the model was trained on synthetic images" if self.bundle.synthetic else None
        for source, outcome in zip(sources, prepared, strict=True):
            if isinstance(outcome, Prediction):
                yield outcome
            else:
                by_class = dict(zip(self.classes, next(rows), strict=True))
                label = max(by_class, key=by_class.__getitem__)
                yield Prediction(_name(source), "ok", label, by_class, caution)


def _name(source: Path | Image.Image) -> str | None:
    return str(source) if isinstance(source, Path) else None


def _expanded(images: Input | Iterable[Input]) -> Iterator[Path | Image.Image]:
    if isinstance(images, Image.Image):
        yield images
    elif isinstance(images, np.ndarray) and images.ndim < 4:
        if images.ndim == 3 and (images.dtype != np.uint8 or images.shape[2] not in (3, 4)):
            raise FceError(
                f"Expected a uint8 array (H, W, 3), but got {images.dtype} {images.shape}."
            )
        yield Image.fromarray(images)
    elif isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        yield from (f for f in walk(path) if not is_document(f)) if path.is_dir() else [path]
    else:
        for image in images:
            yield from _expanded(image)
