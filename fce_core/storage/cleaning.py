"""Freeing space: deleting runs and datasets, and collecting what nothing refers to."""

import json
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import PurePosixPath
from stat import S_ISREG

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fce_core.runtime.errors import FceError
from fce_core.storage import activity, datasets, registry, runs, splits
from fce_core.storage.artifacts import digest_in
from fce_core.storage.locks import Busy
from fce_core.storage.store import Store
from fce_core.storage.tables import (
    DatasetRow,
    EvaluationRow,
    PreparationRow,
    RunRow,
    SplitRow,
    StudyRow,
    now,
)
from fce_core.text.phrases import listing

_STALE_SECONDS = 24 * 3600

# The exact shapes of FCE's keys and their drafts. A lab may keep its own 'images/' in the bucket.
_RUN = re.compile(r"runs/(r[0-9a-f]{8})/")
_FEATURES = re.compile(r"features/([0-9a-f]{16})/([0-9a-f]{16}|\.[0-9a-f]{32})\.npy")
_DATA = re.compile(
    r"images/[0-9a-f]{2}/([0-9a-f]{64}|\.[0-9a-f]{32})"
    r"|(datasets|splits)/([0-9a-f]{16}|\.[0-9a-f]{32})\.parquet"
)


@dataclass(frozen=True)
class Freed:
    files: int
    bytes: int


def delete_run(store: Store, run: RunRow) -> Freed:
    """Refused while an alias points at the run or a process is working on it."""
    with registry.locked(store), activity.idle(store, run):
        if version := registry.version_of(store, run.id):
            model = registry.find_model(store, version.name)
            if aliases := model.version(str(version.version)).aliases:
                raise FceError(
                    f"Run {run.id} is {model.name}@{aliases[0]}. Promote another version first, "
                    "or take the model out of the registry with --model."
                )
        # The row goes first: a crash then leaves files for `gc`, never a row without its files.
        with store.session() as session:
            session.execute(delete(RunRow).filter_by(id=run.id))
        return _remove(store, store.artifacts.sizes(runs.run_key(run.id, "")))


def delete_dataset(store: Store, dataset: str, name: str | None = None) -> None:
    """Forget a dataset version that no run uses. Its images are left for `collect`.

    With `name`, the version stays under any other name that it was prepared under.
    """
    own = PreparationRow.dataset_id == dataset
    doomed = own & (PreparationRow.name == name) if name else own
    users = select(RunRow.id).join(PreparationRow).where(doomed)
    with datasets.locked(store), splits.locked(store), store.session() as session:
        if found := session.scalars(users).all():
            raise FceError(f"Dataset {dataset} is used by {listing(found)}. Delete those first.")
        session.execute(delete(PreparationRow).where(doomed))
        if not session.scalar(select(PreparationRow.id).where(own).limit(1)):
            _delete_version(session, dataset)


def _delete_version(session: Session, dataset: str) -> None:
    for table in (EvaluationRow, StudyRow, SplitRow):
        session.execute(delete(table).filter_by(dataset_id=dataset))
    session.execute(delete(DatasetRow).filter_by(id=dataset))


def _versions_in_use(store: Store, dry_run: bool) -> list[str]:
    """Forgets what a retraining read and then did not train on, which no name leads to."""
    abandoned = (
        ~PreparationRow.named
        & (PreparationRow.created_at < now() - timedelta(seconds=_STALE_SECONDS))
        & PreparationRow.id.not_in(select(RunRow.preparation_id))
        & PreparationRow.dataset_id.not_in(
            select(EvaluationRow.dataset_id).filter_by(external=True)
        )
    )
    with store.session() as session:
        kept = set(session.scalars(select(PreparationRow.dataset_id).where(~abandoned)))
        if not dry_run:
            session.execute(delete(PreparationRow).where(abandoned))
            for dataset in set(session.scalars(select(DatasetRow.id))) - kept:
                _delete_version(session, dataset)
    return sorted(kept)


def collect(store: Store, dry_run: bool = False) -> Freed:
    """Remove FCE's artifacts that nothing needs. Work in progress and others' files are spared."""
    with datasets.locked(store), splits.locked(store):
        # Files are listed before rows are read, so a file never seems older than its row.
        sizes = store.artifacts.sizes()
        for key in (key for key in sizes if key.startswith("owners/") and key != store.owner_key):
            other = store.artifacts.path(key).read_text()
            raise FceError(
                f"Another database uses these artifacts too ({other}), so nothing was removed. "
                "Check FCE_DATABASE_URL. If that database is gone for good, delete "
                f"{store.artifacts.address(key)}."
            )
        versions = _versions_in_use(store, dry_run)
        with store.session() as session:
            in_use = select(SplitRow.artifact).where(SplitRow.dataset_id.in_(versions))
            needed = set(session.scalars(in_use))
            known_runs = session.scalars(select(RunRow)).all()
        for version in versions:
            needed |= datasets.keys_of(store, version)
        run_ids = {run.id for run in known_runs}
        weights = {d[:16] for key in sizes if _run_of(key) in run_ids and (d := digest_in(key))}

        def is_garbage(key: str) -> bool:
            if run := _run_of(key):
                return run not in run_ids
            if features := _FEATURES.fullmatch(key):
                return features[1] not in weights
            return bool(_DATA.fullmatch(key)) and key not in needed

        freed = [_remove(store, {key: sizes[key] for key in filter(is_garbage, sizes)}, dry_run)]
    for run in known_runs:
        with suppress(Busy), activity.idle(store, run):
            freed.append(_remove(store, _leftovers(store, run.id), dry_run))
    freed.append(_clear_home(store, dry_run))
    return Freed(sum(part.files for part in freed), sum(part.bytes for part in freed))


def _run_of(key: str) -> str | None:
    return match[1] if (match := _RUN.match(key)) else None


def _leftovers(store: Store, run: str) -> dict[str, int]:
    """Drafts, replaced heads and predictions, and the checkpoints of a run that has its bundle."""
    sizes = store.artifacts.sizes(runs.run_key(run, ""))
    with store.session() as session:
        named = set(session.scalars(select(EvaluationRow.predictions).filter_by(run_id=run)))
    replaceable = {".parquet"}
    if (manifest := runs.manifest_key(run)) in sizes:
        replaceable |= {".skops", ".safetensors", ".pt"}
        for member in json.loads(store.artifacts.path(manifest).read_bytes())["members"]:
            files = [
                *member["heads"].values(),
                *map(member.get, ("weights", "projection", "positives", "neighbours")),
            ]
            named |= {runs.bundle_key(run, name) for name in files if name}
    return {
        key: size
        for key, size in sizes.items()
        if (path := PurePosixPath(key)).name.startswith(".")
        or (path.suffix in replaceable and key not in named)
    }


def _clear_home(store: Store, dry_run: bool) -> Freed:
    """What killed processes left in the scratch folder, and converted networks out of use."""
    sizes = []
    for path in (*store.scratch.iterdir(), *store.home.glob("engines/*")):
        with suppress(FileNotFoundError):
            files = [own.lstat() for own in (path, *path.rglob("*"))]
            if time.time() - max(file.st_mtime for file in files) > _STALE_SECONDS:
                sizes += [file.st_size for file in files if S_ISREG(file.st_mode)]
                if not dry_run:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return Freed(len(sizes), sum(sizes))


def _remove(store: Store, sizes: dict[str, int], dry_run: bool = False) -> Freed:
    for key in () if dry_run else sizes:
        store.artifacts.delete(key)
    return Freed(len(sizes), sum(sizes.values()))
