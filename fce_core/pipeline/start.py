"""Settling a recipe against a dataset, splitting it, and recording the run."""

from collections.abc import Iterable
from dataclasses import dataclass

from fce_core.data.groups import unit_of
from fce_core.data.outcomes import Outcome
from fce_core.data.samples import Sample, folded
from fce_core.data.splits import Split, SplitPlan, default_protocol
from fce_core.data.tasks import classes_of, has_subtypes, select
from fce_core.evaluation.gate import Gate
from fce_core.pipeline.naming import model_name
from fce_core.recipes import Recipe
from fce_core.recipes.limits import check_recipe
from fce_core.runtime.digests import fingerprint
from fce_core.runtime.errors import FceError
from fce_core.runtime.startup import import_training
from fce_core.storage import activity
from fce_core.storage.datasets import load_dataset
from fce_core.storage.splits import recorded_split, split_id
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, RunRow
from fce_core.text.phrases import counted, suggest


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start: its recipe has nothing left for the data to decide."""

    preparation: PreparationRow
    recipe: Recipe
    split: Split

    @property
    def split_id(self) -> str:
        return split_id(self.preparation.dataset_id, self.split.plan)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.split_id, self.recipe.model_dump(exclude={"name", "device"}))


def check_models(recipes: Iterable[Recipe]) -> None:
    """Refuse a mistyped model. Only a name that the default recipe lacks waits for timm."""
    usual = {None, Recipe().model, Recipe().companion}
    for name in {own for recipe in recipes for own in (recipe.model, recipe.companion)} - usual:
        import_training()
        from fce_core.encoders.factory import describe

        describe(str(name), 0)


def plan_run(store: Store, preparation: PreparationRow, recipe: Recipe) -> Plan:
    check_recipe(recipe)
    samples = load_dataset(store, preparation.dataset_id)
    settled = {
        "task": recipe.task or ("binary" if has_subtypes(samples) else None),
        "protocol": recipe.protocol or default_protocol(samples, recipe.test_site),
        "positive_class": _positive_class(recipe, select(samples, recipe.task)),
    }
    recipe = recipe.model_copy(update=settled)
    has_threshold = recipe.positive_class and len(classes_of(select(samples, recipe.task))) == 2
    if (recipe.target_sensitivity or recipe.threshold != 0.5) and not has_threshold:
        raise FceError("A threshold needs two classes, with one named by --positive-class.")
    fields = recipe.model_dump(include=set(SplitPlan.model_fields))
    # 'binary' and no task both mean the dataset's own labels, so they share one split.
    plan = SplitPlan(**fields | {"task": "subtype" if recipe.task == "subtype" else None})
    return Plan(preparation, recipe, recorded_split(store, preparation, plan))


def start_run(
    store: Store,
    plan: Plan,
    owner: str,
    model: str | None = None,
    gate: Gate | None = None,
    study: str | None = None,
    networks_from: str | None = None,
) -> str:
    """Record the run as queued by the request `owner`, which must be being served.

    Unless it is a study's, it is to be registered under `model`, or else under a name of the
    dataset's. With the same plan and `owner` as before, it is the same run, which then goes on.
    """
    run_id = "r" + fingerprint(owner, plan.fingerprint, model)[:8]
    with store.lock("the models' names"):
        with store.session() as session:
            earlier = session.get(RunRow, run_id)
        if earlier and earlier.fingerprint == plan.fingerprint:
            activity.queue(store, run_id, owner)
            return run_id
        run = RunRow(
            id=run_id,
            status="queued",
            owner=owner,
            recipe=plan.recipe.model_dump(),
            fingerprint=plan.fingerprint,
            study=study,
            model=None if study else name_for(store, plan, model),
            gate=gate.model_dump() if gate else {},
            networks_from=networks_from,
            preparation_id=plan.preparation.id,
            dataset_id=plan.preparation.dataset_id,
            dataset_name=plan.preparation.name,
            synthetic=plan.preparation.synthetic,
            split_id=plan.split_id,
            protocol_note=_protocol_note(plan.split),
        )
        with store.session() as session:
            session.add(run)
    return run_id


def name_for(store: Store, plan: Plan, asked: str | None) -> str:
    """The model that this run would be a version of."""
    outcome = Outcome.of(plan.split.samples, plan.preparation.options.get("labels"))
    return model_name(store, plan.preparation.name, plan.recipe, outcome, asked)


def _positive_class(recipe: Recipe, samples: list[Sample]) -> str | None:
    classes = classes_of(samples)
    if recipe.positive_class is None:
        return "malignant" if len(classes) == 2 and "malignant" in classes else None
    for name in classes:
        if folded(name) == folded(recipe.positive_class):
            return name
    wanted = recipe.positive_class
    raise FceError(f"There is no class '{wanted}' to be the positive. {suggest(wanted, classes)}")


def _protocol_note(split: Split) -> str:
    """What a score on this split means. It is shown wherever the score is."""
    plan, unit = split.plan, unit_of(split.samples)
    crossing = {group for fold in range(plan.folds) for group in split.crossing(fold + 1)}
    both_sides = f"{counted(len(crossing), unit)} in both training and test"
    if plan.test_site:
        note = f"held-out site {plan.test_site}"
    elif plan.protocol == "patient":
        note = f"new {unit}s"
    elif unit == "image":
        note = f"{plan.protocol} split"
    else:
        note = f"{plan.protocol} split, {both_sides if crossing else f'new {unit}s'}"
    if unit != "patient":
        note += "; no patient ids, so a patient may be in both training and test"
    return f"cross-validated ({plan.folds} folds), {note}" if plan.folds > 1 else note
