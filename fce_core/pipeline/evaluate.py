"""Scoring a run's bundle: on its own test split, or on another dataset."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from fce_core.data.groups import unit_of
from fce_core.data.samples import Sample, folded
from fce_core.data.tasks import classes_of, select
from fce_core.devices import Precision
from fce_core.errors import FceError
from fce_core.evaluation.calibration import decisive
from fce_core.evaluation.predictions import SERVED, Predictions
from fce_core.evaluation.scores import Evaluation
from fce_core.inference.precision import fitting_precision
from fce_core.inference.predictor import Predictor
from fce_core.phrases import listing
from fce_core.pipeline.models import model_of, stored_features
from fce_core.storage import activity, runs
from fce_core.storage.datasets import load_dataset
from fce_core.storage.evaluations import save_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, RunRow


class ExternalEvaluation(BaseModel):
    run: str
    dataset: str
    protocol_note: str
    seen_patients: list[str]
    seen_images: list[str]  # those with the pixels of a training or validation image
    left_out: int
    evaluation: Evaluation | None  # None if the model has seen everything


def evaluate_run(store: Store, run_id: str) -> None:
    """Each fold's model answers for that fold's test images, and the answers are pooled."""
    run = runs.find_run(store, run_id)
    model, split = model_of(store, run, run.recipe["device"]), load_split(store, run.split_id)
    with activity.working_on(store, run.id, then="finished"):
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
        for name, head in _heads(model).items():
            pairs = zip(model.folds, features(model.precision(head)), strict=True)
            parts = [fold.probabilities(own, head) for fold, own in pairs]
            scores = [
                decisive(own, model.bundle.positive, fold.threshold(head))
                for fold, own in zip(model.folds, parts, strict=True)
            ]
            by_head[name] = Predictions(
                model.classes, samples, folds, *map(np.concatenate, (parts, scores))
            )
        save_evaluation(store, run, by_head, model.classes, run.protocol_note)


def evaluate_on(
    store: Store, run_id: str, preparation: PreparationRow, include_seen: bool = False
) -> ExternalEvaluation:
    """Score the bundle on another dataset, without the patients that it trained or tuned on."""
    run = runs.find_run(store, run_id)
    model = model_of(store, run)
    dataset = load_dataset(store, preparation.dataset_id)
    samples = _in_classes(select(dataset, run.recipe["task"]), model.classes)

    seen, same_image = seen_by(store, run, dataset)
    seen_groups = {s.group for s in seen}
    kept = [s for s in samples if include_seen or s.group not in seen_groups]

    note = f"other dataset ({preparation.name}{', synthetic' * preparation.synthetic}), "
    if include_seen and seen_groups:
        note += "including what the model trained on"
    elif unit_of(dataset) == unit_of(load_dataset(store, run.dataset_id)) == "patient":
        note += "new patients"
    else:
        note += "new images; without patient ids, a training patient may be among them"
    evaluation = None
    if kept:
        with activity.locked(store, run.id):
            by_head = predict_samples(store, model, kept)
            evaluation = save_evaluation(
                store, run, by_head, model.classes, note, preparation.dataset_id
            )
    return ExternalEvaluation(
        run=run.id,
        dataset=preparation.dataset_id,
        protocol_note=note,
        seen_patients=sorted({s.patient for s in seen if s.patient}),
        seen_images=[s.image for s in same_image],
        left_out=len(samples) - len(kept),
        evaluation=evaluation,
    )


def predict_samples(
    store: Store, model: Predictor, samples: list[Sample], every_head: bool = True
) -> dict[str, Predictions]:
    """What the whole bundle answers, by head."""
    folds = range(1, len(model.bundle.members) + 1)
    by_head, ones = {}, np.ones(len(samples), dtype=int)
    for name, head in (_heads(model) if every_head else {SERVED: None}).items():
        features = [stored_features(store, model, f, samples, model.precision(head)) for f in folds]
        own = model.probabilities(features, head)
        by_head[name] = Predictions(model.classes, samples, ones, own, model.rule(head).scores(own))
    return by_head


def seen_by(store: Store, run: RunRow, dataset: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The samples of patients that any fold trained or tuned on, and those very images."""
    split = load_split(store, run.split_id)
    folds = range(1, split.plan.folds + 1)
    learnt = [split.samples[i] for f in folds for i in split.rows(f, "train", "validation")]
    # By group and over the whole version, to count a patient whose image was dropped as a copy.
    groups, pixels = {s.group for s in learnt}, {s.pixels for s in learnt}
    kin = [s for s in load_dataset(store, run.dataset_id) if s.group in groups]
    marks = {s.pixels for s in kin} | {folded(s.patient) for s in kin if s.patient}
    seen = {s.group for s in dataset if s.pixels in marks or folded(s.patient or "") in marks}
    return [s for s in dataset if s.group in seen], [s for s in dataset if s.pixels in pixels]


def _heads(model: Predictor) -> dict[str, str | None]:
    return {SERVED: None, **{head: head for head in model.heads}}


def _in_classes(samples: list[Sample], classes: list[str]) -> list[Sample]:
    spelling = {folded(name): name for name in classes}
    if unknown := [name for name in classes_of(samples) if folded(name) not in spelling]:
        raise FceError(
            f"The dataset has classes that the model does not know: {listing(unknown)}. "
            f"The model's are {listing(classes)}."
        )
    return [replace(sample, label=spelling[folded(sample.label)]) for sample in samples]
