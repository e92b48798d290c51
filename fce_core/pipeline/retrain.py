"""Retraining a model: its champion's recipe, on its champion's source as that is now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from fce_core.data.groups import unit_of
from fce_core.data.overlap import counterparts
from fce_core.data.splits import SplitPlan
from fce_core.data.tasks import classes_of, select
from fce_core.evaluation.gate import Gate
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.sources import is_source
from fce_core.pipeline.start import plan_run, start_run
from fce_core.recipes import Recipe
from fce_core.recipes.choosing import RecipeChoice, choose_recipe, is_shipped
from fce_core.recipes.files import validated
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, datasets, registry, runs
from fce_core.storage.datasets import Preparation
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.text.phrases import counted, listing

# Of the champion's patients or images. Losing more looks like a mishap, such as half a copy.
_MOST_LOST = 0.1


@dataclass(frozen=True)
class Champion:
    model: str
    version: int
    run: str


@dataclass(frozen=True)
class Retraining:
    """The run that answers a request to retrain, and whose work it is."""

    run: str
    kind: Literal["ours", "under way", "done", "cancelled"]


def find_champion(store: Store, model: str | None, at: datetime | None = None) -> Champion:
    """Of this model, or of the default one."""
    found = registry.find_model(store, model, at) if model else registry.default_model(store, at)
    return Champion(found.name, found.version(registry.CHAMPION).version, found.run())


def intention(
    store: Store, champion: Champion, data: str | None = None, recipe_name: str | None = None
) -> str:
    """What a retraining is about to do."""
    run = runs.find_run(store, champion.run)
    source = data or datasets.get_preparation(store, run.preparation_id).source
    name = recipe_name or run.recipe.name
    return (
        f"Retraining will run the recipe {name} on {source} as it is now, "
        f"and challenge the champion, {champion.model}@{champion.version} (run {run.id})."
    )


def recipe_again(run: Run, other: RecipeChoice | None, settings: dict[str, Any]) -> Recipe:
    """The run's recipe or another, with `settings` over it.

    Another keeps the run's task and split, except where the user has written them into it.
    """
    if not other:
        return choose_recipe(run.recipe, settings)
    recipe = choose_recipe(other, {})
    written = {} if is_shipped(other) else recipe.flat(exclude_unset=True)
    split = {*SplitPlan.model_fields, "positive_class"}
    kept = {k: v for k, v in run.recipe.flat().items() if k in split and written.get(k) is None}
    return choose_recipe(recipe, kept | settings)


def gate_again(run: Run, given: dict[str, Any]) -> Gate:
    """A gate that was loosened for one run is not loosened for the next."""
    inherited = run.gate.no_looser_than_default()
    return validated(Gate, inherited.model_dump() | given, "The gate")


def prepare_again(
    store: Store, run: Run, data: str | None, at: datetime | None = None
) -> Preparation:
    """Read the run's source as it was read then. The dataset's name moves once a run finishes."""
    earlier = datasets.get_preparation(store, run.preparation_id)
    source = data or earlier.source
    if is_source(source):
        options = earlier.options
        return prepare(store, source, options, earlier.name, on_trial=True)
    if data and datasets.is_prepared(store, data):
        return datasets.find_preparation(store, data, at)
    raise FceError(
        f"The source {source} is not on this machine. Give the data's present place, "
        "as a path that the workers can read or as an s3:// prefix."
    )


def start_retraining(
    store: Store,
    champion: Champion,
    preparation: Preparation,
    recipe: Recipe,
    gate: Gate,
    owner: str,
    *,
    accept_loss: bool = False,
    unattended: bool = False,
) -> Retraining:
    """Queue a run, unless the model has this very one. If that has stopped, it is taken up.

    An `unattended` request leaves a run alone that a person has cancelled.
    """
    earlier = runs.find_run(store, champion.run)
    _require_same_classes(store, champion, earlier, preparation, recipe)
    if not (accept_loss or runs.has_trained_on(store, champion.model, preparation.dataset_id)):
        _require_no_loss(store, earlier, preparation)
    plan = plan_run(store, preparation, recipe)
    with store.lock(f"the retraining of {champion.model}"):
        activity.notice_deaths(store)
        twin = runs.latest_like(store, plan.split_id, plan.recipe, champion.model)
        if twin is None:
            return Retraining(start_run(store, plan, owner, champion.model, gate), "ours")
        if twin.status == "finished":
            return Retraining(twin.id, "done")
        if twin.owner != owner:
            if twin.status in activity.ACTIVE:
                return Retraining(twin.id, "under way")
            if unattended and twin.status == "cancelled":
                return Retraining(twin.id, "cancelled")
        runs.update_run(store, twin.id, gate=gate)
        activity.queue(store, twin.id, owner)
        return Retraining(twin.id, "ours")


def _require_same_classes(
    store: Store, champion: Champion, run: Run, preparation: Preparation, recipe: Recipe
) -> None:
    before = load_split(store, run.split_id).classes
    dataset = datasets.load_dataset(store, preparation.dataset_id)
    if (
        now := classes_of(select(dataset, recipe.outcome.task, recipe.outcome.magnification))
    ) != before:
        raise FceError(
            f"The model '{champion.model}' predicts {listing(before)}, and this retraining would "
            f"predict {listing(now)}. A model is one outcome: check the source and the task, or "
            "train a model of its own with `fce run` or the train form."
        )


def _require_no_loss(store: Store, run: Run, preparation: Preparation) -> None:
    before = datasets.load_dataset(store, run.dataset_id)
    now = datasets.load_dataset(store, preparation.dataset_id)
    groups = counterparts(before, now)
    losses = [
        (sum(not found for found in groups.values()), len(groups), unit_of(before)),
        (len(before) - len(now), len(before), "image"),
    ]
    for lost, had, unit in losses:
        if lost > _MOST_LOST * had:
            raise FceError(
                f"{preparation.source} has lost {lost:,} of the champion's {counted(had, unit)}, "
                "so nothing was trained. Check the source. If that is meant, retrain with "
                "--accept-loss, or tick accept_loss in the form."
            )
