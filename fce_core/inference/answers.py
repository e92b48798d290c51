"""What a model says of an image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Prediction:
    path: str | None  # None for an image that was given in memory
    status: Literal["ok", "uncertain", "rejected", "error"]
    label: str | None = None
    probabilities: dict[str, float] | None = None
    reason: str | None = None


def answer_table(answers: Iterable[Prediction], classes: Sequence[str]) -> Iterator[list[object]]:
    yield ["path", "status", "label", *(f"p_{name}" for name in classes), "reason"]
    for answer in answers:
        probabilities = map((answer.probabilities or {}).get, classes)
        yield [answer.path, answer.status, answer.label, *probabilities, answer.reason]


def brief_table(answers: Sequence[Prediction]) -> list[list[str]]:
    """For reading: only the label's own probability, and reasons only if there are any."""
    rows = [["Image", "Status", "Label", "Probability", "Reason"]]
    for a in answers:
        probability = f"{a.probabilities[a.label]:.3f}" if a.probabilities and a.label else ""
        rows.append([str(a.path), a.status, a.label or "", probability, a.reason or ""])
    return rows if any(answer.reason for answer in answers) else [row[:-1] for row in rows]
