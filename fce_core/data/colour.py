"""sRGB to CIELAB and back, a channel at a time.

The formulas take tensors on any device. Training compiles these same ones for the CPU.
L is without its offset of −16, which cancels out in Reinhard's method.
"""

from typing import Any

import numpy as np
import torch

Channels = tuple[Any, Any, Any]

# Linear sRGB to CIE XYZ, each row divided by the D65 white point.
_matrix = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / np.array([[0.95047], [1.0], [1.08883]])
_TO_XYZ, _FROM_XYZ = (tuple(map(tuple, m.tolist())) for m in (_matrix, np.linalg.inv(_matrix)))


def to_lab(red: Any, green: Any, blue: Any) -> Channels:
    x, y, z = mixed(_TO_XYZ, linear(red), linear(green), linear(blue))
    x, y, z = root(x), root(y), root(z)
    return 116 * y, 500 * (x - y), 200 * (y - z)


def from_lab(lightness: Any, a: Any, b: Any) -> Channels:
    """Clipped to [0, 1]."""
    y = lightness * (1 / 116)
    red, green, blue = mixed(_FROM_XYZ, cube(y + a * (1 / 500)), cube(y), cube(y - b * (1 / 200)))
    return encoded(red), encoded(green), encoded(blue)


def mixed(m: Any, first: Any, second: Any, third: Any) -> Channels:
    return (
        m[0][0] * first + m[0][1] * second + m[0][2] * third,
        m[1][0] * first + m[1][1] * second + m[1][2] * third,
        m[2][0] * first + m[2][1] * second + m[2][2] * third,
    )


def linear(value: Any) -> Any:
    return above(value, 0.04045, power((value + 0.055) * (1 / 1.055), 2.4), value * (1 / 12.92))


def encoded(value: Any) -> Any:
    value = clip(value, 1e-9, 1.0)
    return above(value, 0.0031308, 1.055 * power(value, 1 / 2.4) - 0.055, 12.92 * value)


def root(value: Any) -> Any:
    return above(value, 0.008856, power(value, 1 / 3), 7.787 * value + 16 / 116)


def cube(value: Any) -> Any:
    return above(value, 0.2068966, value * value * value, (value - 16 / 116) * (1 / 7.787))


def above(value: Any, limit: float, then: Any, otherwise: Any) -> Any:
    return torch.where(value > limit, then, otherwise)


def clip(value: Any, low: float, high: float) -> Any:
    return value.clamp(low, high)


def power(base: Any, exponent: float) -> Any:
    return base**exponent
