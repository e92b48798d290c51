"""Locks that hold across every process which shares a store, and end when their holder does."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, func, select

from fce_core.errors import FceError, Unreachable
from fce_core.fingerprint import fingerprint

_SECONDS_BETWEEN_LOOKS = 2
_KEEPALIVE = {
    "tcp_keepalives_idle": "20",
    "tcp_keepalives_interval": "5",
    "tcp_user_timeout": "40000",
}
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
    released = threading.Event()
    keeper = threading.Thread(
        target=_keep, args=(engine, name, _take(engine, name, wait), released), daemon=True
    )
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join(10)  # it takes longer only while Postgres is away, and the lock with it


def _take(engine: Engine, name: str, wait: bool) -> Connection:
    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    number = int(fingerprint(name)[:15], 16)
    try:
        # By its defaults, Postgres would keep the lock of a dead machine for two hours.
        connection.execute(select(*(func.set_config(*own, False) for own in _KEEPALIVE.items())))
        if wait:
            connection.execute(select(func.pg_advisory_lock(number)))
        elif not connection.scalar(select(func.pg_try_advisory_lock(number))):
            connection.close()
            raise _busy(name)
    except (KeyboardInterrupt, SystemExit):
        connection.invalidate()  # it may have been granted the lock as the signal came
        raise
    return connection


def _keep(engine: Engine, name: str, first: Connection, released: threading.Event) -> None:
    """An advisory lock ends with its connection, so it is taken again after a break."""
    connection: Connection | None = first
    while connection or not released.wait(_SECONDS_BETWEEN_LOOKS):
        with suppress(Unreachable, Busy), connection or _take(engine, name, wait=False) as own:
            while not released.wait(_SECONDS_BETWEEN_LOOKS):
                own.execute(select(1))
            own.execute(select(func.pg_advisory_unlock_all()))
        connection = None


def _busy(name: str) -> Busy:
    return Busy(f"Another process is working on {name}. Try again when it has finished.")
