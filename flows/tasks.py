"""The steps, as Prefect tasks. Each can be repeated, so it is when a service is briefly away.

Those that need torch import it when they run, so that a flow which only waits stays small.
"""

from typing import TYPE_CHECKING, Any, Literal

from prefect import State, runtime, task

from fce_core.data.sources import SourceOptions
from fce_core.errors import Unreachable
from fce_core.evaluation.gate import Gate
from fce_core.pipeline import prepare, start
from fce_core.recipes import Recipe, load_recipe
from fce_core.storage import runs
from fce_core.storage.datasets import find_preparation
from fce_core.storage.store import open_store
from flows.showing import epoch_progress

if TYPE_CHECKING:
    from fce_core.pipeline.evaluate import ExternalEvaluation

RecipeChoice = Literal["default", "probe", "fce-paper", "ecsanet-paper"] | Recipe


def _service_was_away(_task: Any, _run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), Unreachable)


step = task(retries=3, retry_delay_seconds=[5, 20, 60], retry_condition_fn=_service_was_away)


@step
def find_run(reference: str) -> str:
    return runs.find_run(open_store(), reference).id


@step
def read_source(data: str, source: SourceOptions | None = None, name: str | None = None) -> str:
    return prepare.prepare(open_store(), data, source, name).dataset_id


@step
def start_run(
    dataset: str, recipe: RecipeChoice, model: str | None, gate: Gate | None = None
) -> str:
    """A retry of the flow run gets the run that it started before."""
    store = open_store()
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    plan = start.plan_run(store, find_preparation(store, dataset), recipe)
    return start.start_run(store, plan, model, gate, attempt=runtime.flow_run.id)


@step
def train_networks(run: str) -> None:
    from fce_core.pipeline.train import train

    with epoch_progress(run) as on_epoch:
        train(open_store(), run, on_epoch)


@step
def train_one_fold(run: str, fold: int) -> None:
    from fce_core.pipeline.train import train_one_fold

    with epoch_progress(run) as on_epoch:
        train_one_fold(open_store(), run, fold, on_epoch)


@step
def fit_heads(run: str, grid_search: bool | None = None) -> None:
    from fce_core.pipeline.hybrids import fit_hybrids

    fit_hybrids(open_store(), run, grid_search)


@step
def score_test_split(run: str) -> None:
    from fce_core.pipeline.evaluate import evaluate_run

    evaluate_run(open_store(), run)


@step
def score_on(run: str, dataset: str, include_seen: bool) -> "ExternalEvaluation":
    from fce_core.pipeline.evaluate import evaluate_on

    store = open_store()
    return evaluate_on(store, run, find_preparation(store, dataset), include_seen)


@step
def register_model(run: str) -> None:
    from fce_core.pipeline.register import register

    register(open_store(), run)


@step
def write_report(run: str) -> None:
    from fce_core.pipeline.report import write_report

    write_report(open_store(), run)
