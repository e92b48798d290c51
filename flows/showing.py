"""What a flow run shows in Prefect's UI: progress, tables and links."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

import httpx
from prefect import artifacts

from fce_core.evaluation import wording
from fce_core.markdown import markdown_table, plain
from fce_core.pipeline.summaries import summarise
from fce_core.storage.runs import find_run, load_epochs
from fce_core.storage.store import open_store
from fce_core.training.history import Epoch


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    bar = cast(UUID, artifacts.create_progress_artifact(0.0, description=plain(title)))

    def update(share: float) -> None:
        with suppress(httpx.HTTPError):  # a bar is no reason to stop the work
            artifacts.update_progress_artifact(bar, 100.0 * share)

    yield update
    update(1)


@contextmanager
def epoch_progress(run: str) -> Iterator[Callable[[Epoch], None]]:
    store = open_store()
    recipe = find_run(store, run).recipe
    with progress_bar(f"Training run {run}") as update:
        yield lambda _: update(len(load_epochs(store, run)) / recipe["epochs"] / recipe["folds"])


def show_text(title: str, *paragraphs: str, table: wording.Table | None = None) -> None:
    parts = [plain(text) for text in paragraphs] + ([markdown_table(table)] if table else [])
    artifacts.create_markdown_artifact("\n\n".join(parts), description=plain(title))


def show_run(reference: str) -> None:
    """The scores with their protocol, and the way to the dashboard."""
    store = open_store()
    run = summarise(store, reference)
    if run.evaluation:
        show_text(
            f"Scores of run {run.run}",
            f"On {wording.test_set_text(run.evaluation)}. Protocol: {run.protocol_note}.",
            *(f"{title}: {text}" for title, text in run.facts()),
            *run.cautions(),
            table=wording.headline_table(run.evaluation),
        )
    link = f"{store.settings.dashboard_url.rstrip('/')}/run?run={run.run}"
    artifacts.create_link_artifact(link, f"Run {run.run} in the dashboard", description="Dashboard")
