"""What runs predict for patients without having trained on them. The gate judges on this."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fce_core.data.overlap import counterparts
from fce_core.data.samples import Sample
from fce_core.data.splits.assignment import assign_groups, class_counts
from fce_core.evaluation.calibration import tempered
from fce_core.evaluation.predictions import PredictionTable
from fce_core.inference.precision import fitting_precision
from fce_core.pipeline.models import model_of, stored_features
from fce_core.recipes import Recipe
from fce_core.storage.datasets import load_dataset
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow
from fce_core.training.hybrids import Examples, fit_head

_REFITTED_FOLDS = 5


def paired_predictions(
    store: Store, champion: RunRow, challenger: RunRow
) -> tuple[PredictionTable, PredictionTable]:
    """Both runs' predictions for each of the challenger's images that both can hold out."""
    dataset = load_dataset(store, challenger.dataset_id)
    samples = load_split(store, challenger.split_id).samples
    device = challenger.recipe["device"]
    rivals = [_HeldOut(store, run, dataset, device) for run in (champion, challenger)]
    samples = [s for s in samples if all(rival.can_predict(s.group) for rival in rivals)]
    # One assignment for both, so that neither is luckier in what its refitted heads learn from.
    refit_folds = np.zeros(0, dtype=int)
    if samples:
        group_of, counts = class_counts([s.group for s in samples], [s.label for s in samples])
        refit_folds = assign_groups(counts, [1.0] * _REFITTED_FOLDS, np.random.default_rng(0))[
            group_of
        ]
    old, new = (rival.predict(samples, refit_folds) for rival in rivals)
    known = np.flatnonzero(~np.isnan(old.scores + new.scores).any(axis=1))
    return old.take(known), new.take(known)


class _HeldOut:
    """One run, asked about the patients of a dataset that need not be its own.

    A new patient is predicted by the whole bundle, and one that only some folds learnt from by
    another fold. A frozen backbone has seen no label, so for the remaining patients its served
    head is fitted again without them.
    """

    def __init__(self, store: Store, run: RunRow, dataset: Sequence[Sample], device: str) -> None:
        self._store, self._recipe = store, Recipe(**run.recipe)
        self._model, self._split = model_of(store, run, device), load_split(store, run.split_id)
        self._counterparts = counterparts(dataset, load_dataset(store, run.dataset_id))
        self._groups = np.array([sample.group for sample in self._split.samples])
        self._learnt = {
            fold: set(self._groups[self._split.rows(fold, "train", "validation")])
            for fold in range(1, self._recipe.folds + 1)
        }

    def can_predict(self, group: str) -> bool:
        return self._recipe.frozen or bool(self._folds_without(group))

    def predict(self, samples: list[Sample], refit_folds: NDArray) -> PredictionTable:
        """A row is NaN if no head could be fitted without its patient."""
        model = self._model
        blank = np.full((len(samples), len(model.classes)), np.nan)
        found = PredictionTable(
            model.classes, samples, np.ones(len(samples), int), blank, blank.copy()
        )
        rows_by_folds: dict[tuple[int, ...], list[int]] = {}
        for row, sample in enumerate(samples):
            rows_by_folds.setdefault(self._folds_without(sample.group), []).append(row)

        for folds, rows in rows_by_folds.items():
            own = [samples[row] for row in rows]
            if not folds:
                predictor = model.only_fold(1)
                probabilities = self._refitted(own, refit_folds[rows])
            else:
                predictor = model if len(folds) == len(model.folds) else model.only_fold(folds[0])
                used = folds[: len(predictor.folds)]
                probabilities = predictor.probabilities([self._features(f, own) for f in used])
            found.probabilities[rows] = probabilities
            found.scores[rows] = predictor.rule().scores(probabilities)
        return found

    def _folds_without(self, group: str) -> tuple[int, ...]:
        own = self._counterparts[group]
        return tuple(fold for fold, learnt in self._learnt.items() if own.isdisjoint(learnt))

    def _refitted(self, samples: list[Sample], refit_folds: NDArray) -> NDArray:
        recipe, fold = self._recipe, self._model.folds[0]
        rows = self._split.rows(1, "train", "validation")
        examples = Examples(
            fold.projected(self._features(1, [self._split.samples[row] for row in rows])),
            self._split.targets[rows],
            self._groups[rows],
        )
        features = fold.projected(self._features(1, samples)).astype(np.float64)
        probabilities = np.full((len(samples), len(self._model.classes)), np.nan)
        for number in np.unique(refit_folds):
            held = np.flatnonzero(refit_folds == number)
            barred = set().union(*(self._counterparts[samples[row].group] for row in held))
            kept = examples[np.flatnonzero(~np.isin(examples.units, list(barred)))]
            if len(classes := np.unique(kept.targets)) > 1:
                head = fit_head(
                    fold.member.head, kept, recipe.seed, recipe.grid_search, recipe.balanced_heads
                )
                probabilities[held] = 0
                probabilities[np.ix_(held, classes)] = head.predict_proba(features[held])
        return tempered(probabilities, fold.temperature())

    def _features(self, fold: int, samples: list[Sample]) -> NDArray:
        """Those of the run's own images are stored already, so only new ones are extracted."""
        store, model, own = self._store, self._model, self._split.samples
        precision = fitting_precision(model, self._recipe.balanced_heads)
        row_of = {sample.pixels: row for row, sample in enumerate(own)}
        features = stored_features(store, model, fold, own, precision)
        if new := [sample for sample in samples if sample.pixels not in row_of]:
            row_of |= {sample.pixels: row for row, sample in enumerate(new, start=len(own))}
            features = np.vstack([features, stored_features(store, model, fold, new, precision)])
        return features[[row_of[sample.pixels] for sample in samples]]
