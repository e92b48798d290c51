"""Attention that reads a map's row and column means, and scales it by their outer product."""

from collections.abc import Callable
from typing import Any

import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fce_core.training.kernels.lanes import LANES, load, store
from fce_core.training.kernels.launching import kernel

Factors = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def attend(x: Tensor, factors: Factors, by_strip: bool, shortcut: float) -> Tensor:
    """`x × (shortcut + rows × columns)` for x (B, H, W, C), where `factors` gives those two.

    It is given the means (B, H, C) and (B, W, C) or, unless `by_strip`, the global mean (B, 1, C)
    twice. What it returns has the same shapes.
    """
    x, rows, columns = _Pool.apply(x, by_strip)
    rows, columns = factors(rows, columns)
    return _Scale.apply(x, rows.float(), columns.float(), shortcut)


class _Pool(torch.autograd.Function):
    """The map passes through, so that the means' gradients can be added to its own in place."""

    @staticmethod
    def forward(context: Any, x: Tensor, by_strip: bool) -> Any:
        batch, height, width, channels = x.shape
        rows, columns = (
            torch.zeros(batch, n if by_strip else 1, channels) for n in (height, width)
        )
        _sum_strips(x, rows, columns)
        context.fractions = [strip.shape[1] / (height * width) for strip in (rows, columns)]
        return x, rows.mul_(context.fractions[0]), columns.mul_(context.fractions[1])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        dx, rows, columns = gradients
        _add_strips(
            dx := dx.contiguous(), rows * context.fractions[0], columns * context.fractions[1]
        )
        return dx, None


class _Scale(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, rows: Tensor, columns: Tensor, shortcut: float) -> Tensor:
        context.save_for_backward(x, rows, columns)
        context.shortcut = shortcut
        _scale(x, rows, columns, shortcut, y := x.new_empty(x.shape))
        return y

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        x, rows, columns = context.saved_tensors
        found = x.new_empty(x.shape), torch.zeros(rows.shape), torch.zeros(columns.shape)
        _scale_gradients(x, gradients[0], rows, columns, context.shortcut, *found)
        return *found, None


# In each kernel, a strip of length 1 stands for every row or column.


@kernel
def _sum_strips(x: NDArray, rows: NDArray, columns: NDArray) -> None:
    for b in prange(len(x)):
        for h in range(x.shape[1]):
            for w in range(x.shape[2]):
                i, j = min(h, rows.shape[1] - 1), min(w, columns.shape[1] - 1)
                for c in range(0, x.shape[3], LANES):
                    value = load(x, (b, h, w, c))
                    store(rows, (b, i, c), load(rows, (b, i, c)) + value)
                    store(columns, (b, j, c), load(columns, (b, j, c)) + value)


@kernel
def _add_strips(x: NDArray, rows: NDArray, columns: NDArray) -> None:
    for b in prange(len(x)):
        for h in range(x.shape[1]):
            for w in range(x.shape[2]):
                i, j = min(h, rows.shape[1] - 1), min(w, columns.shape[1] - 1)
                for c in range(0, x.shape[3], LANES):
                    strips = load(rows, (b, i, c)) + load(columns, (b, j, c))
                    store(x, (b, h, w, c), load(x, (b, h, w, c)) + strips)


@kernel
def _scale(x: NDArray, rows: NDArray, columns: NDArray, shortcut: float, y: NDArray) -> None:
    for b in prange(len(x)):
        for h in range(x.shape[1]):
            for w in range(x.shape[2]):
                i, j = min(h, rows.shape[1] - 1), min(w, columns.shape[1] - 1)
                for c in range(0, x.shape[3], LANES):
                    factor = shortcut + load(rows, (b, i, c)) * load(columns, (b, j, c))
                    store(y, (b, h, w, c), load(x, (b, h, w, c)) * factor)


@kernel
def _scale_gradients(
    x: NDArray,
    dy: NDArray,
    rows: NDArray,
    columns: NDArray,
    shortcut: float,
    dx: NDArray,
    d_rows: NDArray,
    d_columns: NDArray,
) -> None:
    for b in prange(len(x)):
        for h in range(x.shape[1]):
            for w in range(x.shape[2]):
                i, j = min(h, rows.shape[1] - 1), min(w, columns.shape[1] - 1)
                for c in range(0, x.shape[3], LANES):
                    row, column = load(rows, (b, i, c)), load(columns, (b, j, c))
                    gradient = load(dy, (b, h, w, c))
                    store(dx, (b, h, w, c), gradient * (shortcut + row * column))
                    both = gradient * load(x, (b, h, w, c))
                    store(d_rows, (b, i, c), load(d_rows, (b, i, c)) + both * column)
                    store(d_columns, (b, j, c), load(d_columns, (b, j, c)) + both * row)
