"""Batch normalisation and the SiLU after it, as one operation on maps (B, pixels, C)."""

from typing import Any

import torch
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor

from fce_core.training.kernels.lanes import LANES, load, sigmoid, store
from fce_core.training.kernels.launching import kernel


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and biased variance, in float64."""
    # Measured from one pixel's value, so that a large mean does not swamp a small variance.
    origin = x[0, x.shape[1] // 2].detach().float()
    _sum_powers(x, origin, sums := torch.zeros(len(x), 2, x.shape[2]))
    first, second = sums.sum(0, dtype=torch.float64) / (len(x) * x.shape[1])
    return origin + first, (second - first * first).clamp_(min=0)


class Normalise(torch.autograd.Function):
    """`(x − mean) × precision × weight + bias`, then SiLU if `activate`.

    Only `x` is kept for the backward pass, which takes `mean` and `precision` to be its own.
    A row of `x` may hold several pixels.
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        precision: Tensor,
        activate: bool,
    ) -> Tensor:
        scale = weight * precision
        terms = torch.stack([mean, precision, scale, bias])
        terms = terms.repeat(1, x.shape[2] // len(mean))
        context.save_for_backward(x, terms)
        context.activate, context.channels = activate, len(mean)
        _normalise(x, terms, activate, y := torch.empty_like(x))
        return y

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (x, terms), dy = context.saved_tensors, gradients[0].contiguous()
        _sum_gradients(x, dy, terms, context.activate, sums := torch.zeros(len(x), 2, x.shape[2]))
        totals = sums.view(len(x), 2, -1, context.channels).sum((0, 2))
        means = totals.repeat(1, x.shape[2] // context.channels) * (context.channels / x.numel())
        _input_gradient(x, dy, terms, means, context.activate, dx := torch.empty_like(x))
        return dx, totals[1], totals[0], None, None, None


@kernel
def _sum_powers(x: NDArray, origin: NDArray, sums: NDArray) -> None:
    for b in prange(len(x)):
        for p in range(x.shape[1]):
            for c in range(0, x.shape[2], LANES):
                value = load(x, (b, p, c)) - load(origin, (c,))
                store(sums, (b, 0, c), load(sums, (b, 0, c)) + value)
                store(sums, (b, 1, c), load(sums, (b, 1, c)) + value * value)


@kernel
def _normalise(x: NDArray, terms: NDArray, activate: bool, y: NDArray) -> None:
    for b in prange(len(x)):
        for p in range(x.shape[1]):
            for c in range(0, x.shape[2], LANES):
                centred = load(x, (b, p, c)) - load(terms, (0, c))
                z = centred * load(terms, (2, c)) + load(terms, (3, c))
                store(y, (b, p, c), z * sigmoid(z) if activate else z)


@njit(forceinline=True)
def _before_activation(x: Any, dy: Any, terms: Any, at: Any, activate: bool) -> Any:
    """The standardised input, and the gradient on the near side of SiLU."""
    c = at[2]
    centred, gradient = load(x, at) - load(terms, (0, c)), load(dy, at)
    if activate:
        z = centred * load(terms, (2, c)) + load(terms, (3, c))
        s = sigmoid(z)
        gradient = gradient * s * (1 + z * (1 - s))
    return centred * load(terms, (1, c)), gradient


@kernel
def _sum_gradients(x: NDArray, dy: NDArray, terms: NDArray, activate: bool, sums: NDArray) -> None:
    for b in prange(len(x)):
        for p in range(x.shape[1]):
            for c in range(0, x.shape[2], LANES):
                standard, gradient = _before_activation(x, dy, terms, (b, p, c), activate)
                store(sums, (b, 0, c), load(sums, (b, 0, c)) + gradient)
                store(sums, (b, 1, c), load(sums, (b, 1, c)) + gradient * standard)


@kernel
def _input_gradient(
    x: NDArray, dy: NDArray, terms: NDArray, means: NDArray, activate: bool, dx: NDArray
) -> None:
    for b in prange(len(x)):
        for p in range(x.shape[1]):
            for c in range(0, x.shape[2], LANES):
                standard, gradient = _before_activation(x, dy, terms, (b, p, c), activate)
                residual = gradient - load(means, (0, c)) - standard * load(means, (1, c))
                store(dx, (b, p, c), residual * load(terms, (2, c)))
