"""A flow run as a request: it owns the runs that it queues, and its names are looked up once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from prefect.context import FlowRunContext

from fce_core.storage import requests
from fce_core.storage.store import open_store

Value = TypeVar("Value")


@dataclass(frozen=True)
class Request:
    id: str
    # When it was due, if it then waited for a worker. 'latest' and aliases mean what they did then.
    asked_at: datetime | None

    def once(self, name: str, resolve: Callable[[], Value]) -> Value:
        """A retry gets what `resolve` gave the first time, which must be JSON."""
        return requests.resolve_once(open_store(), self.id, name, resolve)


_current: ContextVar[Request] = ContextVar("request")


def current_request() -> Request:
    return _current.get()


@contextmanager
def as_request() -> Iterator[None]:
    """Decorates the function of every flow."""
    context = FlowRunContext.get()
    assert context and context.flow_run
    flow_run, asked_at = context.flow_run, None
    if flow_run.deployment_id and flow_run.state and flow_run.expected_start_time:
        # Both times are the server's, so its clock need not agree with this one.
        asked_at = datetime.now(UTC) - (flow_run.state.timestamp - flow_run.expected_start_time)
    before = _current.set(Request(str(flow_run.id), asked_at))
    try:
        with requests.serving(open_store(), str(flow_run.id)):
            yield
    finally:
        _current.reset(before)
