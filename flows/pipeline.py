"""The four steps as flows, each runnable alone, and `run`, which composes them."""

from typing import Literal

from prefect import flow, task

from fce_core.data.sources import SourceOptions
from fce_core.pipeline import evaluate as evaluating
from fce_core.pipeline import hybrids, report, start
from fce_core.pipeline import prepare as preparing
from fce_core.pipeline import train as training
from fce_core.pipeline.evaluate import ExternalEvaluation
from fce_core.recipes import Recipe, load_recipe
from fce_core.storage.datasets import find_preparation
from fce_core.storage.store import open_store

RecipeChoice = Literal["default", "probe", "fce-paper", "ecsanet-paper"] | Recipe


@flow(name="prepare")
def prepare(data: str, source: SourceOptions | None = None, name: str | None = None) -> str:
    """Read, audit and version a dataset. Returns the version's id.

    Args:
        data: A folder or an archive of images, or a prepared dataset's name.
        source: How to read it.
        name: What to call the dataset. By default, its folder's name.
    """
    return read_source(data, source, name)


@flow(name="train")
def train(dataset: str, recipe: RecipeChoice = "default") -> str:
    """Split a prepared dataset and train the recipe's network. Returns the run's id.

    Args:
        dataset: A prepared dataset's name or id.
        recipe: A shipped recipe, or every field of one.
    """
    run_id = start_run(dataset, recipe)
    train_networks(run_id)
    return run_id


@flow(name="fit-hybrids")
def fit_hybrids(run: str = "latest", grid_search: bool | None = None, score: bool = True) -> None:
    """Fit the six hybrid heads on a trained run's features, and choose the head to serve.

    Args:
        run: The run's id, or 'latest'.
        grid_search: Search each head's settings. By default, as the run's recipe says.
        score: Evaluate the run afterwards.
    """
    fit_heads(run, grid_search)
    if score:
        evaluate(run)


@flow(name="evaluate")
def evaluate(
    run: str = "latest", data: str | None = None, include_seen: bool = False
) -> ExternalEvaluation | None:
    """Score a run on its own test split and write its report, or score it on other data.

    Args:
        run: The run's id, or 'latest'.
        data: Other data: a folder, an archive or a prepared dataset's name.
        include_seen: Keep the patients of `data` that the run trained or tuned on.
    """
    if data:
        return score_on(run, read_source(data), include_seen)
    score_test_split(run)
    write_report(run)
    return None


@flow(name="run")
def run(
    data: str,
    recipe: RecipeChoice = "default",
    source: SourceOptions | None = None,
    name: str | None = None,
) -> str:
    """Prepare, train, fit the hybrid heads and evaluate. Returns the run's id.

    Args:
        data: A folder or an archive of images, or a prepared dataset's name.
        recipe: A shipped recipe, or every field of one.
        source: How to read the data.
        name: What to call the dataset.
    """
    run_id = train(prepare(data, source, name), recipe)
    fit_hybrids(run_id, score=False)
    evaluate(run_id)
    return run_id


@flow(name="resume")
def resume(run: str = "latest") -> None:
    """Take a run from wherever it stopped to its scores.

    Args:
        run: The run's id, or 'latest'.
    """
    train_networks(run)
    fit_heads(run)
    score_test_split(run)
    write_report(run)


@task
def read_source(data: str, source: SourceOptions | None = None, name: str | None = None) -> str:
    return preparing.prepare(open_store(), data, source, name).dataset_id


@task
def start_run(dataset: str, recipe: RecipeChoice, study: str | None = None) -> str:
    store = open_store()
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    plan = start.plan_run(store, find_preparation(store, dataset), recipe)
    return start.start_run(store, plan, study)


@task
def train_networks(run: str) -> None:
    training.train(open_store(), run)


@task
def fit_heads(run: str, grid_search: bool | None = None) -> None:
    hybrids.fit_hybrids(open_store(), run, grid_search)


@task
def score_test_split(run: str) -> None:
    evaluating.evaluate_run(open_store(), run)


@task
def score_on(run: str, dataset: str, include_seen: bool) -> ExternalEvaluation:
    store = open_store()
    return evaluating.evaluate_on(store, run, find_preparation(store, dataset), include_seen)


@task
def write_report(run: str) -> None:
    report.write_report(open_store(), run)
