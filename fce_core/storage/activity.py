"""Who is working on a run, and the status that follows from it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import Context
from typing import Any

from sqlalchemy import select, update

from fce_core.errors import Unreachable, describe_error
from fce_core.faults import explained
from fce_core.storage import database
from fce_core.storage.locks import Busy
from fce_core.storage.patience import patient
from fce_core.storage.runs import find_run, update_run
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow

_DIED = (
    "Its process was killed, perhaps for want of memory, or its machine stopped. "
    "Continue with: fce resume {}"
)


def locked(
    store: Store, run: str, fold: int | None = None, wait: bool = True
) -> AbstractContextManager[None]:
    """Held by whoever writes the run's artifacts, or one fold's."""
    return store.lock(f"run {run}" + f", fold {fold}" * bool(fold), wait)


@contextmanager
def idle(store: Store, run: RunRow) -> Iterator[None]:
    """Keeps others from starting on the run. Raises `Busy` if one has."""
    with ExitStack() as stack:
        for fold in (None, *range(1, run.recipe["folds"] + 1)):
            stack.enter_context(locked(store, run.id, fold, wait=False))
        yield


@contextmanager
def working_on(store: Store, run: str, then: str, fold: int | None = None) -> Iterator[None]:
    """Mark the run as running and, after the block, as `then`, failed or interrupted."""
    with locked(store, run, fold):
        update_run(store, run, status="running", error=None)
        start = time.monotonic()

        def end(**outcome: Any) -> None:
            update_run(store, run, seconds=RunRow.seconds + (time.monotonic() - start), **outcome)

        try:
            with explained():
                yield
        except Exception as error:
            end(status="failed", error=describe_error(error))
            raise
        except BaseException:
            with patient(False), suppress(Unreachable):  # `notice_deaths` will see to it
                end(status="interrupted")
            raise
        if fold:
            end()
            with suppress(Busy), idle(store, find_run(store, run)):
                _change(store, [run], ["running"], then)
        else:
            end(status=then, error=None)


def notice_deaths(store: Store) -> None:
    """A run that is marked as running, but whose locks no process holds, was interrupted."""

    def look(run: RunRow) -> None:
        with suppress(Busy), idle(store, run):
            _change(store, [run.id], ["running"], "interrupted", _DIED.format(run.id))

    with store.session() as session:
        running = session.scalars(select(RunRow).filter_by(status="running")).all()
    if running and not database.has_just_started(store.engine):
        for run in running:
            Context().run(look, run)  # where the caller's own locks count as another's


def queue(store: Store, run: str) -> None:
    """Forget why a stopped run stopped, as it is about to go on."""
    _change(store, [run], ["failed", "interrupted", "cancelled"], "queued")


def mark_stopped(store: Store, runs: Iterable[str], status: str, error: str | None = None) -> None:
    """Record why these runs ended, unless they had finished or failed by themselves."""
    still_open = ["queued", "running", "trained", "interrupted", "cancelled"]
    _change(store, runs, still_open, status, error)


def _change(
    store: Store, runs: Iterable[str], before: list[str], status: str, error: str | None = None
) -> None:
    chosen = RunRow.id.in_(runs) & RunRow.status.in_(before)
    with store.session() as session:
        session.execute(update(RunRow).where(chosen).values(status=status, error=error))
