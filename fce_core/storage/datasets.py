"""Storing dataset versions, their images and their preparations."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import func, select, update

from fce_core.data.audit import Audit
from fce_core.data.manifest import read_samples, write_samples
from fce_core.data.samples import Sample, version_id
from fce_core.data.scanning import ImageFacts
from fce_core.data.sources import SourceOptions
from fce_core.runtime.errors import FceError
from fce_core.runtime.threads import in_batches
from fce_core.storage.store import Store
from fce_core.storage.tables import DatasetRow, ImageRow, PreparationRow
from fce_core.text.phrases import listing, suggest


@dataclass(frozen=True)
class Reading:
    """What the files of a source gave."""

    dataset_id: str
    synthetic: bool
    audit: Audit


@dataclass(frozen=True)
class Preparation(Reading):
    """A reading under a name. It is not `named` while it is on trial."""

    id: int
    name: str
    source: str
    options: SourceOptions
    named: bool
    created_at: datetime


@dataclass(frozen=True)
class _Fetched(Sequence[Path]):
    """Each file is fetched when it is asked for, so a dataset may be larger than the cache."""

    store: Store
    keys: list[str]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Fetched(self.store, self.keys[index])
        return self.store.artifacts.path(self.keys[index])


def known_images(store: Store) -> dict[str, ImageFacts]:
    with store.session() as session:
        rows = session.execute(select(ImageRow.__table__)).mappings()
        return {row["digest"]: ImageFacts(**row) for row in rows}


def remember_images(store: Store, images: Iterable[ImageFacts]) -> None:
    store.add_if_new(ImageRow, map(asdict, images))


def keep_image(store: Store, digest: str, data: bytes) -> None:
    """Copy a file into the store, so that its versions outlive changes to the source."""
    if not store.artifacts.is_intact(key := image_key(digest)):
        store.artifacts.write(key, data)


def image_paths(store: Store, samples: Iterable[Sample]) -> Sequence[Path]:
    return _Fetched(store, [image_key(sample.digest) for sample in samples])


def image_path(store: Store, digest: str) -> Path:
    return store.artifacts.path(image_key(digest))


def keys_of(dataset: str, samples: Iterable[Sample]) -> set[str]:
    """The artifacts that a dataset version is made of."""
    return {manifest_key(dataset), *(image_key(s.digest) for s in samples)}


def is_whole(store: Store, dataset: str) -> bool:
    """Whether its manifest and each of its images are stored, and match their digests."""
    if not store.artifacts.is_intact(manifest_key(dataset)):
        return False
    keys = list(keys_of(dataset, load_dataset(store, dataset)))
    return all(map(all, in_batches(store.artifacts.is_intact, keys, 1024)))


def locked(store: Store) -> AbstractContextManager[None]:
    """Held while a version is written, since its images are stored before anything names them."""
    return store.lock("the datasets")


def save_dataset(store: Store, samples: Sequence[Sample]) -> str:
    dataset = version_id(samples)
    if not store.artifacts.is_intact(key := manifest_key(dataset)):
        with store.artifacts.writing(key) as draft:
            write_samples(draft, samples)
    store.add_if_new(DatasetRow, [{"id": dataset}])
    return dataset


def load_dataset(store: Store, dataset: str) -> list[Sample]:
    return read_samples(store.artifacts.path(manifest_key(dataset)))[0]


def add_preparation(
    store: Store,
    reading: Reading,
    name: str,
    source: str,
    options: SourceOptions,
    signature: str | None,
    named: bool,
) -> Preparation:
    row = PreparationRow(
        dataset_id=reading.dataset_id,
        synthetic=reading.synthetic,
        audit=reading.audit.model_dump(),
        name=name,
        source=source,
        options=options.model_dump(),
        signature=signature,
        named=named,
    )
    with store.session() as session:
        session.add(row)
    return _as_preparation(row)


def find_preparation(store: Store, reference: str, at: datetime | None = None) -> Preparation:
    """By a dataset's name, a version's id, `name@version` or 'latest', as they were `at` a time."""
    query = select(PreparationRow).order_by(PreparationRow.named.desc(), PreparationRow.id.desc())
    named = query.filter_by(named=True)
    if at:
        named = named.where(PreparationRow.created_at <= at)
    name, _, version = reference.rpartition("@")
    meanings = [
        named if reference == "latest" else named.filter_by(name=reference),
        query.filter_by(name=name, dataset_id=version),
    ]
    if len(names := names_of(store, reference)) > 1:
        choices = listing(f"{name}@{reference}" for name in names)
        raise FceError(f"Several datasets have the version {reference}. Choose from: {choices}.")
    with store.session() as session:
        for meaning in (*meanings, query.filter_by(dataset_id=reference)):
            if found := session.scalar(meaning.limit(1)):
                return _as_preparation(found)
    hint = "" if "/" in reference else suggest(reference, names_of(store))
    raise FceError(f"There is no folder, archive or prepared dataset '{reference}'. {hint}".strip())


def is_prepared(store: Store, reference: str) -> bool:
    version = reference.rpartition("@")[2]
    return reference in ("latest", *names_of(store)) or bool(names_of(store, version))


def names_of(store: Store, dataset: str | None = None) -> list[str]:
    """The names that this version, or any, was prepared under."""
    query = select(PreparationRow.name).filter_by(named=True).distinct()
    if dataset is not None:
        query = query.filter_by(dataset_id=dataset)
    with store.session() as session:
        return sorted(session.scalars(query))


def exact_reference(preparation: Preparation) -> str:
    """What `find_preparation` takes for this dataset, whatever is prepared later."""
    return f"{preparation.name}@{preparation.dataset_id}"


def preparation_signed(store: Store, signature: str) -> Preparation | None:
    query = select(PreparationRow).filter_by(signature=signature).order_by(PreparationRow.id.desc())
    with store.session() as session:
        row = session.scalar(query.limit(1))
    return _as_preparation(row) if row else None


def list_preparations(store: Store) -> list[Preparation]:
    """The latest preparation of each name and version, newest first."""
    latest = select(func.max(PreparationRow.id)).filter_by(named=True)
    latest = latest.group_by(PreparationRow.name, PreparationRow.dataset_id)
    query = select(PreparationRow).where(PreparationRow.id.in_(latest))
    with store.session() as session:
        return list(map(_as_preparation, session.scalars(query.order_by(PreparationRow.id.desc()))))


def get_preparation(store: Store, preparation: int) -> Preparation:
    with store.session() as session:
        row = session.get(PreparationRow, preparation)
    if row is None:
        raise FceError("The dataset that was asked for has been deleted since. Prepare it again.")
    return _as_preparation(row)


def give_name(store: Store, preparation: int) -> None:
    """End a reading's trial: its name means it, unless a later one has been prepared."""
    with store.session() as session:
        session.execute(update(PreparationRow).filter_by(id=preparation).values(named=True))


def image_key(digest: str) -> str:
    return f"images/{digest[:2]}/{digest}"


def manifest_key(dataset: str) -> str:
    return f"datasets/{dataset}.parquet"


def _as_preparation(row: PreparationRow) -> Preparation:
    return Preparation(
        dataset_id=row.dataset_id,
        synthetic=row.synthetic,
        audit=Audit(**row.audit),
        id=row.id,
        name=row.name,
        source=row.source,
        options=SourceOptions(**row.options),
        named=row.named,
        created_at=row.created_at,
    )
