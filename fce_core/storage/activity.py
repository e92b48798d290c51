"""Who is working on a run, and the status that follows from it.

A run is alive while it is `running` under a process that holds its lock, or `queued` by a request
that is still being served. Any other run with one of those statuses was interrupted.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import Context, ContextVar
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, select, update

from fce_core.data.names import printable_lines
from fce_core.runtime.errors import FceError, Unreachable, describe_error
from fce_core.runtime.faults import explained
from fce_core.runtime.retries import retrying
from fce_core.storage import database, requests
from fce_core.storage.locks import Busy
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow

ACTIVE = ("queued", "running")
STOPPED = ("failed", "interrupted", "cancelled")

_DIED = "Its process ended without notice: it was killed, or its machine stopped."
_SIGNALLED = "It was told to stop, as by Ctrl-C."

_in_hand: ContextVar[frozenset[str]] = ContextVar("in_hand", default=frozenset())


def how_to_go_on(run: str) -> str:
    return f"Continue with Retry in Prefect, or with: fce resume {run}"


def locked(
    store: Store, run: str, part: int | None = None, wait: bool = True
) -> AbstractContextManager[None]:
    """Held by whoever works on the run, or on a part of it: a fold, or some images to embed."""
    return store.lock(_lock_name(run, part), wait)


@contextmanager
def idle(store: Store, run: str) -> Iterator[None]:
    """Keeps others from starting on the run. Raises `Busy` if one has, or is about to."""
    with _all_locks(store, _row(store, run), fenced=True):
        with store.session() as session:
            owner = session.scalar(select(RunRow.owner).where(_is(run, ACTIVE)))
        if owner and requests.is_served(store, owner):
            raise Busy(_lock_name(run))
        yield


@contextmanager
def working_on(store: Store, run: str, then: str, part: int | None = None) -> Iterator[None]:
    """Mark the run as running and, after the block, as `then`, failed or interrupted.

    Inside another such block it does nothing, so a run stays running from one step to the next.
    Nor does it touch a finished run.
    """
    with locked(store, run, part):
        if run in _in_hand.get() or _row(store, run).status == "finished":
            yield
            return
        _update(store, RunRow.id == run, status="running", error=None)
        start, before = time.monotonic(), _in_hand.set(_in_hand.get() | {run})

        def end(**outcome: Any) -> None:
            _update(store, RunRow.id == run, seconds=RunRow.seconds + (time.monotonic() - start))
            if outcome:  # registering finishes a run, whatever happens next
                _update(store, (RunRow.id == run) & (RunRow.status != "finished"), **outcome)

        try:
            with explained():
                yield
        except Exception as error:
            end(status="failed", error=printable_lines(_failure_text(run, error)))
            raise
        except BaseException:
            with retrying(False), suppress(FceError):  # `notice_deaths` will see to it
                end(status="interrupted", error=f"{_SIGNALLED} {how_to_go_on(run)}")
            raise
        finally:
            _in_hand.reset(before)
        if part:
            end()
            with suppress(Busy), _all_locks(store, _row(store, run), fenced=False):
                _update(store, _is(run, ["running"]), status=then)
        else:
            end(status=then, error=None)


def notice_deaths(store: Store) -> None:
    """Mark the runs that nobody is working on or waiting for any more as interrupted."""

    @cache
    def is_served(owner: str | None) -> bool:
        return owner is not None and requests.is_served(store, owner)

    with store.session() as session:
        active = session.scalars(select(RunRow).where(RunRow.status.in_(ACTIVE))).all()
    if not active or database.has_just_started(store.engine):
        return
    for run in active:
        if run.status == "running" or not is_served(run.owner):
            unchanged = _is(run.id, [run.status]) & (RunRow.owner == run.owner)
            _stop_if_idle(store, run, unchanged, "interrupted", _DIED)


def queue(store: Store, run: str, owner: str) -> None:
    """The request `owner` takes up a run that has stopped, or that rests between steps."""
    resting = _is(run, [*STOPPED, "trained", "queued"])
    _update(store, resting, status="queued", error=None, owner=owner)


def owned_by(store: Store, owners: Iterable[str]) -> list[str]:
    with store.session() as session:
        return list(session.scalars(select(RunRow.id).where(RunRow.owner.in_(owners))))


def mark_stopped(store: Store, runs: Iterable[str], status: str, reason: str) -> None:
    """Record why these runs ended, unless they ended by themselves or are being worked on."""
    still_open = RunRow.status.in_([*ACTIVE, "interrupted", "cancelled"])
    with store.session() as session:
        found = session.scalars(select(RunRow).where(RunRow.id.in_(runs), still_open)).all()
    for run in found:
        # One that has stopped needs no lock, which another process may be testing just now.
        error = f"{reason} {how_to_go_on(run.id)}"
        _update(store, _is(run.id, ["interrupted"]), status=status, error=error)
        _stop_if_idle(store, run, (RunRow.id == run.id) & still_open, status, reason)


def _stop_if_idle(
    store: Store, run: RunRow, condition: ColumnElement[bool], status: str, reason: str
) -> None:
    def stop() -> None:
        with suppress(Busy), _all_locks(store, run, fenced=False):
            _update(store, condition, status=status, error=f"{reason} {how_to_go_on(run.id)}")

    Context().run(stop)  # where the caller's own locks count as another's


@contextmanager
def _all_locks(store: Store, run: RunRow, fenced: bool) -> Iterator[None]:
    with ExitStack() as stack:
        for part in (None, *range(1, max(run.recipe["folds"], run.parts or 0) + 1)):
            stack.enter_context(store.lock(_lock_name(run.id, part), wait=False, fenced=fenced))
        yield


def _failure_text(run: str, error: Exception) -> str:
    if isinstance(error, FceError) and not isinstance(error, Unreachable):
        return str(error)  # which names its own way out
    return f"{describe_error(error).rstrip('.')}. {how_to_go_on(run)}"


def _row(store: Store, run: str) -> RunRow:
    with store.session() as session:
        row = session.get(RunRow, run)
    if row is None:
        raise FceError(f"There is no run '{run}'. See `fce runs`.")
    return row


def _lock_name(run: str, part: int | None = None) -> str:
    return f"run {run}, part {part}" if part else f"run {run}"


def _is(run: str, statuses: Iterable[str]) -> ColumnElement[bool]:
    return (RunRow.id == run) & RunRow.status.in_(statuses)


def _update(store: Store, condition: ColumnElement[bool], **values: Any) -> None:
    with store.session() as session:
        session.execute(update(RunRow).where(condition).values(**values))
