"""Whether a picture can be H&E tissue at all, from its colours and texture alone.

The checks know nothing of any model's training images, so another lab's stain passes them.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Check = Literal["detail", "noise", "colour", "one_ink", "lines"]

REASONS: dict[Check, str] = {
    "detail": "it shows no detail, like blank glass or a field that is out of focus",
    "noise": "it looks like noise",
    "colour": "its colours are not those of H&E",
    "one_ink": "it is drawn in one ink, like a document or a diagram",
    "lines": "it is laid out in straight lines, like a document or a chart",
}

_SIDE = 128  # pixels are averaged down to about this, which removes sensor noise
_COLOURS = 8000  # about so many pixels are enough to judge the colours by
_BLACK = 40  # darker than any stain: the surround of an eyepiece, or a photograph's shadows


def failed_checks(image: Image.Image) -> list[Check]:
    """Empty for what may be tissue."""
    small = np.asarray(image.reduce(max(1, min(image.size) // _SIDE)))
    rgb = np.ascontiguousarray(small.transpose(2, 0, 1), np.float32)
    pixels = rgb.reshape(3, -1)[:, :: rgb[0].size // _COLOURS | 1]
    lit = pixels.compress(pixels.max(axis=0) > _BLACK, axis=1)
    if min(image.size) < 16 or lit.shape[1] < 100:
        return ["detail"]
    grey = rgb.mean(axis=0)
    across, down = np.diff(grey, axis=1)[:-1], np.diff(grey, axis=0)[:, :-1]
    failed: dict[Check, bool] = {
        "detail": (across * across + down * down > 4**2).mean() < 0.03,
        "noise": _roughness(image) > 0.9,
        "colour": lit.size < 0.4 * pixels.size or _stained_fraction(lit) < 0.5,
        "one_ink": _second_colour(lit) < 0.02,
        "lines": _alignment(across, down) > 0.35,
    }
    return [check for check, has_failed in failed.items() if has_failed]


def _roughness(image: Image.Image) -> float:
    """How much neighbouring pixels differ, against pixels 8 apart. It is 1 for white noise."""
    green = np.asarray(image.getchannel("G"))[:: max(1, image.height // 64)].astype(np.float32)
    near, far = (np.abs(green[:, step:] - green[:, :-step]).mean() for step in (1, 8))
    return float(near / (far + 1e-3))


def _stained_fraction(pixels: NDArray) -> float:
    """Of the darker pixels, the fraction that are pink, purple or the blue of haematoxylin.

    Both stains absorb green. A lamp's tint can hide that, so the colours are also judged against
    the brightest pixels, if those are pale enough to be glass.
    """
    brightness = pixels.sum(axis=0)
    bottom, top = np.sort(brightness)[[len(brightness) // 100, len(brightness) * 95 // 100]]
    darker = pixels.compress(brightness <= bottom + 0.6 * (top - bottom), axis=1)
    glass = pixels.compress(brightness >= top, axis=1).mean(axis=1, keepdims=True)
    fractions = []
    for white in [255, glass] if glass.min() > 0.6 * glass.max() else [255]:
        red, green, blue = np.log(darker * (255 / white) + 8)
        hue = (blue > green) & (green - red < 0.6 * (blue - green))
        fractions.append((hue & (np.maximum(red, blue) - green > 0.03)).mean())
    return float(max(fractions))


def _second_colour(pixels: NDArray) -> float:
    """The colours' spread off their main axis, over that along it. Ink on paper has none."""
    centred = pixels - pixels.mean(axis=1, keepdims=True, dtype=np.float64)
    covariance = np.einsum("in,jn->ij", centred, centred) / pixels.shape[1]
    _, second, first = np.linalg.eigvalsh(covariance).clip(0) ** 0.5
    return float(second / (first + 1e-3))


def _alignment(across: NDArray, down: NDArray) -> float:
    """The largest fraction of the edges' variance that whole rows or columns explain."""
    pairs = ((np.abs(across), 1), (np.abs(down), 0), (down, 1), (across, 0))
    return float(max(edges.mean(axis).var() / (edges.var() + 1e-6) for edges, axis in pairs))
