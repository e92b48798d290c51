"""Reading every file once: its digest, and what it decodes to."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fce_core.data.decoding import ImageError, decode, is_blank
from fce_core.data.samples import Problem


@dataclass(frozen=True, slots=True)
class ImageFacts:
    digest: str
    pixels: str
    width: int
    height: int
    blank: bool


def scan(
    paths: Mapping[str, Path],
    known: Mapping[str, ImageFacts],
    keep: Callable[[str, bytes], None],
) -> Iterator[ImageFacts | Problem]:
    """A result for each of `paths`, in order, using every core.

    A file whose digest is in `known` is not decoded again. Each usable file's digest and bytes go
    to `keep`, so that what is stored is what was checked.
    """

    def read(name: str) -> ImageFacts | Problem:
        try:
            data = paths[name].read_bytes()
        except OSError as error:
            return Problem("unreadable", name, error.strerror or str(error))
        digest = hashlib.sha256(data).hexdigest()
        try:
            facts = known.get(digest) or _inspect(digest, data)
        except ImageError as error:
            return Problem(error.kind, name, str(error))
        if not facts.blank:
            keep(digest, data)
        return facts

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(read, paths)


def _inspect(digest: str, data: bytes) -> ImageFacts:
    image = decode(io.BytesIO(data))
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(image.tobytes())
    return ImageFacts(digest, pixels.hexdigest()[:32], image.width, image.height, is_blank(image))
