"""Reading runs back from the store. Nothing here imports torch."""

from typing import Any

from fce_core.data.groups import unit_of
from fce_core.data.samples import SUBSETS
from fce_core.data.splits import Split
from fce_core.reporting.summary import EmbeddingCounts, RunSummary, SubsetCount
from fce_core.storage import activity, registry, runs
from fce_core.storage.evaluations import load_evaluation, load_external_evaluations
from fce_core.storage.keys import REPORT, bundle_key, run_key
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.text.phrases import how_to_decide


def summarise(store: Store, reference: str) -> RunSummary:
    activity.notice_deaths(store)
    run = runs.find_run(store, reference)
    split, evaluation = load_split(store, run.split_id), load_evaluation(store, run.id)
    subsets = {}
    for subset in SUBSETS:
        groups = [split.samples[row].group for row in split.rows(1, subset)]
        subsets[subset] = SubsetCount(images=len(groups), patients=len(set(groups)))
    report, images = run_key(run.id, REPORT), len(split.samples)
    return RunSummary(
        run=run.id,
        status=run.status,
        cut_short=run.cut_short,
        error=run.error,
        created_at=run.created_at,
        seconds=run.seconds,
        dataset=run.dataset_id,
        dataset_name=run.dataset_name,
        synthetic=run.synthetic,
        images=images,
        embeddings=_embedding_counts(run.embedded, images),
        protocol=split.plan.protocol,
        protocol_note=run.protocol_note,
        patients_apart=_keeps_patients_apart(split),
        cross_validated=split.plan.folds > 1,
        split=subsets,
        split_notes=split.notes,
        metrics=evaluation.overall.metrics if evaluation else {},
        intervals=evaluation.overall.intervals if evaluation else {},
        history=runs.load_epochs(store, run.id),
        **_registration(store, run.id),
        bundle=store.artifacts.address(bundle_key(run.id, "")) if run.has_bundle else None,
        report=store.artifacts.address(report) if store.artifacts.exists(report) else None,
        recipe=run.recipe,
        evaluation=evaluation,
        external_evaluations=load_external_evaluations(store, run.id),
        head=run.head,
        head_reason=run.head_reason,
        threshold=run.threshold,
        threshold_reason=run.threshold_reason,
        parameters=run.parameters,
        multiply_adds=run.multiply_adds,
        environment=run.environment,
    )


def _embedding_counts(embedded: int | None, images: int) -> EmbeddingCounts | None:
    if embedded is None:
        return None
    computed = min(embedded, images)  # folds on several workers each count the same images
    return EmbeddingCounts(computed=computed, reused=images - computed)


def _keeps_patients_apart(split: Split) -> bool:
    is_crossed = any(split.crossing(fold) for fold in range(1, split.plan.folds + 1))
    return unit_of(split.samples) == "patient" and not is_crossed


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
