"""Storing dataset versions, their images and their preparations."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from fce_core.data.manifest import read_samples, write_samples
from fce_core.data.samples import Sample, version_id
from fce_core.data.scanning import ImageFacts
from fce_core.errors import FceError
from fce_core.phrases import suggest
from fce_core.storage.store import Store
from fce_core.storage.tables import DatasetRow, ImageRow, PreparationRow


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
    if not store.artifacts.exists(key := _image_key(digest)):
        store.artifacts.write(key, data)


def image_paths(store: Store, samples: Iterable[Sample]) -> Sequence[Path]:
    return _Fetched(store, [_image_key(sample.digest) for sample in samples])


def image_path(store: Store, digest: str) -> Path:
    return store.artifacts.path(_image_key(digest))


def keys_of(store: Store, dataset: str) -> set[str]:
    """The artifacts that a dataset version is made of."""
    return {_manifest_key(dataset), *(_image_key(s.digest) for s in load_dataset(store, dataset))}


def is_whole(store: Store, dataset: str) -> bool:
    if not store.artifacts.exists(_manifest_key(dataset)):
        return False
    images = {_image_key(sample.digest) for sample in load_dataset(store, dataset)}
    return images <= store.artifacts.sizes("images/").keys()


def locked(store: Store) -> AbstractContextManager[None]:
    """Held while a version is written, since its images are stored before anything names them."""
    return store.lock("the datasets")


def save_dataset(store: Store, samples: Sequence[Sample]) -> str:
    dataset = version_id(samples)
    if not store.artifacts.exists(key := _manifest_key(dataset)):
        with store.artifacts.writing(key) as draft:
            write_samples(draft, samples)
    store.add_if_new(DatasetRow, [{"id": dataset}])
    return dataset


def load_dataset(store: Store, dataset: str) -> list[Sample]:
    return read_samples(store.artifacts.path(_manifest_key(dataset)))[0]


def find_preparation(store: Store, name_or_id: str) -> PreparationRow:
    """The latest preparation under this name, or of this dataset version, or 'latest' of all."""
    matches = (PreparationRow.name == name_or_id) | (PreparationRow.dataset_id == name_or_id)
    with store.session() as session:
        latest = select(PreparationRow).order_by(PreparationRow.id.desc()).limit(1)
        if found := session.scalar(latest if name_or_id == "latest" else latest.where(matches)):
            return found
        names = session.scalars(select(PreparationRow.name).distinct()).all()
    hint = "" if "/" in name_or_id else suggest(name_or_id, names)
    raise FceError(
        f"There is no folder, archive or prepared dataset '{name_or_id}'. {hint}".strip()
    )


def preparation_signed(store: Store, signature: str) -> PreparationRow | None:
    query = select(PreparationRow).filter_by(signature=signature).order_by(PreparationRow.id.desc())
    with store.session() as session:
        return session.scalar(query.limit(1))


def list_preparations(store: Store) -> list[PreparationRow]:
    """The latest preparation of each name and version, newest first."""
    latest = select(func.max(PreparationRow.id)).group_by(
        PreparationRow.name, PreparationRow.dataset_id
    )
    query = select(PreparationRow).where(PreparationRow.id.in_(latest))
    with store.session() as session:
        return list(session.scalars(query.order_by(PreparationRow.id.desc())))


def get_preparation(store: Store, preparation: int) -> PreparationRow:
    with store.session() as session:
        return session.get_one(PreparationRow, preparation)


def _image_key(digest: str) -> str:
    return f"images/{digest[:2]}/{digest}"


def _manifest_key(dataset: str) -> str:
    return f"datasets/{dataset}.parquet"
