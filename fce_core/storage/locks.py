"""Locks that hold across every process which shares a store, and end when their holder does."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine, func, select

from fce_core.errors import FceError
from fce_core.fingerprint import fingerprint

_held: ContextVar[frozenset[tuple[int, str]]] = ContextVar("held", default=frozenset())


class Busy(FceError):
    """Another process holds the lock."""


@contextmanager
def lock(engine: Engine, folder: Path, name: str, wait: bool) -> Iterator[None]:
    """An advisory lock in Postgres, or a file lock beside SQLite. Its holder may take it again."""
    if (key := (id(engine), name)) in _held.get():
        yield
        return
    with (
        _file_lock(folder, name, wait) if engine.name == "sqlite" else _advisory(engine, name, wait)
    ):
        token = _held.set(_held.get() | {key})
        try:
            yield
        finally:
            _held.reset(token)


@contextmanager
def _file_lock(folder: Path, name: str, wait: bool) -> Iterator[None]:
    try:
        held = FileLock(folder / fingerprint(name)).acquire(blocking=wait)
    except Timeout:
        raise _busy(name) from None
    with held:
        yield


@contextmanager
def _advisory(engine: Engine, name: str, wait: bool) -> Iterator[None]:
    number = int(fingerprint(name)[:15], 16)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            if wait:
                connection.execute(select(func.pg_advisory_lock(number)))
            elif not connection.scalar(select(func.pg_try_advisory_lock(number))):
                raise _busy(name)
            try:
                yield
            finally:
                connection.execute(select(func.pg_advisory_unlock(number)))
        except (KeyboardInterrupt, SystemExit):
            connection.invalidate()  # it may have been granted the lock as the signal came
            raise


def _busy(name: str) -> Busy:
    return Busy(f"Another process is working on {name}. Try again when it has finished.")
