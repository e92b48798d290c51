"""Finding the files under a folder that may be images."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from fce_core.runtime.errors import FceError

_SYSTEM_NAMES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "license", "readme"})
# Anything else goes to the decoder, so an image with a wrong extension is read, not passed over.
_DOCUMENT_SUFFIXES = frozenset(
    ".txt .md .pdf .csv .tsv .xls .xlsx .gz .json .xml .yaml .yml .sh .py .log .html".split()  # noqa: SIM905
)


def walk(root: Path) -> Iterator[Path]:
    """Every file under `root` in name order, but for hidden and system files. Follows links."""

    def refuse(error: OSError) -> None:
        raise FceError(f"Cannot list {error.filename}: {error.strerror}.") from error

    visited = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(is_visible, folders))
        yield from (Path(folder, name) for name in sorted(filter(is_visible, names)))


def is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in _SYSTEM_NAMES


def is_document(path: Path) -> bool:
    return path.suffix.lower() in _DOCUMENT_SUFFIXES


def relative_name(path: Path, root: Path) -> str:
    """A name that is the same text on every file system."""
    name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", name)
