"""Resolving a recipe against a dataset, splitting it, and recording the run."""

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
from fce_core.storage import activity, runs
from fce_core.storage.datasets import Preparation, load_dataset
from fce_core.storage.runs import Run
from fce_core.storage.splits import recorded_split, split_id
from fce_core.storage.store import Store
from fce_core.text.phrases import counted, suggest


@dataclass(frozen=True)
class Plan:
    """A run that is ready to start: its recipe has nothing left for the data to decide."""

    preparation: Preparation
    recipe: Recipe
    split: Split

    @property
    def split_id(self) -> str:
        return split_id(self.preparation.dataset_id, self.split.plan)


def check_models(recipes: Iterable[Recipe]) -> None:
    """Refuse a mistyped model. Only one that is not the default recipe's waits for timm."""
    default = Recipe().encoder
    for settings in {r.encoder.model_dump_json(): r.encoder for r in recipes}.values():
        if settings.model != default.model or settings.companion not in (None, default.companion):
            from fce_core.training.inputs import architecture_of

            architecture_of(settings, classes=0)


def plan_run(store: Store, preparation: Preparation, recipe: Recipe) -> Plan:
    check_recipe(recipe)
    samples = load_dataset(store, preparation.dataset_id)
    resolved = {
        "task": recipe.outcome.task or ("binary" if has_subtypes(samples) else None),
        "protocol": recipe.split.protocol or default_protocol(samples, recipe.split.test_site),
        "positive_class": _positive_class(recipe, select(samples, recipe.outcome.task)),
    }
    recipe = Recipe(**recipe.flat() | resolved)
    has_threshold = (
        recipe.outcome.positive_class and len(classes_of(select(samples, recipe.outcome.task))) == 2
    )
    if (
        recipe.decision.target_sensitivity or recipe.decision.threshold != 0.5
    ) and not has_threshold:
        raise FceError("A threshold needs two classes, with one named by --positive-class.")
    fields = {
        name: value for name, value in recipe.flat().items() if name in SplitPlan.model_fields
    }
    # 'binary' and no task both mean the dataset's own labels, so they share one split.
    plan = SplitPlan(**fields | {"task": "subtype" if recipe.outcome.task == "subtype" else None})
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
    run_id = "r" + fingerprint(owner, plan.split_id, plan.recipe.identity(), model)[:8]
    with store.lock("the models' names"):
        if (earlier := runs.get_run(store, run_id)) and earlier.split_id == plan.split_id:
            activity.queue(store, run_id, owner)
            return run_id
        run = Run(
            id=run_id,
            status="queued",
            owner=owner,
            recipe=plan.recipe,
            study=study,
            model=None if study else name_for(store, plan, model),
            gate=gate or Gate(),
            networks_from=networks_from,
            preparation_id=plan.preparation.id,
            dataset_id=plan.preparation.dataset_id,
            dataset_name=plan.preparation.name,
            synthetic=plan.preparation.synthetic,
            split_id=plan.split_id,
            protocol_note=_protocol_note(plan.split),
        )
        runs.add_run(store, run)
    return run_id


def name_for(store: Store, plan: Plan, asked: str | None) -> str:
    """The model that this run would be a version of."""
    outcome = Outcome.of(plan.split.samples, plan.preparation.options.labels)
    return model_name(store, plan.preparation.name, plan.recipe, outcome, asked)


def _positive_class(recipe: Recipe, samples: list[Sample]) -> str | None:
    classes = classes_of(samples)
    if recipe.outcome.positive_class is None:
        return "malignant" if len(classes) == 2 and "malignant" in classes else None
    for name in classes:
        if folded(name) == folded(recipe.outcome.positive_class):
            return name
    wanted = recipe.outcome.positive_class
    raise FceError(f"There is no class '{wanted}' to be the positive. {suggest(wanted, classes)}")


def _protocol_note(split: Split) -> str:
    """What a score on this split means. It is shown wherever the score is."""
    plan, unit = split.plan, unit_of(split.samples)
    crossing = {group for fold in range(plan.folds) for group in split.crossing(fold + 1)}
    in_both = f"{counted(len(crossing), unit)} in both training and test"
    if plan.test_site:
        note = f"held-out site {plan.test_site}"
    elif plan.protocol == "patient":
        note = f"new {unit}s"
    elif unit == "image":
        note = f"{plan.protocol} split"
    else:
        note = f"{plan.protocol} split, {in_both if crossing else f'new {unit}s'}"
    if unit != "patient":
        note += "; no patient ids, so a patient may be in both training and test"
    return f"cross-validated ({plan.folds} folds), {note}" if plan.folds > 1 else note
