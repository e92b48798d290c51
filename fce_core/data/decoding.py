"""The one decoder, shared by preparation, training and prediction."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from fce_core.data.samples import ProblemKind
from fce_core.runtime.errors import FceError

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
MAX_PIXELS = 50_000_000
MAX_FILE_BYTES = 512 * 2**20
WHOLE_SLIDE_SUFFIXES = frozenset(
    ".svs .ndpi .mrxs .scn .vms .vmu .bif .czi .vsi .isyntax .qptiff .svslide".split()  # noqa: SIM905
)
_TILING = "cut it into tiles first, for example with QuPath or OpenSlide"

# Blank glass varies by less than this many grey levels once sensor noise is averaged away.
_BLANK_STD = 2.0

# Pillow warns at a size above our own limit, which is enforced below with a clearer message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageError(FceError):
    def __init__(self, kind: ProblemKind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


def check_file(path: Path) -> None:
    """Refuse what its name or size rules out, before a byte of it is read."""
    if path.suffix.lower() in WHOLE_SLIDE_SUFFIXES:
        raise ImageError("whole_slide", f"this is a whole-slide file; {_TILING}")
    try:
        size = path.stat().st_size
    except OSError as error:
        raise ImageError("unreadable", error.strerror or str(error)) from error
    if not path.is_file():
        raise ImageError("unreadable", "not a regular file")
    if size > MAX_FILE_BYTES:
        raise _too_large(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")


def decode(source: Path | BinaryIO | Image.Image) -> Image.Image:
    """An upright 8-bit RGB image, whatever form it was saved in."""
    if isinstance(source, Path):
        check_file(source)
    over_limit = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        image = source if isinstance(source, Image.Image) else Image.open(source, formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(f"at {image.width}×{image.height}, {over_limit}")
        if image is source:
            return _to_rgb(ImageOps.exif_transpose(image))
        with image:
            return _to_rgb(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise _too_large(over_limit) from error
    except UnidentifiedImageError as error:
        raise ImageError("unreadable", "not a PNG, JPEG, TIFF, BMP or WebP image") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise ImageError("unreadable", f"cannot be decoded: {error}") from error


def is_blank(image: Image.Image) -> bool:
    """Whether the image is one colour throughout."""
    coarse = image.reduce(max(1, min(image.size) // 48))
    return max(ImageStat.Stat(coarse).stddev) < _BLANK_STD


def _too_large(reason: str) -> ImageError:
    return ImageError("too_large", f"{reason}; if it is a whole slide, {_TILING}")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these at 255, which turns a 16-bit image white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode.startswith("I;16") else _white_level(float(values.max()))
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        glass = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(glass, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _white_level(brightest: float) -> float:
    """32-bit files state no range, so take the smallest common one that holds their values."""
    return next((level for level in (1, 255, 65535) if brightest <= level), brightest)
