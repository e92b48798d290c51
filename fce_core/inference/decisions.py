"""What a model says of an image, or of a patient."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fce_core.evaluation.calibration import decisive, margins, vote
from fce_core.text.phrases import counted, threshold_text

Status = Literal["ok", "uncertain", "rejected", "error"]

_CLEAR_MAJORITY = 2 / 3


@dataclass(frozen=True)
class Prediction:
    """A rejected or unreadable image has no label and no probabilities."""

    path: str | None  # None for an image that was given in memory, or for a patient
    status: Status
    label: str | None = None
    probabilities: dict[str, float] | None = None
    reason: str | None = None


@dataclass(frozen=True)
class DecisionRule:
    """How probabilities become a prediction."""

    classes: list[str]
    positive: int | None
    threshold: float | None  # on the positive class's probability, for two classes
    abstention_margin: float
    basis: str  # where the threshold is from

    def threshold_text(self) -> str | None:
        if self.positive is None or self.threshold is None:
            return None
        return threshold_text(self.threshold, self.classes[self.positive], self.basis)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return decisive(probabilities, self.positive, self.threshold)

    def decide(
        self, path: str | None, probabilities: np.ndarray, doubts: Sequence[str]
    ) -> Prediction:
        (scores,) = self.scores(probabilities[None])
        first, second = (self.classes[index] for index in np.argsort(-scores, kind="stable")[:2])
        if margins(scores[None])[0] < self.abstention_margin:
            doubts = [*doubts, f"a close call between {first} and {second}"]
        by_class = dict(zip(self.classes, probabilities.tolist(), strict=True))
        return Prediction(
            path, "uncertain" if doubts else "ok", first, by_class, "; ".join(doubts) or None
        )

    def combine(self, predictions: Sequence[Prediction], name: str | None = None) -> Prediction:
        """One patient's prediction: the vote that evaluation scores, with mean probabilities."""
        usable = [prediction for prediction in predictions if prediction.probabilities]
        if not usable:
            return Prediction(name, "rejected", reason="none of the images could be classified")
        probabilities = np.array(
            [list((prediction.probabilities or {}).values()) for prediction in usable]
        )
        winner, counts = vote(self.scores(probabilities))
        mean = self.decide(name, probabilities.mean(axis=0), [])
        label, notes = self.classes[winner], []
        if counts[winner] < _CLEAR_MAJORITY * len(usable) - 1e-9 or mean.label != label:
            notes.append("the images disagree")
        if 2 * sum(prediction.status == "uncertain" for prediction in usable) > len(usable):
            notes.append("most of them are uncertain")
        status: Status = "uncertain" if notes else mean.status
        tally = f"{counts[winner]} of {counted(len(usable), 'image')} for {label}"
        if unused := len(predictions) - len(usable):
            tally += f", and {unused} not classified"
        reason = "; ".join(filter(None, [tally, *notes, mean.reason]))
        return Prediction(name, status, label, mean.probabilities, reason)


def prediction_rows(
    predictions: Iterable[Prediction], classes: Sequence[str]
) -> Iterator[list[object]]:
    yield ["path", "status", "label", *(f"p_{name}" for name in classes), "reason"]
    for prediction in predictions:
        probabilities = map((prediction.probabilities or {}).get, classes)
        yield [
            prediction.path,
            prediction.status,
            prediction.label,
            *probabilities,
            prediction.reason,
        ]


def brief_table(predictions: Sequence[Prediction], subject: str = "Image") -> list[list[str]]:
    """For reading: only the label's own probability, and reasons only if there are any."""
    rows = [[subject, "Status", "Label", "Probability", "Reason"]]
    for p in predictions:
        probability = f"{p.probabilities[p.label]:.3f}" if p.probabilities and p.label else ""
        rows.append([p.path or "", p.status, p.label or "", probability, p.reason or ""])
    return (
        rows if any(prediction.reason for prediction in predictions) else [row[:-1] for row in rows]
    )
