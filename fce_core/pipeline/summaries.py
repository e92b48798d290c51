"""Reading runs back from the store. Nothing here imports torch."""

from typing import Any

from fce_core.data.samples import SUBSETS
from fce_core.recipes import Recipe
from fce_core.reporting.summary import RunSummary, SubsetCount
from fce_core.storage import activity, registry, runs
from fce_core.storage.evaluations import load_evaluation, load_external_evaluations
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.text.phrases import how_to_decide


def summarise(store: Store, reference: str) -> RunSummary:
    activity.notice_deaths(store)
    run = runs.find_run(store, reference)
    split, evaluation = load_split(store, run.split_id), load_evaluation(store, run.id)
    sides = {side: [split.samples[row].group for row in split.rows(1, side)] for side in SUBSETS}
    report = runs.run_key(run.id, runs.REPORT)
    copied = "status cut_short error created_at seconds dataset_name synthetic protocol_note head"
    copied += " head_reason threshold threshold_reason parameters multiply_adds environment"
    return RunSummary(
        run=run.id,
        dataset=run.dataset_id,
        images=len(split.samples),
        protocol=split.plan.protocol,
        cross_validated=split.plan.folds > 1,
        split={s: SubsetCount(images=len(g), patients=len(set(g))) for s, g in sides.items()},
        split_notes=split.notes,
        metrics=evaluation.overall.metrics if evaluation else {},
        intervals=evaluation.overall.intervals if evaluation else {},
        history=runs.load_epochs(store, run.id),
        **_registration(store, run.id),
        bundle=store.artifacts.address(runs.bundle_key(run.id, "")) if run.head else None,
        report=store.artifacts.address(report) if store.artifacts.exists(report) else None,
        recipe=Recipe(**run.recipe),
        evaluation=evaluation,
        external_evaluations=load_external_evaluations(store, run.id),
        **{name: getattr(run, name) for name in copied.split()},
    )


def _registration(store: Store, run: str) -> dict[str, Any]:
    if (row := registry.version_of(store, run)) is None:
        return {"model": None, "registry": None, "decision": None}
    model, version = registry.find_model(store, row.name), f"{row.name}@{row.version}"
    decision = model.decision(row.version)
    if decision is None:
        return {"model": version, "registry": "not the champion", "decision": None}
    if model.aliases.get(registry.CHAMPION) == row.version:
        standing = f"the champion ({decision.reason})"
    elif decision.action == "waiting":
        standing = f"waiting for your decision ({decision.reason}). {how_to_decide(version)}"
    elif decision.action == "refused":
        standing = f"not the champion ({decision.reason})"
    else:
        standing = "no longer the champion"
    return {"model": version, "registry": standing, "decision": decision.action}
