"""The four steps as flows, each runnable alone. `train` also goes through all of them."""

from collections.abc import Callable, Sequence

from prefect import flow

from fce_core.data.sources import SourceOptions
from fce_core.evaluation.external import ExternalEvaluation
from fce_core.recipes import Recipe
from fce_core.recipes.choosing import choose_recipe, settings_from
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, datasets, runs
from fce_core.storage.store import open_store
from flows import forms, tasks
from flows.dispatch import cancellable, fans_out, run_on_workers
from flows.following import following
from flows.requests import as_request, current_request
from flows.showing import note, show_audit, show_external_scores, show_scores

Steps = Sequence[Callable[[str], None]]

_TO_BUNDLE: Steps = (tasks.make_encoders, tasks.embed_images, tasks.fit_heads)
_ALL_STEPS: Steps = (*_TO_BUNDLE, tasks.score_test_split, tasks.register_model)


@flow(name="prepare")
@as_request()
def prepare(
    data: forms.Data = "latest",
    labels: forms.Labels = None,
    name: forms.Name = None,
    patient_pattern: forms.PatientPattern = None,
    fold_files: forms.FoldFiles = None,
    layout: forms.Layout = "auto",
) -> str:
    """Read, audit and version a dataset. Returns its id, as name@id if other datasets share it."""
    options = forms.source_options(labels, patient_pattern, fold_files, layout)
    store = open_store()
    found = datasets.get_preparation(store, tasks.read_source(data, options, name))
    show_audit(found)
    is_shared = datasets.names_of(store, found.dataset_id) != [found.name]
    return datasets.exact_reference(found) if is_shared else found.dataset_id


@flow(name="train")
@as_request()
def train(
    data: forms.Data = "latest",
    recipe: forms.RecipeChoice = "default",
    model: str | None = None,
    finish: bool = True,
    set: forms.Settings = None,
    task: forms.Task = None,
    magnification: forms.Magnification = None,
    protocol: forms.Protocol = None,
    folds: forms.Folds = None,
    test_site: forms.TestSite = None,
    positive_class: forms.PositiveClass = None,
    seed: forms.Seed = None,
    labels: forms.Labels = None,
    name: forms.Name = None,
    patient_pattern: forms.PatientPattern = None,
    fold_files: forms.FoldFiles = None,
    layout: forms.Layout = "auto",
) -> str:
    """Split a dataset and train a recipe on it. Returns the run's id.

    Args:
        recipe: A shipped recipe, an encoder preset or a recipe file, or every field of one.
        model: The name to register it under. By default, the dataset's.
        finish: Go on to embed, fit the heads, evaluate and register. Workers always do.
    """
    settings = settings_from(
        set,
        task=task,
        magnification=magnification,
        protocol=protocol,
        folds=folds,
        test_site=test_site,
        positive_class=positive_class,
        seed=seed,
    )
    options = forms.source_options(labels, patient_pattern, fold_files, layout)
    chosen = current_request().once("recipe", lambda: choose_recipe(recipe, settings).flat())
    note(f"Reading {data}.")
    preparation = tasks.read_source(data, options, name)
    show_audit(datasets.get_preparation(open_store(), preparation))
    run_id = tasks.start_run(preparation, Recipe(**chosen), model or None)
    if finish or fans_out():
        carry_out(run_id)
    else:
        _work_here(run_id, [tasks.make_encoders], then="trained")
    return run_id


run = train.with_options(name="run")


@flow(name="fit-hybrids")
@as_request()
def fit_hybrids(
    run: forms.Run = "latest", grid_search: bool | None = None, score: bool = True
) -> str:
    """Fit the six hybrid heads. A run that has heads or scores stays, and a new run gets them.

    Args:
        grid_search: Search each head's settings. By default, as the run's recipe says.
        score: Go on to evaluate and register.
    """
    run_id = tasks.start_refit(tasks.find_run(run), grid_search)
    if score:
        _work_here(run_id, _ALL_STEPS)
    else:
        _work_here(run_id, _TO_BUNDLE, then="trained")
    return run_id


@flow(name="evaluate")
@as_request()
def evaluate(
    run: forms.Run = "latest",
    data: str | None = None,
    include_seen: bool = False,
    labels: forms.Labels = None,
    patient_pattern: forms.PatientPattern = None,
    layout: forms.Layout = "auto",
) -> ExternalEvaluation | None:
    """Score a run on other data. Without data, score its test split if that is due, and show it.

    Args:
        data: Other data: a folder, an archive, an s3:// prefix or a prepared dataset's name.
        include_seen: Keep the patients of that data whom the run trained or tuned on.
    """
    run_id = tasks.find_run(run)
    options = forms.source_options(labels, patient_pattern, None, layout)
    if not data:
        if include_seen or options != SourceOptions():
            raise FceError("Those fields apply to other data, so fill in data too.")
        with activity.locked(store := open_store(), run_id):  # once any work on it has ended
            runs.require_trained(store, runs.find_run(store, run_id))
        _work_here(run_id, _ALL_STEPS)
        return None
    result = tasks.score_on(run_id, tasks.read_source_to_score(data, options), include_seen)
    tasks.write_report(run_id)
    show_external_scores(result)
    return result


@flow(name="resume")
@as_request()
def resume(run: forms.Run = "latest") -> None:
    """Take a run from wherever it is to its scores, in this process."""
    _work_here(tasks.find_run(run), _ALL_STEPS)


@flow(name="train-fold")
@as_request()
def train_fold(run: forms.Run, fold: int = 1) -> None:
    """Train one fold of a cross-validated run. `train` and `study` start these.

    Args:
        fold: The fold, counted from 1.
    """
    run_id = tasks.find_run(run)
    with cancellable(run_id), following(run_id):
        tasks.train_one_fold(run_id, fold)


@flow(name="embed-part")
@as_request()
def embed_part(run: forms.Run, part: int = 1, parts: int = 1) -> None:
    """Embed some of a frozen run's images. `train` and `retrain` start one for each worker.

    Args:
        part: Which of the parts, counted from 1.
    """
    run_id = tasks.find_run(run)
    with cancellable(run_id), following(run_id):
        tasks.embed_one_part(run_id, part, parts)


def carry_out(run_id: str) -> None:
    """Finish a run, here or on the workers, or raise why it stopped."""
    if not fans_out():
        _work_here(run_id, _ALL_STEPS)
        return
    with following(run_id):
        run_on_workers([run_id])
    if (found := runs.find_run(open_store(), run_id)).status != "finished":
        raise FceError(f"Run {run_id} is {found.status}. {found.error or ''}".strip())
    show_scores(run_id)


def _work_here(run_id: str, steps: Steps, then: str = "finished") -> None:
    """The run is running from the first step to the last, so a kill between two is noticed."""
    store = open_store()
    with cancellable(run_id), following(run_id), activity.working_on(store, run_id, then):
        for step in steps:
            step(run_id)
    if then == "finished":
        tasks.write_report(run_id)
        show_scores(run_id)
