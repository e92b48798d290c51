"""Backing a store up into a folder, and restoring one. Either may be embedded or a service.

A backup is laid out as an embedded store is: `fce.db` beside `artifacts`.
"""

import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Engine, func, insert, select

from fce_core.errors import FceError
from fce_core.progress import progress
from fce_core.storage import database, datasets, registry, splits
from fce_core.storage.artifacts import Artifacts, Damaged, FolderArtifacts
from fce_core.storage.store import Store
from fce_core.storage.tables import Base, IdentityRow

Rows = dict[str, list[dict[str, Any]]]

# A restored database is a new one, with an identity of its own.
_TABLES = [table for table in Base.metadata.sorted_tables if table is not IdentityRow.__table__]
# Features are extracted again when they are needed. The bucket may hold a lab's own files too.
_FOLDERS = ("datasets/", "splits/", "runs/", "batches/")


@dataclass(frozen=True)
class Copied:
    runs: int
    files: int


def back_up(store: Store, folder: Path) -> Copied:
    """Training may go on meanwhile. Preparing, registering and deleting wait."""
    if folder.exists() and any(folder.iterdir()):
        raise FceError(f"{folder} is not empty. Give a new folder for each backup.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".unfinished-backup-") as parent:
        (draft := Path(parent, "backup")).mkdir(mode=0o700)
        with registry.locked(store), datasets.locked(store), splits.locked(store):
            # The rows come first, as whatever a row names was stored before it.
            rows, copied = _read(store.engine), set[str]()
            target = FolderArtifacts(draft / "artifacts")
            versions = [row["id"] for row in rows["datasets"]]
            needed = {key for version in versions for key in datasets.keys_of(store, version)}
            # A manifest that is written meanwhile names files that the last listing lacked.
            while keys := (needed | _listed(store.artifacts, _FOLDERS)) - copied:
                _copy(keys, store.artifacts, target, needed)
                copied |= keys
        named = (row["predictions"] for row in rows["evaluations"])
        if not all(map(target.exists, named)):
            raise FceError("A run's predictions are missing or were just replaced. Try again.")
        with _opened(draft / "fce.db") as engine:
            _write(engine, rows)
        draft.replace(folder)
    return Copied(len(rows["runs"]), len(copied))


def restore(store: Store, folder: Path) -> Copied:
    """Into a store with no data. The rows come last, so a broken restore can be repeated."""
    if not (folder / "fce.db").is_file():
        raise FceError(f"{folder} is not a backup: it has no fce.db.")
    with datasets.locked(store), TemporaryDirectory(dir=store.scratch) as scratch:
        if any(_read(store.engine).values()):
            raise FceError(
                f"{database.address(store.engine)} already holds data. Restore into a new "
                "FCE_HOME, or a new database and bucket."
            )
        # A copy, so that the backup of an older release is migrated and yet left as it is.
        for file in folder.glob("fce.db*"):
            shutil.copyfile(file, Path(scratch, file.name))
        with _opened(Path(scratch, "fce.db")) as engine:
            rows = _read(engine)
        source = FolderArtifacts(folder / "artifacts")
        keys = _listed(source, ["images/", *_FOLDERS])
        _copy(keys, source, store.artifacts, keys)
        _write(store.engine, rows)
    return Copied(len(rows["runs"]), len(keys))


@contextmanager
def _opened(file: Path) -> Iterator[Engine]:
    engine = database.open_sqlite(file)
    try:
        if not database.is_current(engine):
            database.migrate(engine)
        yield engine
    finally:
        engine.dispose()


def _read(engine: Engine) -> Rows:
    """All the tables as they were at one moment."""
    with engine.connect() as connection:
        if engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        return {t.name: list(map(dict, connection.execute(select(t)).mappings())) for t in _TABLES}


def _write(engine: Engine, rows: Rows) -> None:
    with engine.begin() as connection:
        for table in (table for table in _TABLES if rows[table.name]):
            connection.execute(insert(table), rows[table.name])
            if engine.name != "sqlite" and (counter := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, counter.name)
                connection.execute(select(func.setval(sequence, func.max(counter))))


def _listed(artifacts: Artifacts, folders: Iterable[str]) -> set[str]:
    keys = (key for folder in folders for key in artifacts.sizes(folder))
    return {key for key in keys if not PurePosixPath(key).name.startswith(".")}  # no drafts


def _copy(keys: set[str], source: Artifacts, target: Artifacts, needed: set[str]) -> None:
    def copy(key: str) -> None:
        try:
            with target.writing(key) as draft:
                shutil.copyfile(source.path(key), draft)
        except (Damaged, FileNotFoundError):
            if key in needed or source.exists(key):  # a checkpoint may have gone since the listing
                raise

    with ThreadPoolExecutor(8) as pool, progress("Copying", len(keys)) as report:
        for done, _ in enumerate(pool.map(copy, sorted(keys)), start=1):
            report(done)
