"""Opening the database, and bringing its tables up to date."""

import sqlite3
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, text

from fce_core.errors import FceError

MIGRATIONS = Path(__file__).parent / "migrations"


def connect(home: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(home / "fce.db")), connect_args={"timeout": 60}
    )
    event.listen(engine, "connect", _configure_sqlite)
    with FileLock(home / "fce.db.lock"), engine.begin() as connection:
        _migrate(connection)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")  # readers do not wait for a writer
    connection.execute("PRAGMA foreign_keys=ON")


def _migrate(connection: Connection) -> None:
    # A revision's id is the number that its file's name starts with.
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if current == known[-1]:
            return
        if current and current not in known:
            raise FceError(f"The database is from a newer FCE (schema {current}). Upgrade FCE.")
    # Alembic takes longer to import than most commands take to run.
    from alembic import command, config

    # Python's SQLite driver begins no transaction for DDL, so a crash would leave half a schema.
    connection.exec_driver_sql("BEGIN")
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
