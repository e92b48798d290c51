"""Scoring a run's bundle: on its own test split, or on another dataset."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from fce_core.data.groups import unit_of
from fce_core.data.samples import Sample, folded
from fce_core.data.splits import Split
from fce_core.data.tasks import classes_of, select
from fce_core.errors import FceError
from fce_core.evaluation.predictions import SERVED, Predictions
from fce_core.evaluation.scores import Evaluation
from fce_core.inference.predictor import Predictor
from fce_core.phrases import listing
from fce_core.pipeline.models import model_of, stored_features
from fce_core.storage import runs
from fce_core.storage.datasets import load_dataset
from fce_core.storage.evaluations import save_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow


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
    with runs.working_on(store, run.id, then="finished"):
        tests = [split.rows(fold + 1, "test") for fold in range(split.plan.folds)]
        features = [
            stored_features(store, model, index + 1, split.samples)[rows]
            for index, rows in enumerate(tests)
        ]
        samples = [split.samples[row] for row in np.concatenate(tests)]
        folds = np.repeat(np.arange(len(tests)) + 1, list(map(len, tests)))
        by_head = {}
        for name, head in _heads(model).items():
            parts = [model.member_probabilities(i, own, head) for i, own in enumerate(features)]
            by_head[name] = Predictions(model.classes, samples, folds, np.concatenate(parts))
        save_evaluation(store, run, by_head, model.classes, run.protocol_note)


def evaluate_on(
    store: Store, run_id: str, preparation: PreparationRow, include_seen: bool = False
) -> ExternalEvaluation:
    """Score the bundle on another dataset, without the patients that it trained or tuned on."""
    run = runs.find_run(store, run_id)
    model = model_of(store, run)
    dataset = load_dataset(store, preparation.dataset_id)
    samples = _in_classes(select(dataset, run.recipe["task"]), model.classes)

    pixels, patients = _learnt_from(load_split(store, run.split_id), store, run.dataset_id)
    same_image = [s for s in dataset if s.pixels in pixels]
    same_patient = [s for s in dataset if folded(s.patient or "") in patients]
    seen_groups = {s.group for s in same_image + same_patient}
    kept = [s for s in samples if include_seen or s.group not in seen_groups]

    note = f"other dataset ({preparation.name}), "
    if include_seen and seen_groups:
        note += "including what the model trained on"
    elif patients and unit_of(dataset) == "patient":
        note += "new patients"
    else:
        note += "new images; without patient ids, a training patient may be among them"
    evaluation = None
    if kept:
        features = [stored_features(store, model, f + 1, kept) for f in range(run.recipe["folds"])]
        folds = np.ones(len(kept), dtype=int)
        by_head = {
            name: Predictions(model.classes, kept, folds, model.probabilities(features, head))
            for name, head in _heads(model).items()
        }
        evaluation = save_evaluation(
            store, run, by_head, model.classes, note, preparation.dataset_id
        )
    return ExternalEvaluation(
        run=run.id,
        dataset=preparation.dataset_id,
        protocol_note=note,
        seen_patients=sorted({s.patient for s in dataset if s.patient and s.group in seen_groups}),
        seen_images=[s.image for s in same_image],
        left_out=len(samples) - len(kept),
        evaluation=evaluation,
    )


def _heads(model: Predictor) -> dict[str, str | None]:
    return {SERVED: None, **{head: head for head in model.heads}}


def _learnt_from(split: Split, store: Store, dataset: str) -> tuple[set[str], set[str]]:
    """The pixels and the patients of any fold's training or validation images."""
    folds = range(1, split.plan.folds + 1)
    seen = [split.samples[i] for f in folds for i in split.rows(f, "train", "validation")]
    # By group, because a patient whose only image was dropped as a duplicate was still seen.
    groups = {s.group for s in seen}
    patients = {
        folded(s.patient) for s in load_dataset(store, dataset) if s.patient and s.group in groups
    }
    return {s.pixels for s in seen}, patients


def _in_classes(samples: list[Sample], classes: list[str]) -> list[Sample]:
    spelling = {folded(name): name for name in classes}
    if unknown := [name for name in classes_of(samples) if folded(name) not in spelling]:
        raise FceError(
            f"The dataset has classes that the model does not know: {listing(unknown)}. "
            f"The model's are {listing(classes)}."
        )
    return [replace(sample, label=spelling[folded(sample.label)]) for sample in samples]
