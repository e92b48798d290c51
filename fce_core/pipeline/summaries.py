"""Reading runs back from the store. Nothing here imports torch."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from fce_core.data.samples import SIDES
from fce_core.evaluation.comparison import Pairing, pair, recipe_differences
from fce_core.evaluation.predictions import SERVED
from fce_core.recipes import Recipe
from fce_core.storage import activity, registry, runs
from fce_core.storage.evaluations import load_evaluation, load_predictions
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.summary import RunSummary, SideCount


class Comparison(BaseModel):
    runs: list[RunSummary]
    recipe_differences: dict[str, list[Any]]
    pairs: list[Pairing]  # each later run against the first


def summarise(store: Store, reference: str) -> RunSummary:
    activity.notice_deaths(store)
    run = runs.find_run(store, reference)
    split, evaluation = load_split(store, run.split_id), load_evaluation(store, run.id)
    sides = {side: [split.samples[row].group for row in split.rows(1, side)] for side in SIDES}
    report = runs.run_key(run.id, runs.REPORT)
    copied = "status cut_short error created_at seconds dataset_name synthetic protocol_note head"
    copied += " head_reason threshold threshold_reason parameters multiply_adds environment"
    return RunSummary(
        run=run.id,
        dataset=run.dataset_id,
        images=len(split.samples),
        protocol=split.plan.protocol,
        cross_validated=split.plan.folds > 1,
        split={s: SideCount(images=len(g), patients=len(set(g))) for s, g in sides.items()},
        split_notes=split.notes,
        metrics=evaluation.overall.metrics if evaluation else {},
        intervals=evaluation.overall.intervals if evaluation else {},
        history=runs.load_epochs(store, run.id),
        **_registration(store, run.id),
        bundle=store.artifacts.address(runs.bundle_key(run.id, "")) if run.head else None,
        report=store.artifacts.address(report) if store.artifacts.exists(report) else None,
        recipe=Recipe(**run.recipe),
        evaluation=evaluation,
        **{name: getattr(run, name) for name in copied.split()},
    )


def compare(store: Store, references: Sequence[str]) -> Comparison:
    rows = [runs.find_run(store, reference) for reference in references]
    served = [load_predictions(store, run)[SERVED] for run in rows]
    first = rows[0]
    pairs = [
        pair(
            (first.id, other.id),
            (served[0], predictions),
            (first.recipe["protocol"], other.recipe["protocol"]),
            first.recipe["positive_class"],
        )
        for other, predictions in zip(rows[1:], served[1:], strict=True)
    ]
    settings = [{"dataset": run.dataset_id, **run.recipe} for run in rows]
    return Comparison(
        runs=[summarise(store, run.id) for run in rows],
        recipe_differences=recipe_differences(settings),
        pairs=pairs,
    )


def _registration(store: Store, run: str) -> dict[str, Any]:
    if (row := registry.version_of(store, run)) is None:
        return {"model": None, "registry": None}
    model = registry.find_model(store, row.name)
    last = [event for event in model.history if event.version == row.version][-1]
    if model.aliases.get(registry.CHAMPION) == row.version:
        standing = f"the champion ({last.reason})"
    else:
        standing = "not the champion" + f" ({last.reason})" * (last.action == "refused")
    return {"model": f"{row.name}@{row.version}", "registry": standing}
