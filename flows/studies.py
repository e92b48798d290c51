"""A study as a flow of child runs."""

from contextlib import suppress
from typing import Annotated, Literal

from prefect import flow
from pydantic import Field

from fce_core.pipeline.studies import cell_state, choose_study, record_study, run_of_cell
from fce_core.runtime.progress import console
from fce_core.storage.datasets import get_preparation
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from fce_core.studies import tables
from fce_core.studies.results import StudyResult
from fce_core.studies.study import Study
from fce_core.text.phrases import counted
from flows import forms, tasks
from flows.dispatch import fans_out, run_on_workers
from flows.pipeline import resume
from flows.requests import as_request, current_request
from flows.showing import ProgressBar, note, show_link, show_text

StudyName = Literal[
    "leakage",
    "recipes",
    "parts",
    "ablation",
    "attention",
    "losses",
    "lambda",
    "backbones",
    "hybrids",
]


@flow(name="study")
@as_request()
def study(
    data: forms.Data = "latest",
    study: Annotated[StudyName, Field(title="Shipped")] | forms.File | Study = "leakage",
    set: forms.Settings = None,
    seeds: str | None = None,
    only: list[str] | None = None,
    labels: forms.Labels = None,
    patient_pattern: forms.PatientPattern = None,
    fold_files: forms.FoldFiles = None,
) -> StudyResult:
    """Run each cell of a study that is not yet finished, and gather the table.

    Args:
        study: A shipped study, a study file, or every field of one.
        seeds: Such as 0,1,2, in place of the study's.
        only: The values of an axis to keep, each as in loss=focal,cross_entropy.
    """
    request, store = current_request(), open_store()
    chosen = request.once("study", lambda: choose_study(study, set, seeds, only).model_dump())
    study = Study(**chosen)
    options = forms.source_options(labels, patient_pattern, fold_files)
    preparation = get_preparation(store, tasks.read_source(data, options))
    due = [
        cell
        for cell in study.cells()
        if cell_state(store, preparation, cell).status in ("to run", "failed")
    ]
    run_ids = (run_of_cell(store, preparation, cell, study.name, request.id) for cell in due)
    done = []
    note(f"Study {study.name} on {preparation.name}: {counted(len(due), 'run')} to go.")
    show_link("Its runs in the dashboard", "")
    bar = ProgressBar(f"Study {study.name}")

    def on_done(run_id: str) -> None:
        done.append(run := find_run(store, run_id))
        title = f"[{len(done)}/{len(due)}] {run.recipe.name}, seed {run.recipe.seed}"
        console.print(line := ": ".join(filter(None, (title, run.status, run.error))))
        note(line)
        bar.update(len(done) / len(due), f"{len(done)} of {len(due)} runs")

    if fans_out():
        run_on_workers(list(dict.fromkeys(run_ids)), on_done)
    else:
        for run_id in run_ids:
            with suppress(Exception):  # the run's record holds the cause, for the table
                resume(run_id)
            on_done(run_id)
    bar.update(1, f"Study {study.name}")

    result = record_study(store, study, preparation)
    show_text(
        f"Study {study.name}", *tables.caption(result), table=tables.table(result, result.rows)
    )
    return result
