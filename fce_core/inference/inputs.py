"""The forms in which images may be given for prediction."""

import os
from collections.abc import Iterable, Iterator
from io import IOBase
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from fce_core.data.files import is_document, walk
from fce_core.runtime.errors import FceError

Source = Path | BinaryIO | Image.Image
Input = Source | str | os.PathLike[str] | np.ndarray


def sources(images: Input | Iterable[Input]) -> Iterator[Source]:
    """Each image by itself, with folders opened."""
    if isinstance(images, Image.Image | IOBase):
        yield images
    elif isinstance(images, np.ndarray) and images.ndim < 4:
        if images.ndim == 3 and (images.dtype != np.uint8 or images.shape[2] not in (3, 4)):
            raise FceError(
                f"Expected a uint8 array (H, W, 3), but got {images.dtype} {images.shape}."
            )
        yield Image.fromarray(images)
    elif isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        yield from (f for f in walk(path) if not is_document(f)) if path.is_dir() else [path]
    elif isinstance(images, Iterable) and not isinstance(images, bytes):
        for image in images:
            yield from sources(image)  # type: ignore[arg-type]
    else:
        raise FceError(
            f"Expected a path, an open file, a PIL image or an array, not {type(images)}."
        )


def name_of(source: Source) -> str | None:
    name = source if isinstance(source, Path) else getattr(source, "name", None)
    return None if name is None else os.fsencode(str(name)).decode(errors="backslashreplace")
