"""Unpacking a `.zip` or `.tar.gz` of images, within limits and within its folder."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from fce_core.data.files import is_visible
from fce_core.data.names import printable
from fce_core.runtime.errors import FceError

SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_FILES = 1_000_000


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    open: Callable[[], IO[bytes]]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def unpack(archive: Path, folder: Path) -> Path:
    """Write the archive's files under `folder`, and return the root of what it held."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                # A zip lists its sizes up front, so it is refused before anything is written.
                for member in list(_within_limits(_zip_members(zipped), archive)):
                    _write(member, folder, archive)
        else:
            with tarfile.open(archive) as tar:
                for member in _within_limits(_tar_members(tar, archive), archive):
                    _write(member, folder, archive)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FceError(f"Cannot unpack {archive}: {error}.") from error
    top = [path for path in folder.iterdir() if is_visible(path.name)]
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[_Member]:
    for info in zipped.infolist():
        if not info.is_dir():
            yield _Member(info.filename, info.file_size, partial(zipped.open, info))


def _tar_members(tar: tarfile.TarFile, archive: Path) -> Iterator[_Member]:
    for info in tar:
        if info.isfile():
            yield _Member(info.name, info.size, partial(tar.fileobject, tar, info))
        elif not info.isdir():
            raise FceError(
                f"{archive} holds a link or a device, '{info.name}'. "
                "Pack the files themselves (tar --dereference --hard-dereference)."
            )


def _within_limits(members: Iterator[_Member], archive: Path) -> Iterator[_Member]:
    total = 0
    for count, member in enumerate(members, start=1):
        total += member.size
        if total > MAX_UNPACKED_BYTES or count > MAX_FILES:
            raise FceError(
                f"{archive} is over the limit for an archive, {MAX_UNPACKED_BYTES // 2**30} GiB "
                f"or {MAX_FILES:,} files unpacked. Unpack it yourself and give the folder."
            )
        yield member


def safe_target(folder: Path, name: str, source: object) -> Path:
    """Where under `folder` to write a file that an archive or a bucket names."""
    if "\0" in name:
        raise FceError(f"{source} holds '{printable(name)}', and no file's name can have a NUL.")
    # Read as a Windows path, a name shows both kinds of slash and any drive letter.
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise FceError(f"{source} holds '{name}', which points outside it.")
    target = folder.joinpath(*path.parts)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _write(member: _Member, folder: Path, archive: Path) -> None:
    with member.open() as source, safe_target(folder, member.name, archive).open("wb") as file:
        shutil.copyfileobj(source, file)
