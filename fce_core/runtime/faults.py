"""Naming the faults of a machine: a full disk, a lack of memory, a damaged database."""

import errno
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fce_core.runtime.errors import FceError

# SQLite's primary result codes, from https://sqlite.org/rescode.html.
_SQLITE_NOMEM, _SQLITE_CORRUPT, _SQLITE_FULL, _SQLITE_NOTADB = 7, 11, 13, 26

# For native libraries that give only a message: safetensors for the disk, and PyTorch's CPU and
# MPS allocators, CUDA, ONNX Runtime and OpenVINO for memory. None has a type or a code for these.
_FULL_DISK_TEXT = re.compile(r"No space left on device|Disk quota exceeded")
_NO_MEMORY_TEXT = re.compile(r"out of memory|can't allocate memory|Failed to allocate|bad_alloc")

_FEWEST_FREE_BYTES = 100_000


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

    home, causes = read_settings().home, list(_causes(error))
    if any(map(_means_full_disk, causes)) or _has_no_space(home):
        return (
            f"The disk is full. FCE's own files are in {home}: free space with `fce delete` and "
            "`fce gc`, or move that folder and set FCE_HOME. `fce resume` then continues a run."
        )
    if any(map(_means_no_memory, causes)):
        return (
            "Memory ran out. Close other programs, or train with a smaller batch or image, as in "
            "--set batch_size=8 --set image_size=160."
        )
    if any(_sqlite_code(cause) in (_SQLITE_CORRUPT, _SQLITE_NOTADB) for cause in causes):
        return f"The database {home / 'fce.db'} is damaged. Use `fce restore` in a new FCE_HOME."
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _means_full_disk(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if code := _sqlite_code(error):
        return code == _SQLITE_FULL
    return bool(_FULL_DISK_TEXT.search(str(error)))


def _means_no_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    if code := _sqlite_code(error):
        return code == _SQLITE_NOMEM
    return bool(_NO_MEMORY_TEXT.search(str(error)))


def _sqlite_code(error: BaseException) -> int:
    """The primary code, which is the extended code's low byte. 0 if the error is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _has_no_space(folder: Path) -> bool:
    """Some libraries report a full disk as just a failed write."""
    try:
        return shutil.disk_usage(folder).free < _FEWEST_FREE_BYTES
    except OSError:
        return False
