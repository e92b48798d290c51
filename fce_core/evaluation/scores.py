"""The full evaluation of a set of predictions, as it is stored and shown."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from fce_core.data.groups import Unit, unit_of
from fce_core.evaluation.calibration import margins
from fce_core.evaluation.intervals import Interval, intervals
from fce_core.evaluation.metrics import METRICS, class_metrics, metrics
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.evaluation.tallies import Tallies, Vote, patient_votes
from fce_core.text.phrases import listing

CALIBRATION_BINS = 10
_SLICES = ("magnification", "site", "scanner")


class ClassScores(BaseModel):
    images: int
    patients: int
    metrics: dict[str, float | None]


class Scores(BaseModel):
    images: int
    patients: int  # or slides, or images: see `Evaluation.unit`
    absent_classes: list[str]
    metrics: dict[str, float | None]
    intervals: dict[str, Interval | None]  # None where patients are too few
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]  # rows are true classes

    def absence_text(self) -> str | None:
        if not self.absent_classes:
            return None
        lack = f"No test image is of {listing(self.absent_classes)}"
        if self.metrics["balanced_accuracy"] is None:
            return f"{lack}. With one class, balanced accuracy is undefined."
        return f"{lack}, so the means leave that out."


class Evaluation(BaseModel):
    classes: list[str]
    positive_class: str | None
    unit: Unit  # what the intervals treat as independent
    overall: Scores
    heads: dict[str, Scores]
    slices: dict[str, dict[str, Scores]]
    votes: list[Vote]
    answered: Scores | None  # of the images that are not close calls, if there are any


def evaluate(
    by_head: Mapping[str, PredictionTable], positive_class: str | None, close_call: float
) -> Evaluation:
    served = by_head[SERVED]
    clear = np.flatnonzero(margins(served.scores) >= close_call)
    slices = {
        column: {value: score(part, positive_class) for value, part in served.by(column).items()}
        for column in _SLICES
        if any(getattr(sample, column) for sample in served.samples)
    }
    if by_magnification := slices.get("magnification"):
        slices["magnification"] = dict(sorted(by_magnification.items(), key=lambda i: len(i[0])))
    return Evaluation(
        classes=served.classes,
        positive_class=positive_class,
        unit=unit_of(served.samples),
        overall=score(served, positive_class),
        heads={h: score(table, positive_class) for h, table in by_head.items() if h != SERVED},
        slices=slices,
        answered=score(served.take(clear), positive_class) if len(clear) else None,
        votes=patient_votes(served),
    )


def score(predictions: PredictionTable, positive_class: str | None) -> Scores:
    classes = predictions.classes
    positive = classes.index(positive_class) if positive_class else None
    tallies = Tallies(predictions)
    totals = tallies.totals()
    values = {name: defined(value[0]) for name, value in metrics(totals, positive).items()}
    values["calibration_error"] = _calibration_error(predictions)
    by_class = class_metrics(totals)
    per_class = {
        name: ClassScores(
            images=images.sum(),
            patients=np.count_nonzero(images),
            metrics={metric: defined(column[0, index]) for metric, column in by_class.items()},
        )
        for index, (name, images) in enumerate(zip(classes, tallies.images.T, strict=True))
    }
    return Scores(
        images=len(predictions),
        patients=len(tallies.images),
        absent_classes=[name for name in classes if not per_class[name].images],
        metrics={name: values[name] for name in METRICS},
        intervals=intervals(tallies, positive),
        per_class=per_class,
        confusion=totals.confusion[0].tolist(),
    )


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _calibration_error(predictions: PredictionTable) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    # Imported here so that reading stored scores does not import torch.
    import torch
    from torchmetrics.functional.classification import binary_calibration_error

    # torchmetrics would put a confidence of exactly 1 in a bin of its own.
    confidence = torch.from_numpy(predictions.probabilities.max(axis=1).clip(max=1 - 1e-12))
    correct = torch.from_numpy(predictions.probabilities.argmax(axis=1) == predictions.targets)
    return float(binary_calibration_error(confidence, correct.long(), CALIBRATION_BINS))
