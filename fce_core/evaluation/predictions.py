"""Per-image predictions, from which every score is derived."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fce_core.data.manifest import read_samples_and_table, write_samples
from fce_core.data.samples import Sample

# The name under which the default head's predictions are kept. It may differ from fold to fold.
SERVED = "served"


@dataclass(frozen=True)
class PredictionTable:
    classes: list[str]
    samples: list[Sample]
    folds: NDArray  # the fold whose model made each prediction
    probabilities: NDArray  # (N, classes)
    scores: NDArray  # the same with the threshold applied, so that the largest is predicted
    unfamiliar: list[bool] | None = None  # on another dataset: unlike the training images

    @cached_property
    def targets(self) -> NDArray:
        index = {name: i for i, name in enumerate(self.classes)}
        return np.array([index[s.label] for s in self.samples])

    @cached_property
    def predicted(self) -> NDArray:
        return self.scores.argmax(axis=1)

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: NDArray) -> "PredictionTable":
        samples = [self.samples[row] for row in rows]
        unfamiliar = self.unfamiliar and [self.unfamiliar[row] for row in rows]
        arrays = self.folds[rows], self.probabilities[rows], self.scores[rows]
        return PredictionTable(self.classes, samples, *arrays, unfamiliar)

    def relabelled(self, labels: Mapping[str, str]) -> "PredictionTable":
        """With the labels that these pixels have now, where they have any."""
        if all(labels.get(s.pixels, s.label) == s.label for s in self.samples):
            return self
        samples = [replace(s, label=labels.get(s.pixels, s.label)) for s in self.samples]
        return replace(self, samples=samples)

    def table(self) -> Iterator[list[object]]:
        more = {"unfamiliar": self.unfamiliar} if self.unfamiliar else {}
        yield ["image", "patient", "label", "predicted", *(f"p_{c}" for c in self.classes), *more]
        for row, s in enumerate(self.samples):
            prediction = [self.classes[self.predicted[row]], *self.probabilities[row].tolist()]
            yield [
                s.image,
                s.patient,
                s.label,
                *prediction,
                *(column[row] for column in more.values()),
            ]

    def by(self, column: str) -> dict[str, "PredictionTable"]:
        """One part for each value of a sample's field, such as 'site'."""
        rows: dict[str, list[int]] = {}
        for row, sample in enumerate(self.samples):
            rows.setdefault(getattr(sample, column) or "unknown", []).append(row)
        return {value: self.take(np.array(rows[value])) for value in sorted(rows)}


def write_predictions(path: Path, by_head: Mapping[str, PredictionTable]) -> None:
    served = by_head[SERVED]
    columns = {f"p_{head}": _to_column(table.probabilities) for head, table in by_head.items()}
    columns |= {f"s_{head}": _to_column(table.scores) for head, table in by_head.items()}
    if served.unfamiliar:
        columns["unfamiliar"] = served.unfamiliar
    write_samples(path, served.samples, fold=served.folds.tolist(), **columns)


def read_predictions(path: Path, classes: list[str]) -> dict[str, PredictionTable]:
    samples, columns = read_samples_and_table(path)
    names = columns.column_names
    folds = np.array(columns["fold"].to_pylist())
    unfamiliar = columns["unfamiliar"].to_pylist() if "unfamiliar" in names else None
    heads = [name.removeprefix("p_") for name in names if name.startswith("p_")]
    return {
        head: PredictionTable(
            classes,
            samples,
            folds,
            probabilities=_to_matrix(columns[f"p_{head}"]),
            scores=_to_matrix(columns[f"s_{head}"]),
            unfamiliar=unfamiliar,
        )
        for head in heads
    }


def _to_column(matrix: NDArray) -> pa.Array:
    """One list of doubles for each row. Python lists would take several times the memory."""
    offsets = np.arange(len(matrix) + 1) * matrix.shape[-1]
    return pa.ListArray.from_arrays(offsets, np.asarray(matrix, dtype=np.float64).ravel())


def _to_matrix(column: pa.ChunkedArray) -> NDArray:
    if not len(column):
        return np.array([])
    values = np.array(column.combine_chunks().flatten())  # a copy, as Arrow's memory is read-only
    return values.reshape(len(column), -1)
