"""Storing predictions and the scores derived from them."""

import uuid
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import select

from fce_core.evaluation.external import Coverage, ExternalEvaluation
from fce_core.evaluation.predictions import (
    SERVED,
    PredictionTable,
    read_predictions,
    write_predictions,
)
from fce_core.evaluation.scores import Evaluation, evaluate
from fce_core.runtime.errors import FceError
from fce_core.storage.datasets import names_of
from fce_core.storage.keys import run_key
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.storage.tables import EvaluationRow, ScoreRow, now
from fce_core.text.phrases import listing

# Predictions for the images that a run learnt from, each by a head that was not fitted on it.
HeldOutKind = Literal["validation", "out-of-fold"]


def save_evaluation(store: Store, run: Run, by_head: Mapping[str, PredictionTable]) -> Evaluation:
    """Of the run's own test split. It has the run's id."""
    row = EvaluationRow(
        id=run.id, dataset_id=run.dataset_id, external=False, protocol_note=run.protocol_note
    )
    return _save(store, run, row, by_head)


def save_external_evaluation(
    store: Store,
    run: Run,
    by_head: Mapping[str, PredictionTable],
    protocol_note: str,
    dataset: str,
    coverage: Coverage,
) -> Evaluation:
    """One with the patients that the run has seen stands beside the one without them."""
    row = EvaluationRow(
        id=f"{run.id}-{dataset}-all" if coverage.include_seen else f"{run.id}-{dataset}",
        dataset_id=dataset,
        external=True,
        protocol_note=protocol_note,
        coverage=coverage.model_dump(),
    )
    return _save(store, run, row, by_head)


def load_evaluation(store: Store, run: str) -> Evaluation | None:
    with store.session() as session:
        row = session.get(EvaluationRow, run)
    return Evaluation.model_validate(row.details) if row else None


def load_external_evaluations(store: Store, run: str) -> list[ExternalEvaluation]:
    """Oldest first."""
    return [_external(store, row) for row in _external_rows(store, run)]


def load_predictions(store: Store, run: Run) -> dict[str, PredictionTable]:
    """The run's test predictions, by head."""
    with store.session() as session:
        row = session.get(EvaluationRow, run.id)
    if row is None:
        raise FceError(f"Run {run.id} has no scores: its status is '{run.status}'.")
    return _predictions(store, row)


def save_held_out_predictions(
    store: Store, run: str, kind: HeldOutKind, by_head: Mapping[str, PredictionTable]
) -> None:
    if by_head and len(by_head[SERVED]):
        with store.artifacts.writing(run_key(run, f"predictions-{kind}.parquet")) as draft:
            write_predictions(draft, by_head)


def load_held_out_predictions(
    store: Store, run: Run, kind: HeldOutKind
) -> dict[str, PredictionTable]:
    if store.artifacts.exists(key := run_key(run.id, f"predictions-{kind}.parquet")):
        return read_predictions(store.artifacts.path(key), load_split(store, run.split_id).classes)
    if not run.has_bundle:
        cause = f"its status is '{run.status}'"
    elif kind == "out-of-fold" and not run.recipe.frozen:
        cause = "its encoder was fine-tuned on the training images. With --folds, the test ones are"
    elif run.embedded is None:
        cause = "it is from a release that stored none. `fce fit-hybrids` makes a run that has them"
    else:
        cause = "they need a smooth head, and two patients of each class"
    raise FceError(f"Run {run.id} has no {kind} predictions: {cause}.")


def load_external_predictions(store: Store, run: str, dataset: str) -> dict[str, PredictionTable]:
    """By head, from the run's latest evaluation on the dataset of this name or version."""
    names = []
    for row in reversed(_external_rows(store, run)):
        names.append(name := _external(store, row).dataset_name)
        if dataset in (name, row.dataset_id, f"{name}@{row.dataset_id}"):
            return _predictions(store, row)
    known = f"It has some on {listing(dict.fromkeys(names))}." if names else "See `fce evaluate`."
    raise FceError(f"Run {run} has no scores on '{dataset}'. {known}")


def _save(
    store: Store, run: Run, row: EvaluationRow, by_head: Mapping[str, PredictionTable]
) -> Evaluation:
    """Store the predictions, then score what was stored."""
    key = run_key(run.id, f"predictions-{uuid.uuid4().hex[:8]}.parquet")
    with store.artifacts.writing(key) as draft:
        write_predictions(draft, by_head)
    stored = read_predictions(store.artifacts.path(key), by_head[SERVED].classes)
    evaluation = evaluate(stored, run.recipe.outcome.positive_class, run.recipe.decision.close_call)

    row.run_id, row.predictions, row.details = run.id, key, evaluation.model_dump(mode="json")
    row.created_at = now()
    for metric, value in evaluation.overall.metrics.items():
        low, high = evaluation.overall.intervals.get(metric) or (None, None)
        row.scores.append(
            ScoreRow(evaluation_id=row.id, metric=metric, value=value, low=low, high=high)
        )
    with store.session() as session:
        earlier = session.get(EvaluationRow, row.id)
        replaced = earlier and earlier.predictions
        session.merge(row)
    if replaced:
        store.artifacts.delete(replaced)
    return evaluation


def _predictions(store: Store, row: EvaluationRow) -> dict[str, PredictionTable]:
    return read_predictions(store.artifacts.path(row.predictions), row.details["classes"])


def _external_rows(store: Store, run: str) -> list[EvaluationRow]:
    query = select(EvaluationRow).filter_by(run_id=run, external=True)
    with store.session() as session:
        return list(session.scalars(query.order_by(EvaluationRow.created_at)))


def _external(store: Store, row: EvaluationRow) -> ExternalEvaluation:
    coverage = row.coverage or {"dataset_name": listing(names_of(store, row.dataset_id))}
    return ExternalEvaluation(
        run=row.run_id,
        dataset=row.dataset_id,
        protocol_note=row.protocol_note,
        evaluation=Evaluation.model_validate(row.details),
        **coverage,
    )
