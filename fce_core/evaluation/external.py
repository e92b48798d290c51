"""A model's scores on a dataset other than its own, and what those leave out."""

from collections.abc import Iterator

from pydantic import BaseModel

from fce_core.evaluation.scores import Evaluation
from fce_core.text.phrases import counted, listing


class Coverage(BaseModel):
    """Scores stored by release 0.1.0 have none of this."""

    dataset_name: str = ""
    include_seen: bool = False
    seen_patients: list[str] = []
    seen_slides: list[str] = []
    seen_images: list[str] = []  # those with the pixels of a training or validation image
    left_out: int = 0  # images of those patients and slides
    other_magnifications: int = 0  # images left out, as the model is for one magnification
    unfamiliar: float | None = None  # the fraction of scored images unlike the training images


class ExternalEvaluation(Coverage):
    run: str
    dataset: str
    protocol_note: str
    evaluation: Evaluation | None  # None if the model has seen everything

    def cautions(self) -> Iterator[str]:
        seen = (
            {"patient": self.seen_patients} if self.seen_patients else {"slide": self.seen_slides}
        )
        for noun, names in (seen | {"image": self.seen_images}).items():
            if names:
                some = listing(names, 5 if noun == "image" else 100)
                yield f"Trained or tuned on {counted(len(names), noun)}: {some}."
        if self.left_out:
            yield f"Left out of the scores, as seen before: {counted(self.left_out, 'image')}."
        if self.other_magnifications:
            images = counted(self.other_magnifications, "image")
            yield f"Left out of the scores, as not at the model's magnification: {images}."
        if self.unfamiliar is not None:
            yield f"{self.unfamiliar:.0%} of the scored images are unlike the training images."
        if self.evaluation and (absence := self.evaluation.overall.absence_text()):
            yield absence
