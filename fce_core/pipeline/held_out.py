"""What runs predict for patients without having trained on them. The gate judges on this."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fce_core.data.overlap import counterparts
from fce_core.data.samples import Sample
from fce_core.data.splits.assignment import assign_groups, class_counts
from fce_core.evaluation.calibration import tempered
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.heads.examples import Examples
from fce_core.heads.registry import HEADS
from fce_core.inference.predictor import Predictor
from fce_core.pipeline.embedding import embedders_of
from fce_core.pipeline.heads import fitting_rows, head_options
from fce_core.pipeline.scoring import fold_probabilities
from fce_core.storage.bundles import load_bundle
from fce_core.storage.datasets import load_dataset
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store

_REFITTED_FOLDS = 5


def paired_predictions(
    store: Store, champion: Run, challenger: Run
) -> tuple[PredictionTable, PredictionTable]:
    """Both runs' predictions for each of the challenger's images that both can hold out."""
    dataset = load_dataset(store, challenger.dataset_id)
    samples = load_split(store, challenger.split_id).samples
    device = challenger.recipe.device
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
    another fold. A frozen encoder has seen no label, so for the remaining patients its served
    head is fitted again without them.
    """

    def __init__(self, store: Store, run: Run, dataset: Sequence[Sample], device: str) -> None:
        self._recipe, self._split = run.recipe, load_split(store, run.split_id)
        self._model = Predictor(load_bundle(store, run), device)
        self._embedders = embedders_of(store, run, device)
        self._counterparts = counterparts(dataset, load_dataset(store, run.dataset_id))
        self._groups = np.array([sample.group for sample in self._split.samples], dtype=object)
        self._learnt = {
            fold: set(self._groups[self._split.rows(fold, "train", "validation")])
            for fold in run.folds
        }

    def can_predict(self, group: str) -> bool:
        is_fine_tuned = self._embedders[0].encoder.spec.is_fine_tuned
        return not is_fine_tuned or bool(self._folds_without(group))

    def predict(self, samples: list[Sample], refit_folds: NDArray) -> PredictionTable:
        """A row is NaN if no head could be fitted without its patient."""
        model = self._model
        probabilities = np.full((len(samples), len(model.classes)), np.nan)
        scores = probabilities.copy()
        rows_by_folds: dict[tuple[int, ...], list[int]] = {}
        for row, sample in enumerate(samples):
            rows_by_folds.setdefault(self._folds_without(sample.group), []).append(row)

        for folds, rows in rows_by_folds.items():
            part = [samples[row] for row in rows]
            if not folds:
                predictor = model.only_fold(1)
                probabilities[rows] = self._refitted(part, refit_folds[rows])
            elif len(folds) == len(self._learnt):
                predictor = model
                probabilities[rows] = np.mean([self._served(f, part) for f in folds], axis=0)
            else:
                predictor = model.only_fold(folds[0])
                probabilities[rows] = self._served(folds[0], part)
            scores[rows] = predictor.decision_rule().scores(probabilities[rows])
        ones = np.ones(len(samples), int)
        return PredictionTable(model.classes, samples, ones, probabilities, scores)

    def _folds_without(self, group: str) -> tuple[int, ...]:
        same = self._counterparts[group]
        return tuple(fold for fold, learnt in self._learnt.items() if same.isdisjoint(learnt))

    def _served(self, number: int, samples: list[Sample]) -> NDArray:
        fold, embedder = self._model.bundle.folds[number - 1], self._embedders[number - 1]
        return fold_probabilities(fold, embedder, samples, [fold.served])[SERVED]

    def _refitted(self, samples: list[Sample], refit_folds: NDArray) -> NDArray:
        fold, embedder = self._model.bundle.folds[0], self._embedders[0]
        head = fold.head()
        rows = fitting_rows(self._split, 1, self._recipe.seed)
        bags = head.scaled(embedder.load([self._split.samples[row] for row in rows]))
        examples = Examples(bags, self._split.targets[rows], self._groups[rows])

        refitted = {}  # by refit fold, the classifier and the classes that it knows
        for number in np.unique(refit_folds):
            held_out = {samples[row].group for row in np.flatnonzero(refit_folds == number)}
            barred = set().union(*(self._counterparts[group] for group in held_out))
            kept = examples.take(np.flatnonzero([g not in barred for g in examples.groups]))
            if len(classes := np.unique(kept.targets)) > 1:
                fit = HEADS[fold.served].tune(kept, head_options(self._recipe))
                refitted[number] = fit(kept), classes

        probabilities = np.full((len(samples), len(self._model.classes)), np.nan)
        for indices, bags in embedder.batches(samples):
            scaled = head.scaled(bags)
            for number, (classifier, classes) in refitted.items():
                if len(here := np.flatnonzero(refit_folds[indices] == number)):
                    probabilities[indices[here]] = 0
                    predicted = classifier.probabilities(scaled.take(here))
                    probabilities[np.ix_(indices[here], classes)] = predicted
        return tempered(probabilities, head.temperature)
