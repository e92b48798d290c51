"""The steps, as Prefect tasks. Each can be repeated, so it is when a service is briefly away.

Those that need torch import it when they run, so that a flow which only waits stays small.
"""

from collections.abc import Callable
from typing import Any

from prefect import State, task

from fce_core.data.sources import SourceOptions
from fce_core.evaluation.external import ExternalEvaluation
from fce_core.pipeline import prepare, start
from fce_core.recipes import Recipe
from fce_core.runtime.errors import FceError, Unreachable
from fce_core.storage import runs
from fce_core.storage.datasets import Preparation, get_preparation
from fce_core.storage.store import open_store
from flows.requests import current_request


def _service_was_away(_task: Any, _run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), Unreachable)


step = task(retries=3, retry_delay_seconds=[5, 20, 60], retry_condition_fn=_service_was_away)


def read_once(read: Callable[[], Preparation]) -> int:
    """The preparation's id. A retry does not read a source again, which may have changed."""

    def identify() -> tuple[int, str]:
        found = read()
        return found.id, found.dataset_id

    preparation, dataset = current_request().once("data", identify)
    if get_preparation(open_store(), preparation).dataset_id != dataset:  # SQLite reuses ids
        raise FceError(f"The dataset that was asked for, {dataset}, has been deleted since.")
    return preparation


@step
def find_run(reference: str) -> str:
    request = current_request()
    return request.once("run", lambda: runs.find_run(open_store(), reference, request.asked_at).id)


@step
def read_source(data: str, options: SourceOptions, name: str | None = None) -> int:
    at = current_request().asked_at
    return read_once(lambda: prepare.prepare(open_store(), data, options, name, at=at))


@step
def read_source_to_score(data: str, options: SourceOptions) -> int:
    at = current_request().asked_at
    return read_once(lambda: prepare.prepare_to_score(open_store(), data, options, at))


@step
def start_run(preparation: int, recipe: Recipe, model: str | None) -> str:
    """A retry of the flow run gets the run that it started before."""
    store = open_store()
    plan = start.plan_run(store, get_preparation(store, preparation), recipe)
    return start.start_run(store, plan, current_request().id, model)


@step
def start_refit(run: str, grid_search: bool | None) -> str:
    from fce_core.pipeline.refit import run_for_new_heads

    return run_for_new_heads(open_store(), run, grid_search, current_request().id)


@step
def make_encoders(run: str) -> None:
    from fce_core.pipeline.encoders import make_encoders

    make_encoders(open_store(), run)


@step
def train_one_fold(run: str, fold: int) -> None:
    from fce_core.pipeline.embedding import train_and_embed_fold

    train_and_embed_fold(open_store(), run, fold)


@step
def embed_images(run: str) -> None:
    from fce_core.pipeline.embedding import embed

    embed(open_store(), run)


@step
def embed_one_part(run: str, part: int, parts: int) -> None:
    from fce_core.pipeline.embedding import embed_part

    embed_part(open_store(), run, part, parts)


@step
def fit_heads(run: str) -> None:
    from fce_core.pipeline.heads import fit_heads

    fit_heads(open_store(), run)


@step
def score_test_split(run: str) -> None:
    from fce_core.pipeline.evaluate import evaluate_run

    evaluate_run(open_store(), run)


@step
def score_on(run: str, preparation: int, include_seen: bool) -> ExternalEvaluation:
    from fce_core.pipeline.external import evaluate_on

    store = open_store()
    return evaluate_on(store, run, get_preparation(store, preparation), include_seen)


@step
def register_model(run: str) -> None:
    from fce_core.pipeline.register import register

    register(open_store(), run)


@step
def write_report(run: str) -> None:
    from fce_core.pipeline.report import write_report

    write_report(open_store(), run)
