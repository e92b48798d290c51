"""Opening SQLite or Postgres, and bringing the tables up to date."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError

from fce_core.runtime.errors import ConnectionLost, FceError, Unreachable
from fce_core.runtime.retries import Service
from fce_core.runtime.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"


def connect(settings: Settings) -> Engine:
    if settings.database_url is None:
        return open_sqlite(settings.home / "fce.db")
    engine = create_engine(
        _postgres_url(settings.database_url.get_secret_value()),
        # Without the second, a query to a vanished machine would wait a quarter of an hour.
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 30_000},
        pool_pre_ping=True,
        max_overflow=-1,  # each lock that is held keeps a connection
    )
    event.listen(engine, "do_connect", partial(_connect, engine, Service()))
    event.listen(engine, "handle_error", _name_the_service)
    return engine


def open_sqlite(file: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(file)), connect_args={"timeout": 60})
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def address(engine: Engine) -> str:
    """Where the database is, with no credentials."""
    url = engine.url
    if engine.name == "sqlite":
        return str(url.database)
    return f"Postgres at {url.host}:{url.port or 5432}/{url.database}"


def has_just_started(engine: Engine) -> bool:
    """If so, processes that are alive may not have taken their locks back yet."""
    if engine.name == "sqlite":
        return False
    with engine.connect() as connection:
        query = text("SELECT now() < pg_postmaster_start_time() + interval '15 seconds'")
        return bool(connection.scalar(query))


def is_current(engine: Engine) -> bool:
    # A revision's id is the number that its file's name starts with.
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return False
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current and current not in known:
        raise FceError(f"The database is from a newer FCE (schema {current}). Upgrade FCE.")
    return bool(current == known[-1])


def migrate(engine: Engine) -> None:
    """In one transaction. The caller holds a lock, as several workers may start at once."""
    # Alembic takes longer to import than most commands take to run.
    from alembic import command, config

    with engine.begin() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN")  # Python's driver begins none for DDL
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
    if engine.name == "sqlite":
        with engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # readers wait for no writer


def _postgres_url(given: str) -> URL:
    try:
        url = make_url(given)
    except (ArgumentError, ValueError):
        url = None
    # An '@' in the host is the tail of a password, which messages would then show.
    if url is None or not url.drivername.startswith("postgres") or "@" in (url.host or ""):
        raise FceError(
            "FCE_DATABASE_URL should read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any '@' in the password written as %40."
        )
    return url.set(drivername="postgresql+psycopg")


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")


def _connect(
    engine: Engine, service: Service, dialect: Any, _: object, arguments: Any, keywords: Any
) -> Any:
    def attempt() -> Any:
        try:
            return dialect.connect(*arguments, **keywords)
        except dialect.loaded_dbapi.OperationalError as error:
            raise Unreachable(_unreachable(engine, error)) from None

    return service.ask(attempt)


def _name_the_service(context: ExceptionContext) -> None:
    is_lost = context.is_disconnect and isinstance(context.sqlalchemy_exception, DBAPIError)
    if is_lost and context.engine and not context.is_pre_ping:
        raise ConnectionLost(_unreachable(context.engine, context.original_exception))


def _unreachable(engine: Engine, error: BaseException) -> str:
    cause = str(error).partition("\n")[0]
    return f"Cannot reach {address(engine)} (FCE_DATABASE_URL): {cause}"
