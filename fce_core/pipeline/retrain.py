"""Working out what a retraining repeats: which source, which recipe, under which model's name."""

from pathlib import Path

from fce_core.data.sources import SourceOptions
from fce_core.data.splits import SplitPlan
from fce_core.errors import FceError
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.sources import is_remote
from fce_core.recipes import Recipe, load_recipe
from fce_core.storage import registry, runs
from fce_core.storage.datasets import get_preparation
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, RunRow


def run_to_repeat(store: Store, model: str | None) -> tuple[str, RunRow]:
    """The name and the newest run of this model, or of the one that was trained last."""
    models = [registry.find_model(store, model)] if model else registry.list_models(store)
    versions = [(v.created_at, m.name, v.run) for m in models for v in m.versions if v.run]
    if not versions:
        raise FceError(
            "There is no run to repeat yet. Start with `fce run DATA`, or the train form."
        )
    _, name, run = max(versions)
    return name, runs.find_run(store, run)


def recipe_again(run: RunRow, other: str | Recipe | None) -> Recipe:
    """The run's recipe, or another on its task and split, so that the gate can compare them."""
    if other is None:
        return Recipe(**run.recipe)
    other = load_recipe(other) if isinstance(other, str) else other
    kept = {key: run.recipe[key] for key in (*SplitPlan.model_fields, "positive_class")}
    return Recipe(**other.model_dump() | kept)


def prepare_again(store: Store, run: RunRow, data: str | None) -> PreparationRow:
    """Read the run's source as it is now, in the way that it was read then."""
    earlier = get_preparation(store, run.preparation_id)
    source = data or earlier.source
    if not (is_remote(source) or Path(source).expanduser().exists()):
        raise FceError(
            f"The source {source} is not on this machine. Give the data's present place, "
            "as a path that the workers can read or as an s3:// prefix."
        )
    return prepare(store, source, SourceOptions(**earlier.options), earlier.name)
