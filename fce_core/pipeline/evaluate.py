"""Scoring a run's bundle on its own test split."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from fce_core.evaluation.calibration import decisive
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.inference.precision import fitting_precision
from fce_core.inference.predictor import Predictor
from fce_core.pipeline.models import model_of, stored_features
from fce_core.pipeline.steps import doing
from fce_core.runtime.devices import Precision
from fce_core.storage import activity, runs
from fce_core.storage.evaluations import save_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow


def evaluate_run(store: Store, run_id: str) -> None:
    """A finished run keeps the scores that it has."""
    with activity.locked(store, run_id):
        if (run := runs.find_run(store, run_id)).status == "finished":
            return
        model = model_of(store, run, run.recipe["device"])
        with activity.working_on(store, run.id, then="finished"), doing(store, run.id, "scoring"):
            save_evaluation(store, run, _test_predictions(store, run, model))


def scored_heads(model: Predictor) -> dict[str, str | None]:
    """The name that each head's predictions are stored under, and the head."""
    return {SERVED: None, **{head: head for head in model.heads}}


def _test_predictions(store: Store, run: RunRow, model: Predictor) -> dict[str, PredictionTable]:
    """Each fold's model answers for that fold's test images, and the answers are pooled."""
    split = load_split(store, run.split_id)
    tests = [split.rows(fold + 1, "test") for fold in range(split.plan.folds)]
    fitted = fitting_precision(model, run.recipe["balanced_heads"])

    @cache
    def features(precision: Precision) -> list[NDArray]:
        found = []
        for fold, rows in enumerate(tests, start=1):
            if precision == fitted:  # stored for all images when the heads were fitted
                found.append(stored_features(store, model, fold, split.samples, fitted)[rows])
            else:
                own = [split.samples[row] for row in rows]
                found.append(stored_features(store, model, fold, own, precision))
        return found

    samples = [split.samples[row] for row in np.concatenate(tests)]
    folds = np.repeat(np.arange(len(tests)) + 1, list(map(len, tests)))
    by_head = {}
    for name, head in scored_heads(model).items():
        pairs = zip(model.folds, features(model.precision(head)), strict=True)
        parts = [fold.probabilities(own, head) for fold, own in pairs]
        scores = [
            decisive(own, model.bundle.positive, fold.threshold(head))
            for fold, own in zip(model.folds, parts, strict=True)
        ]
        by_head[name] = PredictionTable(
            model.classes, samples, folds, np.concatenate(parts), np.concatenate(scores)
        )
    return by_head
