"""Naming the faults of a machine, which each library reports in words of its own."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fce_core.runtime.errors import FceError

_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")
_NO_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|Failed to allocate|bad_alloc"
)
_BROKEN_SQLITE = re.compile(r"disk image is malformed|file is not a database")


@contextmanager
def explained() -> Iterator[None]:
    """Turn a full disk, a lack of memory or a damaged database into a message with a way out."""
    try:
        yield
    except FceError:
        raise
    except Exception as error:
        if message := _explanation(error):
            raise FceError(message) from error
        raise


def _explanation(error: Exception) -> str | None:
    from fce_core.runtime.settings import read_settings  # which `fce --help` need not wait for

    home, story = read_settings().home, " ".join(_causes(error))
    is_full = bool(_FULL_DISK.search(story))
    with suppress(OSError):
        is_full |= shutil.disk_usage(home).free < 100_000
    if is_full:
        return (
            f"The disk is full. FCE's own files are in {home}: free space with `fce delete` and "
            "`fce gc`, or move that folder and set FCE_HOME. `fce resume` then continues a run."
        )
    if _NO_MEMORY.search(story):
        return (
            "Memory ran out. Close other programs, or train with a smaller batch or image, as in "
            "--set batch_size=8 --set image_size=160."
        )
    if _BROKEN_SQLITE.search(story):
        return f"The database {home / 'fce.db'} is damaged. Use `fce restore` in a new FCE_HOME."
    return None


def _causes(error: BaseException | None) -> Iterator[str]:
    while error:
        yield f"{type(error).__name__}: {error}"
        error = error.__cause__ or error.__context__
