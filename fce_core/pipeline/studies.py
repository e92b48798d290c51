"""Planning a study's cells against the store, and recording its result."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fce_core.data.tasks import TooFewImages
from fce_core.pipeline.start import plan_run, start_run
from fce_core.pipeline.summaries import summarise
from fce_core.recipes import Recipe, parse_settings
from fce_core.reporting.charts import to_svg
from fce_core.runtime.digests import fingerprint
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, runs
from fce_core.storage.datasets import Preparation
from fce_core.storage.store import Store
from fce_core.storage.studies import save_study_result
from fce_core.studies.plot import study_chart
from fce_core.studies.results import Outcome, StudyResult, gather
from fce_core.studies.study import Cell, Study, load_study
from fce_core.studies.tables import FORMATS

# Below this, one test image moves a score by ten points or more.
MIN_IMAGES_AT_A_MAGNIFICATION = 50


class CellState(BaseModel):
    labels: dict[str, str]
    seed: int
    status: Literal["to run", "finished", "skipped", "failed"]
    run: str | None = None  # finished, or to go on from
    reason: str | None = None


def choose_study(
    choice: str | Study, settings: list[str] | None, seeds: str | None, only: list[str] | None
) -> Study:
    """A study's name or file, with --set, --seeds and --only as they are typed."""
    if isinstance(choice, Study):
        if settings or seeds or only:
            raise FceError("Set, seeds and only apply to a study's name or file, not its fields.")
        return choice
    kept: dict[str, list[str]] = {}
    for axis, _, values in (text.partition("=") for text in only or []):
        kept.setdefault(axis.strip(), []).extend(value.strip() for value in values.split(","))
    return load_study(choice, parse_settings(settings or []), seeds and seeds.split(","), kept)


def cell_state(store: Store, preparation: Preparation, cell: Cell) -> CellState:
    """Whether the cell can run on this dataset, and how far an earlier attempt at it got."""
    state = CellState(labels=cell.labels, seed=cell.recipe.seed, status="to run")
    try:
        _require_enough_images(preparation, cell.recipe)
        plan = plan_run(store, preparation, cell.recipe)
    except FceError as error:
        return state.model_copy(update={"status": "skipped", "reason": str(error)})
    if run := runs.latest_like(store, plan.split_id, plan.recipe):
        state.run = run.id
        if run.status in ("finished", "failed"):
            state.status, state.reason = run.status, run.error  # type: ignore[assignment]
    return state


def run_of_cell(store: Store, preparation: Preparation, cell: Cell, study: str, owner: str) -> str:
    """The cell's run, which is started only if no study has started it."""
    plan = plan_run(store, preparation, cell.recipe)
    with store.lock(f"cell {fingerprint(plan.split_id, plan.recipe.identity())}"):
        if known := runs.latest_like(store, plan.split_id, plan.recipe):
            activity.queue(store, known.id, owner)
            return known.id
        return start_run(store, plan, owner, study=study)


def record_study(store: Store, study: Study, preparation: Preparation) -> StudyResult:
    rows, class_rows = gather(study, [_outcome(store, preparation, cell) for cell in study.cells()])
    result = StudyResult(
        study=study.name,
        description=study.description,
        dataset=preparation.dataset_id,
        dataset_name=preparation.name,
        images=preparation.audit.images,
        synthetic=preparation.synthetic,
        seeds=study.seeds,
        settings={key: str(value) for key, value in study.settings.items() if key != "protocol"},
        metrics=study.metrics,
        sizes=study.sizes,
        gap_to=study.gap_to,
        paper_source=study.paper.source if study.paper else None,
        rows=rows,
        class_rows=class_rows,
    )
    save_study_result(store, result)
    return result


def export_study(result: StudyResult, folder: Path) -> None:
    """Write the tables in every format, and the plot."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("table", result.rows), ("classes", result.class_rows)):
        for suffix, render in FORMATS.items() if rows else ():
            (folder / f"{name}.{suffix}").write_text(render(result, rows), encoding="utf-8")
    (folder / "plot.svg").write_text(to_svg(study_chart(result)), encoding="utf-8")


def _outcome(store: Store, preparation: Preparation, cell: Cell) -> Outcome:
    state = cell_state(store, preparation, cell)
    if state.status == "finished" and state.run:
        return Outcome(cell, "finished", summarise(store, state.run))
    if state.status == "skipped":
        return Outcome(cell, "skipped", reason=state.reason)
    return Outcome(cell, "failed", reason=state.reason or "it was stopped")


def _require_enough_images(preparation: Preparation, recipe: Recipe) -> None:
    if recipe.outcome.magnification:
        images = preparation.audit.magnifications.get(recipe.outcome.magnification, 0)
        if images < MIN_IMAGES_AT_A_MAGNIFICATION:
            raise TooFewImages(f"too few images at {recipe.outcome.magnification}× ({images})")
