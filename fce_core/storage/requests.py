"""Requests for work: what their names meant, and whether anyone is still serving them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import select, update

from fce_core.storage.store import Store
from fce_core.storage.tables import RequestRow

Value = TypeVar("Value")


@contextmanager
def serving(store: Store, request: str) -> Iterator[None]:
    """Held from the start of a request's work to its end. Its queued runs count as alive."""
    with store.lock(_lock_name(request), fenced=False):
        store.add_if_new(RequestRow, [{"id": request, "resolved": {}}])
        yield


def is_served(store: Store, request: str) -> bool:
    return store.is_locked(_lock_name(request))


def known(store: Store, requests: Iterable[str]) -> list[str]:
    """Those that were made of this store."""
    with store.session() as session:
        return list(session.scalars(select(RequestRow.id).where(RequestRow.id.in_(requests))))


def resolve_once(store: Store, request: str, name: str, resolve: Callable[[], Value]) -> Value:
    """What `resolve` gave the first time that this request asked. It must give JSON."""
    with store.session() as session:
        resolved = session.get_one(RequestRow, request).resolved
    if name not in resolved:
        resolved = resolved | {name: resolve()}
        with store.session() as session:
            session.execute(update(RequestRow).filter_by(id=request).values(resolved=resolved))
    return resolved[name]


def _lock_name(request: str) -> str:
    return f"request {request}"
