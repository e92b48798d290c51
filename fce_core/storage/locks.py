"""Locks that hold across every process which shares a store, and end when their holder does.

An advisory lock in Postgres also ends with its connection, while its holder may work on. So whoever
takes one records a fencing token, and each write first checks that the token is still the writer's.
"""

import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, delete, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from fce_core.runtime.digests import fingerprint
from fce_core.runtime.errors import FceError, Unreachable
from fce_core.storage.tables import LockHolderRow

_SECONDS_BETWEEN_LOOKS = 2
_KEEPALIVE = {
    "tcp_keepalives_idle": "20",
    "tcp_keepalives_interval": "5",
    "tcp_user_timeout": "40000",
}


class Busy(FceError):
    """Another process holds the lock."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Another process is working on {name}. Try again when it has finished.")


class LockLost(FceError):
    """Another process took the lock while its holder was cut off from Postgres."""


@dataclass(frozen=True)
class _Held:
    engine: Engine
    name: str
    token: str | None  # None for a file lock, which cannot be lost, and for an unfenced one


_held: ContextVar[tuple[_Held, ...]] = ContextVar("held", default=())


@contextmanager
def lock(engine: Engine, folder: Path, name: str, wait: bool, fenced: bool) -> Iterator[None]:
    """An advisory lock in Postgres, or a file lock beside SQLite. Its holder may take it again.

    A lock that is not `fenced` guards no write, and leaves a holder that is cut off in its place.
    """
    if any(held.engine is engine and held.name == name for held in _held.get()):
        yield
        return
    taking: AbstractContextManager[None]
    if engine.name == "sqlite":
        held = _Held(engine, name, None)
        taking = _file_lock(folder, name, wait)
    else:
        held = _Held(engine, name, uuid.uuid4().hex if fenced else None)
        taking = _advisory(held, wait)
    with taking:
        before = _held.set((*_held.get(), held))
        try:
            yield
        finally:
            _held.reset(before)


def require_held(engine: Engine, session: Session) -> None:
    """Raise if a lock of the caller's was lost. Otherwise none can be until the session ends."""
    for held in _held.get():
        if held.engine is engine and held.token:
            query = select(LockHolderRow.token).filter_by(name=held.name)
            if session.scalar(query.with_for_update(read=True)) != held.token:
                raise LockLost(
                    f"Another process took over {held.name} while this one was cut off from "
                    "Postgres, so this one has stopped writing."
                )


@contextmanager
def _file_lock(folder: Path, name: str, wait: bool) -> Iterator[None]:
    try:
        held = FileLock(folder / fingerprint(name)).acquire(blocking=wait)
    except Timeout:
        raise Busy(name) from None
    with held:
        yield


@contextmanager
def _advisory(held: _Held, wait: bool) -> Iterator[None]:
    released = threading.Event()
    connection = _take(held.engine, held.name, wait, held.token)
    keeper = threading.Thread(target=_keep, args=(held, connection, released), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join(10)  # it takes longer only while Postgres is away, and the lock with it


def _take(engine: Engine, name: str, wait: bool, token: str | None = None) -> Connection:
    from sqlalchemy.dialects.postgresql import insert  # which SQLite's users need not wait for

    connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    number = int(fingerprint(name)[:15], 16)
    try:
        # By its defaults, Postgres would keep the lock of a dead machine for two hours.
        connection.execute(
            select(*(func.set_config(*setting, False) for setting in _KEEPALIVE.items()))
        )
        if wait:
            connection.execute(select(func.pg_advisory_lock(number)))
        elif not connection.scalar(select(func.pg_try_advisory_lock(number))):
            raise Busy(name)
        if token:
            row = insert(LockHolderRow).values(name=name, token=token)
            connection.execute(
                row.on_conflict_do_update(index_elements=["name"], set_=row.excluded)
            )
    except Busy:
        connection.close()
        raise
    except BaseException:
        connection.invalidate()  # it may have been granted the lock
        connection.close()
        raise
    return connection


def _keep(held: _Held, first: Connection, released: threading.Event) -> None:
    """After a break the lock is taken again. The token tells whether another had it meanwhile."""
    connection: Connection | None = first
    while connection or not released.wait(_SECONDS_BETWEEN_LOOKS):
        with (
            suppress(Unreachable, Busy, DBAPIError),
            connection or _take(held.engine, held.name, wait=False) as holder,
        ):
            while not released.wait(_SECONDS_BETWEEN_LOOKS):
                holder.execute(select(1))
            if held.token:
                holder.execute(delete(LockHolderRow).filter_by(name=held.name, token=held.token))
            holder.execute(select(func.pg_advisory_unlock_all()))
        connection = None
