"""Scoring a run's bundle on another dataset."""

from dataclasses import replace

import numpy as np

from fce_core.data.groups import unit_of
from fce_core.data.overlap import counterparts
from fce_core.data.samples import Sample, folded
from fce_core.data.tasks import classes_of, select
from fce_core.evaluation.external import Coverage, ExternalEvaluation
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.inference.predictor import Predictor, is_unfamiliar
from fce_core.pipeline.embedding import embedders_of
from fce_core.pipeline.scoring import fold_probabilities
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, runs
from fce_core.storage.bundles import load_bundle
from fce_core.storage.datasets import Preparation, load_dataset
from fce_core.storage.evaluations import save_external_evaluation
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.text.phrases import listing


def evaluate_on(
    store: Store, run_id: str, preparation: Preparation, include_seen: bool = False
) -> ExternalEvaluation:
    """Score the bundle on another dataset, without the patients that it trained or tuned on."""
    run = runs.find_run(store, run_id)
    if run.status != "finished":
        raise FceError(f"Run {run.id} is {run.status}. Finish it first: fce resume {run.id}")
    model = Predictor(load_bundle(store, run))
    dataset = load_dataset(store, preparation.dataset_id)
    everything = select(dataset, run.recipe.outcome.task)
    has_magnifications = any(sample.magnification for sample in dataset)
    magnification = run.recipe.outcome.magnification if has_magnifications else None
    samples = _in_classes(select(dataset, run.recipe.outcome.task, magnification), model.classes)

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
            by_head = _predict(store, run, model, kept)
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
    store: Store, run: Run, preparation: Preparation, dataset: list[Sample], with_seen: bool
) -> str:
    name = f"{preparation.name}, synthetic" if preparation.synthetic else preparation.name
    units = {unit_of(dataset), unit_of(load_dataset(store, run.dataset_id))}
    if with_seen:
        scope = "including what the model trained on"
    elif units == {"patient"}:
        scope = "new patients"
    else:
        scope = "new images; without patient ids, a training patient may be among them"
    if magnification := run.recipe.outcome.magnification:
        if any(sample.magnification for sample in dataset):
            scope += f"; at {magnification}× only"
        else:
            scope += f"; the model is for {magnification}×, and the data records no magnification"
    return f"other dataset ({name}), {scope}"


def _predict(
    store: Store, run: Run, model: Predictor, samples: list[Sample]
) -> dict[str, PredictionTable]:
    """What the whole bundle predicts, by head."""
    by_fold, remoteness = [], []
    for fold, embedder in zip(model.bundle.folds, embedders_of(store, run, "auto"), strict=True):
        by_fold.append(fold_probabilities(fold, embedder, samples))
        remoteness.append(distances := np.empty(len(samples)))
        for indices, bags in embedder.batches(samples):
            distances[indices] = fold.remoteness(bags)

    by_head, ones = {}, np.ones(len(samples), dtype=int)
    unfamiliar = is_unfamiliar(remoteness).tolist()
    for name in by_fold[0]:
        mean = np.mean([probabilities[name] for probabilities in by_fold], axis=0)
        scores = model.decision_rule(None if name == SERVED else name).scores(mean)
        by_head[name] = PredictionTable(model.classes, samples, ones, mean, scores, unfamiliar)
    return by_head


def _seen_by(store: Store, run: Run, dataset: list[Sample]) -> tuple[list[Sample], list[Sample]]:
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
