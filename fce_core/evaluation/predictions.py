"""Per-image predictions, from which every score is derived."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fce_core.data.manifest import read_samples, write_samples
from fce_core.data.samples import Sample

# The name under which the default head's predictions are kept. It may differ from fold to fold.
SERVED = "served"


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    samples: list[Sample]
    folds: NDArray  # the fold whose model made each prediction
    probabilities: NDArray  # (N, classes)
    scores: NDArray  # the same with the threshold applied, so that the largest is the answer

    @cached_property
    def targets(self) -> NDArray:
        index = {name: i for i, name in enumerate(self.classes)}
        return np.array([index[s.label] for s in self.samples])

    @cached_property
    def predicted(self) -> NDArray:
        return self.scores.argmax(axis=1)

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: NDArray) -> "Predictions":
        samples = [self.samples[row] for row in rows]
        return Predictions(
            self.classes, samples, self.folds[rows], self.probabilities[rows], self.scores[rows]
        )

    def table(self) -> Iterator[list[object]]:
        yield ["image", "patient", "label", "predicted", *(f"p_{name}" for name in self.classes)]
        for s, answer, row in zip(self.samples, self.predicted, self.probabilities, strict=True):
            yield [s.image, s.patient, s.label, self.classes[answer], *row.tolist()]

    def by(self, column: str) -> dict[str, "Predictions"]:
        """One part for each value of a sample's field, such as 'site'."""
        rows: dict[str, list[int]] = {}
        for row, sample in enumerate(self.samples):
            rows.setdefault(getattr(sample, column) or "unknown", []).append(row)
        return {value: self.take(np.array(rows[value])) for value in sorted(rows)}


def write_predictions(path: Path, by_head: Mapping[str, Predictions]) -> None:
    served = by_head[SERVED]
    columns = {f"p_{head}": own.probabilities.tolist() for head, own in by_head.items()}
    columns |= {f"s_{head}": own.scores.tolist() for head, own in by_head.items()}
    write_samples(path, served.samples, fold=served.folds.tolist(), **columns)


def read_predictions(path: Path, classes: list[str]) -> dict[str, Predictions]:
    samples, columns = read_samples(path)
    folds = np.array(columns.pop("fold"))
    heads = [name.removeprefix("p_") for name in columns if name.startswith("p_")]
    return {
        head: Predictions(
            classes, samples, folds, *(np.array(columns[f"{k}_{head}"]) for k in "ps")
        )
        for head in heads
    }
