"""Retraining a model on its source as that is now."""

from prefect import flow

from fce_core.evaluation.gate import Gate
from fce_core.pipeline.retrain import prepare_again, recipe_again, run_to_repeat
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from flows import tasks
from flows.pipeline import carry_out
from flows.showing import show_text


@flow(name="retrain")
def retrain(
    model: str | None = None,
    data: str | None = None,
    recipe: tasks.RecipeChoice | None = None,
    gate: Gate | None = None,
    only_if_changed: bool = False,
) -> str | None:
    """Read the latest run's source again, train its recipe, and challenge the champion.

    Args:
        model: The model to retrain. By default, that of the latest run.
        data: A folder, an archive or an s3:// prefix, in place of that run's source.
        recipe: A recipe in place of that run's. The task and the split stay that run's.
        gate: What it takes to become champion. By default, as for that run.
        only_if_changed: Do nothing if the data is the version that the run was trained on.
    """
    model, earlier = run_to_repeat(open_store(), model)
    dataset = read_source_again(earlier.id, data)
    if only_if_changed and dataset == earlier.dataset_id:
        show_text("Nothing to do", f"The data is still version {dataset}, as in run {earlier.id}.")
        return None
    gate = gate or Gate(**earlier.gate)
    run_id = tasks.start_run(dataset, recipe_again(earlier, recipe), model, gate)
    carry_out(run_id)
    return run_id


@tasks.step
def read_source_again(run: str, data: str | None) -> str:
    store = open_store()
    return prepare_again(store, find_run(store, run), data).dataset_id
