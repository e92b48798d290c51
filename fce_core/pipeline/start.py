"""Settling a recipe against a dataset, splitting it, and recording the run."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from fce_core.data.groups import unit_of
from fce_core.data.samples import Sample, folded
from fce_core.data.splits import Split, SplitPlan, default_protocol
from fce_core.data.tasks import classes_of, has_subtypes, select
from fce_core.errors import FceError
from fce_core.evaluation.gate import Gate
from fce_core.fingerprint import fingerprint
from fce_core.phrases import counted, suggest
from fce_core.recipes import Recipe
from fce_core.starting import import_training
from fce_core.storage.datasets import load_dataset
from fce_core.storage.splits import recorded_split, split_id
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, RunRow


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
        return run_fingerprint(self.split_id, self.recipe)


def run_fingerprint(split: str, recipe: Recipe) -> str:
    return fingerprint(split, recipe.model_dump(exclude={"name", "device"}))


def check_models(recipes: Iterable[Recipe]) -> None:
    """Refuse a mistyped model. Only a name that the default recipe lacks waits for timm."""
    usual = {None, Recipe().model, Recipe().companion}
    for name in {own for recipe in recipes for own in (recipe.model, recipe.companion)} - usual:
        import_training()
        from fce_core.models.factory import describe

        describe(str(name), 0)


def plan_run(store: Store, preparation: PreparationRow, recipe: Recipe) -> Plan:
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
    model: str | None = None,
    gate: Gate | None = None,
    study: str | None = None,
    attempt: str | None = None,
) -> str:
    """Record the run as queued. Unless it is a study's, it is to be registered under `model`.

    With the same plan and `attempt` as before, it is the same run, which then goes on.
    """
    run = RunRow(
        id="r" + fingerprint(attempt or secrets.token_hex(), plan.fingerprint, model)[:8],
        status="queued",
        recipe=plan.recipe.model_dump(),
        fingerprint=plan.fingerprint,
        study=study,
        model=None if study else model or _model_name(plan),
        gate=gate.model_dump() if gate else {},
        preparation_id=plan.preparation.id,
        dataset_id=plan.preparation.dataset_id,
        dataset_name=plan.preparation.name,
        synthetic=plan.preparation.synthetic,
        split_id=plan.split_id,
        protocol_note=_protocol_note(plan.split),
    )
    with store.session() as session:
        earlier = session.get(RunRow, run.id)
        if not (earlier and earlier.fingerprint == run.fingerprint):
            session.add(run)
    return run.id


def _model_name(plan: Plan) -> str:
    """Runs share a name, and so a champion, when they answer the same question."""
    recipe = plan.recipe
    narrowed = "-subtype" * (recipe.task == "subtype")
    return (
        plan.preparation.name + narrowed + f"-{recipe.magnification}x" * bool(recipe.magnification)
    )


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
