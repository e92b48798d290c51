"""A study as a flow of child runs."""

from contextlib import suppress
from typing import Literal

from prefect import flow

from fce_core.pipeline.studies import cell_state, record_study, run_of_cell
from fce_core.progress import console
from fce_core.storage.datasets import find_preparation
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from fce_core.studies import tables
from fce_core.studies.results import StudyResult
from fce_core.studies.study import Study, load_study
from flows import tasks
from flows.pipeline import resume
from flows.showing import progress_bar, show_text
from flows.workers import fans_out, run_on_workers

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
def study(data: str = "latest", study: StudyName | Study = "leakage") -> StudyResult:
    """Run each cell of a study that is not yet finished, and gather the table.

    Args:
        data: A prepared dataset's name or id, or 'latest', or a folder, archive or s3:// prefix.
        study: A shipped study, or every field of one.
    """
    store = open_store()
    study = load_study(study) if isinstance(study, str) else study
    preparation = find_preparation(store, tasks.read_source(data))
    due = [
        cell
        for cell in study.cells()
        if cell_state(store, preparation, cell).status in ("to run", "failed")
    ]
    run_ids = (run_of_cell(store, preparation, cell, study.name) for cell in due)
    done = []

    with progress_bar(f"Study {study.name}") as update:

        def on_done(run_id: str) -> None:
            done.append(run := find_run(store, run_id))
            title = f"[{len(done)}/{len(due)}] {run.recipe['name']}, seed {run.recipe['seed']}"
            console.print(": ".join(filter(None, (title, run.status, run.error))))
            update(len(done) / len(due))

        if fans_out():
            run_on_workers(list(dict.fromkeys(run_ids)), on_done)
        else:
            for run_id in run_ids:
                with suppress(Exception):  # the run's record holds the cause, for the table
                    resume(run_id)
                on_done(run_id)

    result = record_study(store, study, preparation)
    show_text(
        f"Study {study.name}", *tables.caption(result), table=tables.table(result, result.rows)
    )
    return result
