"""Freeing space: deleting runs and datasets, and collecting what nothing refers to."""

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
from fce_core.storage import activity, datasets, registry, shards, splits
from fce_core.storage.keys import BUNDLE_FILE, bundle_key, bundle_manifest_key, run_key, weights_key
from fce_core.storage.locks import Busy
from fce_core.storage.store import Store
from fce_core.storage.tables import (
    DatasetRow,
    EvaluationRow,
    PreparationRow,
    RunEncoderRow,
    RunRow,
    ShardRow,
    SplitRow,
    StudyRow,
    now,
)
from fce_core.text.phrases import listing

_STALE_SECONDS = 24 * 3600

# The exact shapes of FCE's keys and their drafts. A lab may keep its own 'images/' in the bucket.
_RUN = re.compile(r"runs/(r[0-9a-f]{8})/")
_PREDICTIONS = re.compile(r"predictions-[0-9a-f]{8}\.parquet")
_DATA = re.compile(
    r"images/[0-9a-f]{2}/([0-9a-f]{64}|\.[0-9a-f]{32})"
    r"|(datasets|splits)/([0-9a-f]{16}|\.[0-9a-f]{32})\.parquet"
    r"|(weights|embeddings/[0-9a-f]{16})/([0-9a-f]{64}|\.[0-9a-f]{32})\.safetensors"
    r"|features/[0-9a-f]{16}/([0-9a-f]{16}|\.[0-9a-f]{32})\.npy"  # the cache of format 1
)


@dataclass(frozen=True)
class Freed:
    files: int
    bytes: int


def delete_run(store: Store, run: str) -> Freed:
    """Refused while an alias points at the run or a process is working on it.

    Weights that no other run has go with it. Its embeddings are left for `collect`.
    """
    with registry.locked(store), activity.idle(store, run):
        if version := registry.version_of(store, run):
            model = registry.find_model(store, version.name)
            if aliases := model.version(str(version.version)).aliases:
                raise FceError(
                    f"Run {run} is {model.name}@{aliases[0]}. Promote another version first, "
                    "or take the model out of the registry with --model."
                )
        # The row goes first: a crash then leaves files for `gc`, never a row without its files.
        with shards.locked(store):
            with store.session() as session:
                before = set(session.scalars(select(RunEncoderRow.weights)))
                session.execute(delete(RunRow).filter_by(id=run))
                unused = before - set(session.scalars(select(RunEncoderRow.weights)))
            doomed = store.artifacts.sizes(run_key(run, ""))
            weights = store.artifacts.sizes("weights/")
            doomed |= {key: weights[key] for key in map(weights_key, unused) if key in weights}
            return _remove(store, doomed)


def delete_dataset(store: Store, dataset: str, name: str | None = None) -> None:
    """Forget a dataset version that no run uses. Its images are left for `collect`.

    With `name`, the version stays under any other name that it was prepared under.
    """
    of_version = PreparationRow.dataset_id == dataset
    doomed = of_version & (PreparationRow.name == name) if name else of_version
    users = select(RunRow.id).join(PreparationRow).where(doomed)
    with datasets.locked(store), splits.locked(store), store.session() as session:
        if found := session.scalars(users).all():
            raise FceError(f"Dataset {dataset} is used by {listing(found)}. Delete those first.")
        session.execute(delete(PreparationRow).where(doomed))
        if not session.scalar(select(PreparationRow.id).where(of_version).limit(1)):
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
    with datasets.locked(store), splits.locked(store), shards.locked(store):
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
            needed |= set(map(weights_key, session.scalars(select(RunEncoderRow.weights))))
            run_ids = set(session.scalars(select(RunRow.id)))
        images: set[str] = set()
        for version in versions:
            samples = datasets.load_dataset(store, version)
            needed |= datasets.keys_of(version, samples)
            images.update(sample.pixels for sample in samples)
        needed |= _shards_in_use(store, images, dry_run)

        def is_garbage(key: str) -> bool:
            if run := _run_of(key):
                return run not in run_ids
            return bool(_DATA.fullmatch(key)) and key not in needed

        freed = [_remove(store, {key: sizes[key] for key in filter(is_garbage, sizes)}, dry_run)]
    for run in run_ids:
        with suppress(Busy), activity.idle(store, run):
            freed.append(_remove(store, _leftovers(store, run), dry_run))
    freed.append(_clear_home(store, dry_run))
    return Freed(sum(part.files for part in freed), sum(part.bytes for part in freed))


def _shards_in_use(store: Store, images: set[str], dry_run: bool) -> set[str]:
    """Forgets those whose encoder no run has, or none of whose images any dataset has."""
    kept = set()
    with store.session() as session:
        encoders = set(session.scalars(select(RunEncoderRow.encoder_id)))
        for shard in session.scalars(select(ShardRow)).all():
            if shard.encoder_id in encoders and not images.isdisjoint(shard.items):
                kept.add(shard.key)
            elif not dry_run:
                session.delete(shard)
    return kept


def _run_of(key: str) -> str | None:
    return match[1] if (match := _RUN.match(key)) else None


def _leftovers(store: Store, run: str) -> dict[str, int]:
    """Drafts, replaced heads and predictions, and the checkpoints of a run that has its bundle."""
    sizes = store.artifacts.sizes(run_key(run, ""))
    with store.session() as session:
        named = set(session.scalars(select(EvaluationRow.predictions).filter_by(run_id=run)))
    replaceable = set()
    if (manifest := bundle_manifest_key(run)) in sizes:
        replaceable = {".skops", ".safetensors", ".pt"}
        files = BUNDLE_FILE.findall(store.artifacts.path(manifest).read_text(encoding="utf-8"))
        named |= {bundle_key(run, name) for name in files}

    def is_leftover(key: str) -> bool:
        path = PurePosixPath(key)
        is_replaceable = path.suffix in replaceable or _PREDICTIONS.fullmatch(path.name)
        return path.name.startswith(".") or (bool(is_replaceable) and key not in named)

    return {key: size for key, size in sizes.items() if is_leftover(key)}


def _clear_home(store: Store, dry_run: bool) -> Freed:
    """What killed processes left in the scratch folder, and converted networks out of use."""
    sizes = []
    for path in (*store.scratch.iterdir(), *store.home.glob("engines/*")):
        with suppress(FileNotFoundError):
            files = [inner.lstat() for inner in (path, *path.rglob("*"))]
            if time.time() - max(file.st_mtime for file in files) > _STALE_SECONDS:
                sizes += [file.st_size for file in files if S_ISREG(file.st_mode)]
                if not dry_run:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    return Freed(len(sizes), sum(sizes))


def _remove(store: Store, sizes: dict[str, int], dry_run: bool = False) -> Freed:
    for key in () if dry_run else sizes:
        store.artifacts.delete(key)
    return Freed(len(sizes), sum(sizes.values()))
