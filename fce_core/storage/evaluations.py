"""Storing predictions and the scores derived from them."""

import uuid
from collections.abc import Mapping

from fce_core.errors import FceError
from fce_core.evaluation.predictions import Predictions, read_predictions, write_predictions
from fce_core.evaluation.scores import Evaluation, evaluate
from fce_core.storage.runs import run_key
from fce_core.storage.store import Store
from fce_core.storage.tables import EvaluationRow, RunRow, ScoreRow


def save_evaluation(
    store: Store,
    run: RunRow,
    by_head: Mapping[str, Predictions],
    classes: list[str],
    protocol_note: str,
    external_dataset: str | None = None,
) -> Evaluation:
    """Store the predictions, then score what was stored. A run's own evaluation has its id."""
    key = run_key(run.id, f"predictions-{uuid.uuid4().hex[:8]}.parquet")
    with store.artifacts.writing(key) as draft:
        write_predictions(draft, by_head)
    stored = read_predictions(store.artifacts.path(key), classes)
    evaluation = evaluate(stored, run.recipe["positive_class"], run.recipe["close_call"])

    row = EvaluationRow(
        id=f"{run.id}-{external_dataset}" if external_dataset else run.id,
        run_id=run.id,
        dataset_id=external_dataset or run.dataset_id,
        external=external_dataset is not None,
        protocol_note=protocol_note,
        predictions=key,
        details=evaluation.model_dump(mode="json"),
    )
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


def load_evaluation(store: Store, run: str) -> Evaluation | None:
    with store.session() as session:
        row = session.get(EvaluationRow, run)
    return Evaluation.model_validate(row.details) if row else None


def load_predictions(store: Store, run: RunRow) -> dict[str, Predictions]:
    """The run's test predictions, by head."""
    with store.session() as session:
        row = session.get(EvaluationRow, run.id)
    if row is None:
        raise FceError(f"Run {run.id} has no scores: its status is '{run.status}'.")
    return read_predictions(store.artifacts.path(row.predictions), row.details["classes"])
