"""Storing dataset versions, their images and their preparations."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import select

from fce_core.data.manifest import read_samples, write_samples
from fce_core.data.samples import Sample, version_id
from fce_core.data.scanning import ImageFacts
from fce_core.errors import FceError
from fce_core.phrases import suggest
from fce_core.storage.store import Store
from fce_core.storage.tables import DatasetRow, ImageRow, PreparationRow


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


def image_paths(store: Store, samples: Iterable[Sample]) -> list[Path]:
    return [store.artifacts.path(_image_key(sample.digest)) for sample in samples]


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
    """The latest preparation under this name, or of this dataset version."""
    matches = (PreparationRow.name == name_or_id) | (PreparationRow.dataset_id == name_or_id)
    with store.session() as session:
        latest = select(PreparationRow).where(matches).order_by(PreparationRow.id.desc()).limit(1)
        if found := session.scalar(latest):
            return found
        names = session.scalars(select(PreparationRow.name).distinct()).all()
    hint = "" if "/" in name_or_id else suggest(name_or_id, names)
    raise FceError(
        f"There is no folder, archive or prepared dataset '{name_or_id}'. {hint}".strip()
    )


def get_preparation(store: Store, preparation: int) -> PreparationRow:
    with store.session() as session:
        return session.get_one(PreparationRow, preparation)


def _image_key(digest: str) -> str:
    return f"images/{digest[:2]}/{digest}"


def _manifest_key(dataset: str) -> str:
    return f"datasets/{dataset}.parquet"
