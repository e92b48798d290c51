"""What a flow run shows in Prefect's UI: log lines, progress, tables and links."""

import logging
from contextlib import suppress
from typing import cast
from urllib.parse import urlencode
from uuid import UUID

import httpx
from prefect import artifacts
from prefect.logging.handlers import APILogHandler

from fce_core.evaluation.external import ExternalEvaluation
from fce_core.pipeline.summaries import summarise
from fce_core.reporting import wording
from fce_core.runtime.settings import read_settings
from fce_core.storage.datasets import Preparation
from fce_core.storage.store import open_store
from fce_core.text.markdown import markdown_table, plain

_FINDINGS_SHOWN = 100

# For the flow run's log alone. The terminal has its own lines, from where the work is done.
_log = logging.Logger("fce", logging.INFO)
_log.addHandler(APILogHandler())


def note(text: str) -> None:
    _log.info(text)


class ProgressBar:
    def __init__(self, title: str) -> None:
        self._shown = 0, title
        self._id = cast(UUID, artifacts.create_progress_artifact(0.0, description=_card(0, title)))

    def update(self, fraction: float, title: str) -> None:
        if (state := (int(100 * fraction), title)) != self._shown:
            with suppress(httpx.HTTPError):  # a bar is no reason to stop the work
                artifacts.update_progress_artifact(self._id, state[0], description=_card(*state))
                self._shown = state


def _card(percent: int, title: str) -> str:
    """The list of artifacts shows the start of a description, and no bar."""
    return plain(f"{percent}%: {title}")


def show_text(title: str, *paragraphs: str, table: wording.Table | None = None) -> None:
    parts = [plain(text) for text in paragraphs] + ([markdown_table(table)] if table else [])
    artifacts.create_markdown_artifact("\n\n".join(parts), description=plain(title))


def show_link(text: str, page: str, **query: str) -> None:
    """To a page of the dashboard, as an artifact and in the log."""
    link = f"{read_settings().dashboard_url.rstrip('/')}/{page}?{urlencode(query)}".rstrip("?")
    artifacts.create_link_artifact(link, plain(text), description=plain(text))
    note(f"{text}: {link}")


def show_audit(preparation: Preparation) -> None:
    audit = preparation.audit
    findings = [*audit.notes, *map(str, audit.problems[:_FINDINGS_SHOWN])]
    if (more := len(audit.problems) - _FINDINGS_SHOWN) > 0:
        findings.append(f"The dashboard's Data page lists {more:,} more findings.")
    note(f"The dataset is {preparation.name}, version {preparation.dataset_id}.")
    show_text(
        f"Audit of {preparation.name}",
        *findings,
        table=[["Version", preparation.dataset_id], *map(list, audit.facts())],
    )


def show_scores(run_id: str) -> None:
    """With their protocol, and the gate's decision first."""
    run = summarise(open_store(), run_id)
    assert run.evaluation
    decision = [f"{run.model} is {run.registry}"] if run.model else []
    for line in decision:
        note(line)
    show_text(
        f"Scores of run {run.run}",
        *decision,
        f"On {wording.test_set_text(run.evaluation)}. Protocol: {run.protocol_note}.",
        *(f"{title}: {text}" for title, text in run.facts() if title != "Registered"),
        *run.cautions(),
        table=wording.headline_table(run.evaluation),
    )


def show_external_scores(result: ExternalEvaluation) -> None:
    show_text(
        f"Scores of run {result.run} on {result.dataset_name}",
        f"Protocol: {result.protocol_note}.",
        *result.cautions(),
        table=wording.headline_table(result.evaluation) if result.evaluation else None,
    )
    show_link(f"Run {result.run} in the dashboard", "run", run=result.run)
