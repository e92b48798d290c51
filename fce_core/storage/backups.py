"""Backing a store up into a folder, and restoring one. Either may be embedded or a service.

A backup is laid out as an embedded store is: `fce.db` beside `artifacts`.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Engine, func, insert, select

from fce_core.data.names import printable
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import progress
from fce_core.storage import database, datasets, registry, splits
from fce_core.storage.artifacts import Artifacts, Damaged, FolderArtifacts
from fce_core.storage.backup_drafts import draft_in, is_draft
from fce_core.storage.backup_inventory import is_intact, read_inventory, write_inventory
from fce_core.storage.references import Rows, referenced_keys
from fce_core.storage.store import Store
from fce_core.storage.tables import Base, IdentityRow, LockHolderRow, RequestRow, ShardRow
from fce_core.text.phrases import counted, listing

# A restored database is a new one: with an identity of its own, no locks and no flow runs.
# Embeddings are computed again when they are needed.
_LEFT_OUT = [row.__table__ for row in (IdentityRow, LockHolderRow, RequestRow, ShardRow)]
_TABLES = [table for table in Base.metadata.sorted_tables if table not in _LEFT_OUT]
# Images and weights are copied as rows name them. The bucket may hold a lab's own files too.
_FOLDERS = ("datasets/", "splits/", "runs/", "batches/")


@dataclass(frozen=True)
class Copied:
    runs: int
    files: int


def back_up(store: Store, folder: Path) -> Copied:
    """Training may go on meanwhile. Preparing, registering and deleting wait."""
    folder = folder.resolve()
    _require_empty(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with draft_in(folder.parent) as draft:
        with registry.locked(store), datasets.locked(store), splits.locked(store):
            # The rows come first, as whatever a row names was stored before it.
            rows = _read(store.engine)
            keys = _copy_out(rows, store.artifacts, FolderArtifacts(draft / "artifacts"))
        # Under another name until it is whole, since `fce.db` is what makes a folder a backup.
        with _opened(file := draft / "unfinished.db") as engine:
            _write(engine, rows)
        write_inventory(file, keys)
        file.replace(draft / "fce.db")
        _require_empty(folder)  # another backup may have taken the name meanwhile
        draft.replace(folder)
    return Copied(len(rows["runs"]), len(keys))


def restore(store: Store, folder: Path) -> Copied:
    """Into a store with no data, once the whole backup is checked.

    The rows are written last, so a broken restore can be repeated.
    """
    if is_draft(folder):
        raise FceError(f"{folder} is an unfinished backup, which cannot be restored.")
    if not (folder / "fce.db").is_file():
        raise FceError(f"{folder} is not a backup: it has no fce.db.")
    with datasets.locked(store):
        if any(_read(store.engine).values()):
            raise FceError(
                f"{database.address(store.engine)} already holds data. Restore into a new "
                "FCE_HOME, or a new database and bucket."
            )
        rows, inventory = _read_backup(folder, store.scratch)
        source = FolderArtifacts(folder / "artifacts")
        keys = _listed(source, ["images/", "weights/", *_FOLDERS])
        intact = _each("Checking", keys, source.is_intact)
        missing = (referenced_keys(rows, source, intact) | inventory) - keys
        faults = [f"artifacts/{key} is missing" for key in sorted(missing)]
        faults += [f"artifacts/{key} is damaged" for key in sorted(keys - intact)]
        if faults:
            raise _not_whole(folder, faults)
        _each("Copying", keys, partial(_copy, source, store.artifacts))
        _write(store.engine, rows)
    return Copied(len(rows["runs"]), len(keys))


def _require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FceError(f"{folder} is not empty. Give a new folder for each backup.")


def _copy_out(rows: Rows, source: Artifacts, target: Artifacts) -> set[str]:
    """Copy what the store holds, and require all that the copy refers to. Returns its keys."""
    tried, copied = set[str](), set[str]()
    while True:
        # By the copied manifests, as a run that is being trained may replace its own meanwhile.
        needed = referenced_keys(rows, target, copied)
        keys = (needed | _listed(source, _FOLDERS)) - tried
        if not keys:
            break
        copied |= _each("Copying", keys, partial(_copy_if_present, source, target))
        tried |= keys
    if missing := sorted(needed - copied):
        raise FceError(
            f"No backup was made, as the store is missing {counted(len(missing), 'file')}: "
            f"{listing(map(source.address, missing))}. Put back what is missing from an earlier "
            "backup, or remove the run or dataset with `fce delete`. If a run was being scored "
            "just now, try again."
        )
    return copied


def _read_backup(folder: Path, scratch: Path) -> tuple[Rows, set[str]]:
    """The backup's rows, and its inventory."""
    # A copy, so that the backup of an older release is migrated and yet left as it is.
    with TemporaryDirectory(dir=scratch) as copy:
        for part in folder.glob("fce.db*"):
            shutil.copyfile(part, Path(copy, part.name))
        if not is_intact(file := Path(copy, "fce.db")):
            raise _not_whole(folder, ["fce.db is damaged or cut short"])
        inventory = read_inventory(file)
        with _opened(file) as engine:
            return _read(engine), inventory


def _not_whole(folder: Path, faults: list[str]) -> FceError:
    return FceError(
        f"The backup {folder} is not whole, so nothing was restored: {listing(faults)}. "
        "Copy it again, with its hidden .sha256 files, or restore another."
    )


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
            values = rows[table.name]
            if engine.name != "sqlite":
                values = list(map(_without_nul, values))
            connection.execute(insert(table), values)
            if engine.name != "sqlite" and (counter := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, counter.name)
                connection.execute(select(func.setval(sequence, func.max(counter))))


def _without_nul(row: dict[str, Any]) -> dict[str, Any]:
    """SQLite took names with NUL in 0.1.0. Postgres takes it in JSON, but not in a text column."""
    return {
        column: value.replace("\0", printable("\0")) if isinstance(value, str) else value
        for column, value in row.items()
    }


def _listed(artifacts: Artifacts, folders: Iterable[str]) -> set[str]:
    keys = (key for folder in folders for key in artifacts.sizes(folder))
    return {key for key in keys if not PurePosixPath(key).name.startswith(".")}  # no drafts


def _each(title: str, keys: set[str], succeeds: Callable[[str], object]) -> set[str]:
    """Run `succeeds` on the keys in threads, and return those for which it is true."""
    ordered, found = sorted(keys), set()
    with ThreadPoolExecutor(8) as pool, progress(title, len(keys)) as report:
        for index, success in enumerate(pool.map(succeeds, ordered)):
            if success:
                found.add(ordered[index])
            report(index + 1)
    return found


def _copy(source: Artifacts, target: Artifacts, key: str) -> None:
    with target.writing(key) as draft:
        shutil.copyfile(source.path(key), draft)


def _copy_if_present(source: Artifacts, target: Artifacts, key: str) -> bool:
    """A checkpoint may have gone since the listing."""
    try:
        _copy(source, target, key)
    except (Damaged, FileNotFoundError):
        if source.exists(key):
            raise
        return False
    return True
