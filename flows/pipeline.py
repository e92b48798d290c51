"""The four steps as flows, each runnable alone, and `run`, which composes them."""

from typing import Any

from prefect import flow

from fce_core.data.audit import Audit
from fce_core.data.sources import SourceOptions
from fce_core.errors import FceError
from fce_core.evaluation import wording
from fce_core.storage import activity, runs
from fce_core.storage.datasets import find_preparation
from fce_core.storage.store import open_store
from flows import tasks
from flows.showing import show_run, show_text
from flows.tasks import RecipeChoice
from flows.workers import cancellable, fans_out, run_on_workers


@flow(name="prepare")
def prepare(
    data: str = "latest", source: SourceOptions | None = None, name: str | None = None
) -> str:
    """Read, audit and version a dataset. Returns the version's id.

    Args:
        data: A folder, an archive or an s3:// prefix, or a prepared dataset's name, or 'latest'.
        source: How to read it.
        name: What to call the dataset. By default, its folder's name.
    """
    dataset = tasks.read_source(data, source, name)
    audit = Audit(**find_preparation(open_store(), dataset).audit)
    findings = [*audit.notes, *map(str, audit.problems[:100])]
    show_text(
        f"Audit of {dataset}", *findings, table=[["Version", dataset], *map(list, audit.facts())]
    )
    return dataset


@flow(name="train")
def train(
    data: str = "latest",
    recipe: RecipeChoice = "default",
    model: str | None = None,
    finish: bool = True,
) -> str:
    """Split a dataset and train a recipe on it. Returns the run's id.

    Args:
        data: A prepared dataset's name or id, or 'latest', or a folder, archive or s3:// prefix.
        recipe: A shipped recipe, or every field of one.
        model: The name to register it under. By default, the dataset's.
        finish: Go on to fit the hybrid heads, evaluate and register. Workers always do.
    """
    run_id = tasks.start_run(tasks.read_source(data), recipe, model)
    if finish or fans_out():
        carry_out(run_id)
    else:
        with cancellable(run_id):
            tasks.train_networks(run_id)
    return run_id


@flow(name="fit-hybrids")
def fit_hybrids(run: str = "latest", grid_search: bool | None = None, score: bool = True) -> None:
    """Fit the six hybrid heads on a trained run's features, and choose the head to serve.

    Args:
        run: A run's id, or 'latest'.
        grid_search: Search each head's settings. By default, as the run's recipe says.
        score: Evaluate the run afterwards.
    """
    run = runs.find_run(open_store(), run).id
    with cancellable(run):
        tasks.fit_heads(run, grid_search)
    if score:
        evaluate(run)


@flow(name="evaluate")
def evaluate(run: str = "latest", data: str | None = None, include_seen: bool = False) -> Any:
    """Score a run on its test split, register it and write its report, or score other data.

    Args:
        run: A run's id, or 'latest', or model@alias.
        data: Other data: a folder, an archive, an s3:// prefix or a prepared dataset's name.
        include_seen: Keep the patients of that data whom the run trained or tuned on.
    """
    run = runs.find_run(open_store(), run).id
    if data:
        result = tasks.score_on(run, tasks.read_source(data), include_seen)
        show_text(
            f"Scores of run {run} on {result.dataset}",
            f"Protocol: {result.protocol_note}.",
            f"Trained or tuned on: {', '.join(result.seen_patients) or 'no known patient'}.",
            table=wording.headline_table(result.evaluation) if result.evaluation else None,
        )
        return result
    with cancellable(run):
        tasks.score_test_split(run)
    tasks.register_model(run)
    tasks.write_report(run)
    show_run(run)
    return None


@flow(name="run")
def run(
    data: str,
    recipe: RecipeChoice = "default",
    source: SourceOptions | None = None,
    name: str | None = None,
    model: str | None = None,
) -> str:
    """Prepare, train, fit the hybrid heads, evaluate and register. Returns the run's id.

    Args:
        data: A folder, an archive or an s3:// prefix, or a prepared dataset's name.
        recipe: A shipped recipe, or every field of one.
        source: How to read the data.
        name: What to call the dataset.
        model: The name to register the model under. By default, the dataset's.
    """
    return train(prepare(data, source, name), recipe, model)


@flow(name="resume")
def resume(run: str = "latest") -> None:
    """Take a run from wherever it is to its scores, in this process.

    Args:
        run: A run's id, or 'latest'.
    """
    run, store = tasks.find_run(run), open_store()
    with cancellable(run), activity.locked(store, run):
        if runs.find_run(store, run).status == "finished":
            tasks.register_model(run)  # in case it stopped just before these
            tasks.write_report(run)
            return
        tasks.train_networks(run)
        fit_hybrids(run, score=False)
        evaluate(run)


@flow(name="train-fold")
def train_fold(run: str, fold: int = 1) -> None:
    """Train one fold of a cross-validated run. `train` and `study` start these.

    Args:
        run: A run's id.
        fold: The fold, counted from 1.
    """
    with cancellable(run):
        tasks.train_one_fold(run, fold)


def carry_out(run_id: str) -> None:
    """Finish a run, here or on the workers, or raise why it stopped."""
    if not fans_out():
        resume(run_id)
        return
    run_on_workers([run_id])
    if (found := runs.find_run(open_store(), run_id)).status != "finished":
        raise FceError(f"Run {run_id} is {found.status}. {found.error or ''}".strip())
    show_run(run_id)
