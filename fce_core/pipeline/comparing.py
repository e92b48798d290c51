"""Setting stored runs against each other, under their data's current labels."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, InstanceOf

from fce_core.data.outcomes import Outcome
from fce_core.data.tasks import select
from fce_core.evaluation.comparison import Pairing, not_comparable, pair, recipe_differences
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.evaluation.scores import evaluate
from fce_core.pipeline.naming import outcome_of
from fce_core.pipeline.summaries import summarise
from fce_core.recipes.choosing import base_name
from fce_core.reporting.summary import RunSummary
from fce_core.runtime.errors import FceError
from fce_core.storage import datasets, runs
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.runs import Run
from fce_core.storage.store import Store
from fce_core.text.phrases import counted


class Comparison(BaseModel):
    runs: list[RunSummary]
    recipe_differences: dict[str, list[Any]]
    pairs: list[Pairing]  # each later run against the first
    relabelled: dict[str, int]  # by run, the test images whose label has changed since
    served: dict[str, InstanceOf[PredictionTable]] = Field(exclude=True)  # as they were scored here

    def label_note(self) -> str | None:
        changes = [
            f"{counted(n, 'test image')} of {run}" for run, n in self.relabelled.items() if n
        ]
        if not changes:
            return None
        return f"Labels have changed for {' and '.join(changes)}. All scores use the current ones."


def compare(store: Store, references: Sequence[str]) -> Comparison:
    rows = [runs.find_run(store, reference) for reference in references]
    outcomes = {run.id: outcome_of(store, run) for run in rows}

    def difference(run: Run, other: Run) -> str | None:
        """Why two runs predict different things. Versions of one model do not."""
        mine, theirs = outcomes[run.id], outcomes[other.id]
        if run.model and run.model == other.model and mine.classes == theirs.classes:
            return None
        return mine.difference_from(theirs)

    summaries, served, relabelled = [], {}, {}
    for run in rows:
        alike = [other for other in rows if not difference(run, other)]
        labels = _current_labels(store, alike, outcomes)
        stored = load_predictions(store, run)
        by_head = {head: table.relabelled(labels) for head, table in stored.items()}
        served[run.id] = by_head[SERVED]
        relabelled[run.id] = int((by_head[SERVED].targets != stored[SERVED].targets).sum())
        summary = summarise(store, run.id)
        summaries.append(_rescored(summary, by_head) if relabelled[run.id] else summary)

    first, pairs = rows[0], []
    for other in rows[1:]:
        names = first.id, other.id
        if cause := difference(other, first):
            pairs.append(not_comparable(names, f"predict different outcomes ({cause})"))
        else:
            protocols = summaries[0].protocol, summaries[rows.index(other)].protocol
            both = served[first.id], served[other.id]
            pairs.append(pair(names, both, protocols, first.recipe.outcome.positive_class))
    # The edits that a name lists are shown as fields. One that a run never read is None for it.
    settings = [
        {"dataset": run.dataset_id, **run.recipe.in_effect(), "name": base_name(run.recipe.name)}
        for run in rows
    ]
    return Comparison(
        runs=summaries,
        recipe_differences=recipe_differences(settings),
        pairs=pairs,
        relabelled=relabelled,
        served=served,
    )


def _current_labels(
    store: Store, rows: Sequence[Run], outcomes: dict[str, Outcome]
) -> dict[str, str]:
    """By pixels, from the latest reading: these runs' own, or a later one of the same outcome."""
    labels: dict[str, str] = {}
    rows = sorted(rows, key=lambda run: run.preparation_id)
    for run in rows:
        labels |= outcomes[run.id].labels
    newest = rows[-1]
    try:
        latest = datasets.find_preparation(store, newest.dataset_name)
        if latest.id <= newest.preparation_id or latest.dataset_id == newest.dataset_id:
            return labels
        dataset = datasets.load_dataset(store, latest.dataset_id)
        samples = select(dataset, newest.recipe.outcome.task, newest.recipe.outcome.magnification)
    except FceError:  # the name now leads nowhere, or to data that does not have this task
        return labels
    outcome = Outcome.of(samples, latest.options.labels)
    return labels if outcome.difference_from(outcomes[newest.id]) else labels | outcome.labels


def _rescored(run: RunSummary, by_head: dict[str, PredictionTable]) -> RunSummary:
    evaluation = evaluate(
        by_head, run.recipe.outcome.positive_class, run.recipe.decision.close_call
    )
    scores = {"metrics": evaluation.overall.metrics, "intervals": evaluation.overall.intervals}
    return run.model_copy(update={"evaluation": evaluation, **scores})
