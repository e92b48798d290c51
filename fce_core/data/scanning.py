"""Reading every file once: its digest, and what it decodes to."""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fce_core.data.decoding import ImageError, decode, is_blank
from fce_core.data.samples import Problem
from fce_core.runtime.threads import in_batches

_FILES_PER_BATCH = 256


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

    for batch in in_batches(read, list(paths), _FILES_PER_BATCH):
        yield from batch


def _inspect(digest: str, data: bytes) -> ImageFacts:
    image = decode(io.BytesIO(data))
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(image.tobytes())
    return ImageFacts(digest, pixels.hexdigest()[:32], image.width, image.height, is_blank(image))
