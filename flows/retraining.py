"""Retraining a model on its source as that is now."""

from dataclasses import asdict
from typing import Any

from prefect import flow

from fce_core.evaluation.gate import Gate
from fce_core.pipeline import retrain as steps
from fce_core.recipes import Recipe
from fce_core.recipes.choosing import settings_from
from fce_core.runtime.progress import console
from fce_core.storage import activity
from fce_core.storage.datasets import get_preparation
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from flows import forms, tasks
from flows.pipeline import carry_out
from flows.requests import as_request, current_request
from flows.showing import note, show_link, show_scores, show_text


@flow(name="retrain")
@as_request()
def retrain(
    model: str | None = None,
    data: str | None = None,
    recipe: forms.RecipeChoice | None = None,
    set: forms.Settings = None,
    min_patients: int | None = None,
    sensitivity_margin: float | None = None,
    confidence: float | None = None,
    accept_loss: bool = False,
    only_if_changed: bool = False,
) -> str:
    """Read the champion's source again, train its recipe, and challenge it. Returns the run's id.

    Args:
        model: The model to retrain. If unset, the default model.
        data: A folder, an archive, an s3:// prefix or a dataset, in place of the champion's source.
        recipe: A recipe in place of the champion's. A shipped one keeps its task and split.
        min_patients: Fewest patients for the gate to decide on. By default, 10.
        sensitivity_margin: How far sensitivity may fall. By default, 0.02.
        confidence: How sure the gate must be of a gain. By default, 0.9.
        accept_loss: Go on though the source has lost over a tenth of its patients or images.
        only_if_changed: Do not take up a cancelled run on this data. A watch sets this.
    """
    request, store = current_request(), open_store()
    champion = steps.Champion(**find_champion(model))
    earlier = find_run(store, champion.run)
    limits = settings_from(
        None,
        min_patients=min_patients,
        sensitivity_margin=sensitivity_margin,
        confidence=confidence,
    )
    gate = steps.gate_again(earlier, limits)
    fields = request.once(
        "recipe", lambda: steps.recipe_again(earlier, recipe, settings_from(set)).flat()
    )
    _say(steps.intention(store, champion, data, fields["name"]))

    preparation = read_source_again(champion.run, data)
    found = start(champion, preparation, Recipe(**fields), gate, accept_loss, only_if_changed)
    if found.kind == "ours":
        carry_out(found.run)
        return found.run
    if found.kind == "done" and limits and found.run != champion.run:
        _say(f"Run {found.run} has trained this recipe on this data, so the gate judges it again.")
        judge_again(found.run, gate)
    else:
        _say(reason := _why_not(found))
        show_text("Nothing to train", reason)
    show_link(f"Run {found.run} in the dashboard", "run", run=found.run)
    if found.kind == "done":
        show_scores(found.run)
    return found.run


@tasks.step
def find_champion(model: str | None) -> dict[str, Any]:
    request = current_request()
    return request.once(
        "champion", lambda: asdict(steps.find_champion(open_store(), model, request.asked_at))
    )


@tasks.step
def read_source_again(run: str, data: str | None) -> int:
    store, at = open_store(), current_request().asked_at
    return tasks.read_once(lambda: steps.prepare_again(store, find_run(store, run), data, at))


@tasks.step
def start(
    champion: steps.Champion,
    preparation: int,
    recipe: Recipe,
    gate: Gate,
    accept_loss: bool,
    unattended: bool,
) -> steps.Retraining:
    store = open_store()
    return steps.start_retraining(
        store,
        champion,
        get_preparation(store, preparation),
        recipe,
        gate,
        current_request().id,
        accept_loss=accept_loss,
        unattended=unattended,
    )


@tasks.step
def judge_again(run: str, gate: Gate) -> None:
    from fce_core.pipeline.register import judge_again

    judge_again(open_store(), run, gate)


def _why_not(found: steps.Retraining) -> str:
    if found.kind == "under way":
        return f"Nothing to train: run {found.run} is already training this recipe on this data."
    if found.kind == "cancelled":
        advice = activity.how_to_go_on(found.run)
        return f"Nothing to train: run {found.run} on this data was cancelled. {advice}"
    return f"Nothing to train: the data and the recipe are unchanged since run {found.run}."


def _say(text: str) -> None:
    console.print(text)
    note(text)
