"""A study as a flow of child runs."""

from typing import Literal

from prefect import flow

from fce_core.errors import describe_error
from fce_core.pipeline.studies import cell_state, record_study
from fce_core.progress import console
from fce_core.storage.datasets import find_preparation
from fce_core.storage.store import open_store
from fce_core.studies.results import StudyResult
from fce_core.studies.study import Study, load_study
from flows.pipeline import read_source, resume, start_run

StudyName = Literal["leakage", "ablation", "attention", "losses", "lambda", "backbones", "hybrids"]


@flow(name="study")
def study(data: str, study: StudyName | Study = "leakage") -> StudyResult:
    """Run each cell of a study that is not yet finished, and gather the table.

    Args:
        data: A folder or an archive of images, or a prepared dataset's name.
        study: A shipped study, or every field of one.
    """
    store = open_store()
    study = load_study(study) if isinstance(study, str) else study
    preparation = find_preparation(store, read_source(data))
    cells, states = study.cells(), []
    for number, cell in enumerate(cells, start=1):
        state = cell_state(store, preparation, cell)
        title = f"[{number}/{len(cells)}] {cell.recipe.name}, seed {state.seed}"
        if state.status in ("to run", "failed"):
            console.print(title)
            state.run = state.run or start_run(preparation.dataset_id, cell.recipe, study.name)
            try:
                resume(state.run)
                state.status, state.reason = "finished", None
            except Exception as error:
                state.status, state.reason = "failed", describe_error(error)
        console.print(": ".join(filter(None, (title, state.status, state.reason))))
        states.append(state)
    return record_study(store, study, preparation, states)
