"""Depthwise convolution of maps (B, H, W, C).

oneDNN has no fast bfloat16 backward pass for strided or 5×5 ones. Here, 16 channels of one image
are copied to a padded float32 plane that stays in the cache, and all three passes are the same
correlation on such planes.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor

from fce_core.training.kernels.lanes import LANES, load, store, zeros
from fce_core.training.kernels.launching import kernel

_RUN = 7  # outputs that are summed at once, so that no multiplication waits for the last


class Depthwise(torch.autograd.Function):
    """`weight` is (C, KH, KW), `corner` the padding above and to the left, `size` the output's."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        stride: int,
        corner: tuple[int, int],
        size: tuple[int, int],
    ) -> Tensor:
        taps = weight.float().unflatten(0, (-1, LANES)).permute(0, 2, 3, 1).contiguous()
        context.save_for_backward(x, taps)
        context.stride, context.corner = stride, corner
        _convolve(x, taps, 1, stride, *corner, y := x.new_empty(len(x), *size, x.shape[3]))
        return y

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (x, taps), dy = context.saved_tensors, gradients[0].contiguous()
        (top, left), (_, height, width, _) = context.corner, taps.shape
        dx, mirrored = x.new_empty(x.shape), taps.flip(1, 2)
        _convolve(dy, mirrored, context.stride, 1, height - 1 - top, width - 1 - left, dx)
        _tap_gradients(x, dy, context.stride, top, left, each := torch.empty(len(x), *taps.shape))
        return dx, each.sum(0).permute(0, 3, 1, 2).flatten(0, 1), None, None, None


@njit
def _new_plane(taps: Any, spacing: int, outputs: Any, stride: int) -> Any:
    """Zeros (rows, columns × 16), large enough for `_correlate` to read whole runs."""
    runs = -(-outputs[1] // _RUN) * _RUN
    height = (outputs[0] - 1) * stride + (taps[0] - 1) * spacing + 1
    width = ((runs - 1) * stride + (taps[1] - 1) * spacing + 1) * LANES
    # A vector that straddles two cache lines takes twice as long to read.
    memory = np.zeros(height * width + LANES, np.float32)
    start = -np.intp(memory.ctypes.data) // 4 % LANES
    return memory[start : start + height * width].reshape(height, width)


# These hold no reference to their arrays, as counting those is slow across threads.


@njit(_nrt=False, error_model="numpy")
def _fill(plane: Any, image: Any, c: int, spread: int, top: int, left: int) -> None:
    """Copy 16 channels of an image into a plane, `spread` apart, as far as they fit."""
    columns = min(image.shape[1], (plane.shape[1] // LANES - 1 - left) // spread + 1)
    for h in range(min(image.shape[0], (plane.shape[0] - 1 - top) // spread + 1)):
        for w in range(columns):
            store(plane, (top + h * spread, (left + w * spread) * LANES), load(image, (h, w, c)))


@njit(_nrt=False, forceinline=True)
def _correlate(
    plane: Any, taps: Any, width: int, spacing: int, stride: int, out: Any, c: int
) -> None:
    """`out[h, w] = Σ taps[i, j] × plane[h × stride + i × spacing, w × stride + j × spacing]`."""
    step = stride * LANES
    for h in range(out.shape[0]):
        for w in range(0, out.shape[1], _RUN):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = zeros()
            for i in range(len(taps)):
                for j in range(width):
                    tap = load(taps, (i, j, 0))
                    row, first = h * stride + i * spacing, w * step + j * spacing * LANES
                    s0 += tap * load(plane, (row, first))
                    s1 += tap * load(plane, (row, first + step))
                    s2 += tap * load(plane, (row, first + 2 * step))
                    s3 += tap * load(plane, (row, first + 3 * step))
                    s4 += tap * load(plane, (row, first + 4 * step))
                    s5 += tap * load(plane, (row, first + 5 * step))
                    s6 += tap * load(plane, (row, first + 6 * step))
            sums = (s0, s1, s2, s3, s4, s5, s6)
            for k in range(_RUN):
                if w + k < out.shape[1]:
                    store(out, (h, w + k, c), sums[k])


@njit(_nrt=False)
def _convolve_image(
    image: Any, taps: Any, plane: Any, spread: int, stride: int, top: int, left: int, out: Any
) -> None:
    width = taps.shape[2]
    for block in range(len(taps)):
        c = block * LANES
        _fill(plane, image, c, spread, top, left)
        # With constants for the usual shapes, the loops unroll and share what they read.
        if stride == 1 and width == 3:
            _correlate(plane, taps[block], 3, 1, 1, out, c)
        elif stride == 1 and width == 5:
            _correlate(plane, taps[block], 5, 1, 1, out, c)
        else:
            _correlate(plane, taps[block], width, 1, stride, out, c)


@njit(_nrt=False)
def _image_tap_gradients(
    image: Any, dy: Any, plane: Any, taps: Any, stride: int, top: int, left: int, out: Any
) -> None:
    for block in range(len(out)):
        _fill(plane, image, block * LANES, 1, top, left)
        for h in range(dy.shape[0]):
            for w in range(dy.shape[1]):
                store(taps, (h, w, 0), load(dy, (h, w, block * LANES)))
        _correlate(plane, taps, dy.shape[1], stride, 1, out[block], 0)


@kernel
def _convolve(
    x: NDArray, taps: NDArray, spread: int, stride: int, top: int, left: int, y: NDArray
) -> None:
    for b in prange(len(x)):
        plane = _new_plane(taps.shape[1:3], 1, y.shape[1:3], stride)
        _convolve_image(x[b], taps, plane, spread, stride, top, left, y[b])


@kernel
def _tap_gradients(
    x: NDArray, dy: NDArray, stride: int, top: int, left: int, each: NDArray
) -> None:
    for b in prange(len(x)):
        plane = _new_plane(dy.shape[1:3], stride, each.shape[2:4], 1)
        taps = _new_plane((1, 1), 1, dy.shape[1:3], 1)
        taps = taps.reshape(len(taps), -1, LANES)
        _image_tap_gradients(x[b], dy[b], plane, taps, stride, top, left, each[b])
