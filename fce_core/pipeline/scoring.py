"""Predicting a dataset's images from their stored embeddings, a shard at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample, Subset
from fce_core.data.splits import Split
from fce_core.embeddings.embedder import Embedder
from fce_core.evaluation.calibration import decisive, tempered
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.heads.cross_fitting import CrossFitted
from fce_core.heads.head import probabilities_by_head
from fce_core.heads.registry import is_smooth
from fce_core.inference.bundle import Bundle, FoldModel
from fce_core.runtime.progress import progress


@dataclass(frozen=True)
class _FoldPredictions:
    fold: int
    rows: NDArray  # of the split
    probabilities: dict[str, NDArray]  # by head


def fold_probabilities(
    fold: FoldModel,
    embedder: Embedder,
    samples: Sequence[Sample],
    heads: Sequence[str] | None = None,
) -> dict[str, NDArray]:
    """By head, of all of them if none are named. The served one's are under SERVED too."""
    chosen = {name: fold.head(name) for name in heads or fold.heads}
    embedder.compute(samples)
    indices, parts, done = [], [], 0
    with progress("Scoring", len(samples)) as report:
        for rows, bags in embedder.batches(samples):
            indices.append(rows)
            parts.append(probabilities_by_head(chosen, bags))
            report(done := done + len(rows))
    order = np.concatenate(indices).argsort()
    by_head = {name: np.concatenate([part[name] for part in parts])[order] for name in chosen}
    return {SERVED: by_head[fold.served], **by_head}


def predict_subset(
    bundle: Bundle, embedders: Sequence[Embedder], split: Split, subset: Subset
) -> dict[str, PredictionTable]:
    """By head. Each fold's model predicts that fold's subset, and the predictions are pooled."""
    by_fold = []
    for number, (fold, embedder) in enumerate(zip(bundle.folds, embedders, strict=True), start=1):
        rows = split.rows(number, subset)
        probabilities = fold_probabilities(fold, embedder, [split.samples[row] for row in rows])
        by_fold.append(_FoldPredictions(number, rows, probabilities))
    return _pooled(bundle, split, by_fold)


def predict_out_of_fold(
    bundle: Bundle,
    cross_fitted: Sequence[Mapping[str, CrossFitted]],
    embedders: Sequence[Embedder],
    split: Split,
) -> dict[str, PredictionTable]:
    """Each fold's training and validation images, by its served head as fitted without them.

    It is empty if that head is not smooth. A patient who has all of some class is left out.
    """
    if not all(is_smooth(fold.served) for fold in bundle.folds):
        return {}
    groups, by_fold = split.unit_indices, []
    for number, (fold, embedder) in enumerate(zip(bundle.folds, embedders, strict=True), start=1):
        head, without = fold.head(), cross_fitted[number - 1][fold.served]
        rows = split.rows(number, "train", "validation")
        probabilities = np.empty((len(rows), len(bundle.classes)))
        for indices, bags in embedder.batches([split.samples[row] for row in rows]):
            probabilities[indices] = without.probabilities(head.scaled(bags), groups[rows[indices]])
        known = ~np.isnan(probabilities).any(axis=1)
        calibrated = tempered(probabilities[known], head.temperature)
        by_fold.append(_FoldPredictions(number, rows[known], {SERVED: calibrated}))
    return _pooled(bundle, split, by_fold)


def only_subset(
    by_head: Mapping[str, PredictionTable], split: Split, subset: Subset
) -> dict[str, PredictionTable]:
    """The predictions whose image is in this subset of the fold that made them."""
    wanted = {
        (fold, split.samples[row].image)
        for fold in range(1, split.plan.folds + 1)
        for row in split.rows(fold, subset)
    }
    kept = {}
    for name, table in by_head.items():
        pairs = zip(table.folds.tolist(), table.samples, strict=True)
        kept[name] = table.take(np.flatnonzero([(f, s.image) in wanted for f, s in pairs]))
    return kept


def _pooled(
    bundle: Bundle, split: Split, by_fold: Sequence[_FoldPredictions]
) -> dict[str, PredictionTable]:
    samples = [split.samples[row] for part in by_fold for row in part.rows]
    folds = np.concatenate([np.full(len(part.rows), part.fold) for part in by_fold])
    tables = {}
    for name in by_fold[0].probabilities:
        head = None if name == SERVED else name
        probabilities = [part.probabilities[name] for part in by_fold]
        scores = [
            decisive(values, bundle.positive, fold.threshold(head))
            for values, fold in zip(probabilities, bundle.folds, strict=True)
        ]
        tables[name] = PredictionTable(
            bundle.classes, samples, folds, np.concatenate(probabilities), np.concatenate(scores)
        )
    return tables
