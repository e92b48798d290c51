"""Scoring a run's bundle on another dataset."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fce_core.data.groups import unit_of
from fce_core.data.overlap import counterparts
from fce_core.data.samples import Sample, folded
from fce_core.data.tasks import classes_of, select
from fce_core.evaluation.external import Coverage, ExternalEvaluation
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.inference.predictor import Predictor
from fce_core.pipeline.evaluate import scored_heads
from fce_core.pipeline.models import model_of, stored_features
from fce_core.runtime.devices import Precision
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, runs
from fce_core.storage.datasets import load_dataset
from fce_core.storage.evaluations import save_external_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, RunRow
from fce_core.text.phrases import listing

_IMAGES_AT_ONCE = 4096  # each has a distance to thousands of training images


def evaluate_on(
    store: Store, run_id: str, preparation: PreparationRow, include_seen: bool = False
) -> ExternalEvaluation:
    """Score the bundle on another dataset, without the patients that it trained or tuned on."""
    run = runs.find_run(store, run_id)
    if run.status != "finished":
        raise FceError(f"Run {run.id} is {run.status}. Finish it first: fce resume {run.id}")
    model = model_of(store, run)
    dataset = load_dataset(store, preparation.dataset_id)
    everything = select(dataset, run.recipe["task"])
    has_magnifications = any(sample.magnification for sample in dataset)
    magnification = run.recipe["magnification"] if has_magnifications else None
    samples = _in_classes(select(dataset, run.recipe["task"], magnification), model.classes)

    seen, same_image = _seen_by(store, run, dataset)
    seen_groups = {sample.group for sample in seen}
    kept = [sample for sample in samples if include_seen or sample.group not in seen_groups]
    coverage = Coverage(
        dataset_name=preparation.name,
        include_seen=include_seen and bool(seen),
        seen_patients=sorted({sample.patient for sample in seen if sample.patient}),
        seen_slides=sorted({sample.slide for sample in seen if sample.slide}),
        seen_images=[sample.image for sample in same_image],
        left_out=len(samples) - len(kept),
        other_magnifications=len(everything) - len(samples),
    )
    note = _protocol_note(store, run, preparation, dataset, coverage.include_seen)
    evaluation = None
    if kept:
        with activity.locked(store, run.id):
            by_head = _predict(store, model, kept)
            coverage.unfamiliar = sum(by_head[SERVED].unfamiliar or []) / len(kept)
            evaluation = save_external_evaluation(
                store, run, by_head, note, preparation.dataset_id, coverage
            )
    return ExternalEvaluation(
        run=run.id,
        dataset=preparation.dataset_id,
        protocol_note=note,
        evaluation=evaluation,
        **coverage.model_dump(),
    )


def _protocol_note(
    store: Store, run: RunRow, preparation: PreparationRow, dataset: list[Sample], with_seen: bool
) -> str:
    name = f"{preparation.name}, synthetic" if preparation.synthetic else preparation.name
    units = {unit_of(dataset), unit_of(load_dataset(store, run.dataset_id))}
    if with_seen:
        scope = "including what the model trained on"
    elif units == {"patient"}:
        scope = "new patients"
    else:
        scope = "new images; without patient ids, a training patient may be among them"
    if magnification := run.recipe["magnification"]:
        if any(sample.magnification for sample in dataset):
            scope += f"; at {magnification}× only"
        else:
            scope += f"; the model is for {magnification}×, and the data records no magnification"
    return f"other dataset ({name}), {scope}"


def _predict(store: Store, model: Predictor, samples: list[Sample]) -> dict[str, PredictionTable]:
    """What the whole bundle answers, by head."""

    @cache
    def features(precision: Precision) -> list[NDArray]:
        folds = range(1, len(model.folds) + 1)
        return [stored_features(store, model, f, samples, precision) for f in folds]

    by_head, ones = {}, np.ones(len(samples), dtype=int)
    served, unfamiliar = features(model.precision()), []
    for start in range(0, len(samples), _IMAGES_AT_ONCE):
        part = [own[start : start + _IMAGES_AT_ONCE] for own in served]
        unfamiliar += model.unfamiliar(model.distances(part), len(part[0])).tolist()
    for name, head in scored_heads(model).items():
        own = model.probabilities(features(model.precision(head)), head)
        scores = model.rule(head).scores(own)
        by_head[name] = PredictionTable(model.classes, samples, ones, own, scores, unfamiliar)
    return by_head


def _seen_by(store: Store, run: RunRow, dataset: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """The samples of patients or slides that any fold learnt from, and those very images."""
    split = load_split(store, run.split_id)
    folds = range(1, split.plan.folds + 1)
    learnt = [split.samples[i] for f in folds for i in split.rows(f, "train", "validation")]
    groups, pixels = {s.group for s in learnt}, {s.pixels for s in learnt}
    known = counterparts(dataset, load_dataset(store, run.dataset_id))
    seen = [sample for sample in dataset if not known[sample.group].isdisjoint(groups)]
    return seen, [sample for sample in dataset if sample.pixels in pixels]


def _in_classes(samples: list[Sample], classes: list[str]) -> list[Sample]:
    spelling = {folded(name): name for name in classes}
    if unknown := [name for name in classes_of(samples) if folded(name) not in spelling]:
        raise FceError(
            f"The dataset has classes that the model does not know: {listing(unknown)}. "
            f"The model's are {listing(classes)}."
        )
    return [replace(sample, label=spelling[folded(sample.label)]) for sample in samples]
