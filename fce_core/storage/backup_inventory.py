"""A backup's list of its own files, and the check of the database that holds the list.

The list is a table of the backup's `fce.db`. A file beside it could be lost in copying, and the
backup would then pass for one of 0.1.0, which has no list.
"""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path


def write_inventory(file: Path, keys: Iterable[str]) -> None:
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("CREATE TABLE backup_files (key TEXT NOT NULL)")
        connection.executemany("INSERT INTO backup_files VALUES (?)", zip(sorted(keys)))


def read_inventory(file: Path) -> set[str]:
    """Empty for a backup of 0.1.0."""
    with closing(sqlite3.connect(file)) as connection:
        if not _has_table(connection, "backup_files"):
            return set()
        return {key for (key,) in connection.execute("SELECT key FROM backup_files")}


def is_intact(file: Path) -> bool:
    """SQLite itself takes an empty file for a new database, and pads a short last page."""
    try:
        with closing(sqlite3.connect(file)) as connection:
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            return (
                file.stat().st_size % page_size == 0
                and _has_table(connection, "alembic_version")
                and connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            )
    except sqlite3.DatabaseError:
        return False


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return connection.execute(query, [name]).fetchone() is not None
