"""Promoting a run by hand, past the gate."""

from fce_core.pipeline.naming import model_name, outcome_of
from fce_core.runtime.errors import FceError
from fce_core.storage import registry
from fce_core.storage.runs import find_run
from fce_core.storage.store import Store


def promote_by_hand(
    store: Store,
    reference: str,
    reason: str,
    alias: str = registry.CHAMPION,
    model: str | None = None,
) -> registry.VersionName:
    """A run that is no version yet becomes one of `model`, or else of its dataset's model."""
    with registry.locked(store):
        run = find_run(store, reference)
        if run.status != "finished":
            raise FceError(f"Only a finished run can be promoted, and {run.id} is {run.status}.")
        if version := registry.version_of(store, run.id):
            if model and model != version.name:
                raise FceError(f"Run {run.id} is already {version.name}@{version.version}.")
            model = version.name
        recipe, outcome = run.recipe, outcome_of(store, run)
        name = model_name(store, run.dataset_name, recipe, outcome, model or run.model)
        version = registry.register(store, name, run.id)
        registry.promote(store, name, version.version, reason, alias)
        return version
