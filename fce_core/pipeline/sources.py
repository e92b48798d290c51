"""Bringing a source in the object store to a local path."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fce_core.storage.store import Store


def is_remote(source: str) -> bool:
    return source.startswith("s3://")


def is_source(data: str) -> bool:
    """Whether it is a prefix or a path on this machine, and so not a dataset's name."""
    return is_remote(data) or (bool(data) and Path(data).expanduser().exists())


@contextmanager
def local_copy(store: Store, source: str) -> Iterator[Path]:
    """A path as it is, or an `s3://` object or prefix copied for the duration."""
    if not is_remote(source):
        yield Path(source).expanduser()
        return
    from fce_core.storage.s3 import S3

    with TemporaryDirectory(dir=store.scratch) as folder:
        yield S3(store.settings).mirror(source, Path(folder))
