"""Fitting a run's heads again. What is scored never changes, so that makes a new run."""

from fce_core.pipeline.start import Plan, start_run
from fce_core.recipes.choosing import choose_recipe
from fce_core.storage import activity, registry, runs
from fce_core.storage.datasets import get_preparation
from fce_core.storage.evaluations import load_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store


def run_for_new_heads(store: Store, run_id: str, grid_search: bool | None, owner: str) -> str:
    """The run itself if it has no heads yet, and otherwise a new one with its encoders."""
    run = runs.find_run(store, run_id)
    runs.require_trained(store, run)
    recipe = run.recipe
    if grid_search is not None:
        recipe = choose_recipe(recipe, {"grid_search": grid_search})
    plan = Plan(get_preparation(store, run.preparation_id), recipe, load_split(store, run.split_id))

    is_retry = run.owner == owner
    if is_retry or not (run.has_bundle or load_evaluation(store, run.id)):
        with activity.locked(store, run.id, wait=False):
            runs.update_run(store, run.id, recipe=recipe)
            activity.queue(store, run.id, owner)
        return run.id
    version = registry.version_of(store, run.id)
    return start_run(
        store,
        plan,
        owner,
        model=version.name if version else run.model,
        gate=run.gate.no_looser_than_default(),
        study=None if version else run.study,
        networks_from=run.id,
    )
