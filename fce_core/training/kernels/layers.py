"""Putting the kernels under a network's layers. Its weights and their names stay as they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from timm.layers.padding import get_same_padding
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn

from fce_core.models.multiscale_ela import MultiscaleELA
from fce_core.training.kernels.attention import attend
from fce_core.training.kernels.depthwise import Depthwise
from fce_core.training.kernels.lanes import LANES
from fce_core.training.kernels.launching import suits
from fce_core.training.kernels.norm import Normalise, moments


@contextmanager
def fused(network: nn.Module) -> Iterator[None]:
    """Inside the block, each layer that has a kernel uses it on the inputs that it suits."""
    changed = [
        (layer, forward)
        for layer in network.modules()
        if (forward := _forward_for(layer)) and "forward" not in vars(layer)
    ]
    for layer, forward in changed:
        layer.forward = partial(forward, layer)
    try:
        yield
    finally:
        for layer, _ in changed:
            del layer.forward


def _forward_for(layer: Any) -> Callable[[Any, Tensor], Tensor] | None:
    kind = type(layer)
    if kind is BatchNormAct2d and layer.affine and layer.track_running_stats and layer.momentum:
        return _batch_norm if type(layer.drop) is nn.Identity else None
    if kind in (nn.Conv1d, nn.Conv2d, Conv2dSame):
        is_depthwise = layer.groups == layer.in_channels == layer.out_channels > 1
        is_plain = set(layer.dilation) == {1} and len(set(layer.stride)) == 1
        pads = zip(layer.padding, layer.kernel_size, strict=False)
        is_padded = layer.padding_mode == "zeros" and all(p in range(k) for p, k in pads)
        return _depthwise if is_depthwise and is_plain and is_padded else None
    return {MultiscaleELA: _multiscale_ela, SqueezeExcite: _squeeze_excite}.get(kind)


def _batch_norm(layer: Any, x: Tensor) -> Tensor:
    batch, channels, height, width = x.shape
    together = 1 if channels % LANES == 0 else 2  # two pixels of 24 channels fill three vectors
    needs_other_gradient = not layer.training and torch.is_grad_enabled()
    if not suits(x, channels * together) or height * width % together or needs_other_gradient:
        return BatchNormAct2d.forward(layer, x)
    rows = x.permute(0, 2, 3, 1).contiguous().view(batch, -1, channels * together)
    mean, variance = layer.running_mean, layer.running_var
    if layer.training:
        mean, variance = moments(rows)
        if together > 1:
            means = mean.view(together, -1)
            mean, variance = means.mean(0), variance.view_as(means).mean(0) + means.var(0, False)
        mean, variance, count = mean.float(), variance.float(), batch * height * width
        layer.running_mean.lerp_(mean, layer.momentum)
        layer.running_var.lerp_(variance * (count / (count - 1)), layer.momentum)
        layer.num_batches_tracked.add_(1)
    is_silu, precision = isinstance(layer.act, nn.SiLU), (variance + layer.eps).rsqrt()
    y = Normalise.apply(rows, layer.weight, layer.bias, mean, precision, is_silu)
    y = y.view(batch, height, width, channels).permute(0, 3, 1, 2)
    return y if is_silu else layer.act(y.clone() if getattr(layer.act, "inplace", False) else y)


def _depthwise(layer: Any, x: Tensor) -> Tensor:
    if not suits(x, x.shape[1]):
        with torch.autocast("cpu", enabled=False):  # oneDNN's bfloat16 is up to 90 times slower
            return type(layer).forward(layer, x.float()).to(x.dtype)
    is_strip, stride = x.dim() == 3, layer.stride[0]
    maps, weight = (x[:, :, None], layer.weight) if is_strip else (x, layer.weight[:, 0])
    sides = list(zip(maps.shape[2:], weight.shape[1:], strict=True))
    if isinstance(layer, Conv2dSame):
        margins = [get_same_padding(side, taps, stride, 1) for side, taps in sides]
    else:
        margins = [0] * is_strip + [2 * padding for padding in layer.padding]
    size = tuple((n + m - taps) // stride + 1 for (n, taps), m in zip(sides, margins, strict=True))
    corner = tuple(margin // 2 for margin in margins)
    y = Depthwise.apply(maps.permute(0, 2, 3, 1), weight, stride, corner, size).permute(0, 3, 1, 2)
    if layer.bias is not None:
        y = y + layer.bias[:, None, None].to(y.dtype)
    return y[:, :, 0] if is_strip else y


def _multiscale_ela(layer: MultiscaleELA, x: Tensor) -> Tensor:
    if not suits(x, x.shape[1]):
        return MultiscaleELA.forward(layer, x)
    return attend(x.permute(0, 2, 3, 1), layer.factors, True, 1.0).permute(0, 3, 1, 2)


def _squeeze_excite(layer: Any, x: Tensor) -> Tensor:
    if not suits(x, x.shape[1]):
        return SqueezeExcite.forward(layer, x)

    def factors(mean: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        squeezed = layer.act1(layer.conv_reduce(mean[:, 0, :, None, None]))
        return layer.gate(layer.conv_expand(squeezed)).view_as(mean), torch.ones_like(mean)

    return attend(x.permute(0, 2, 3, 1), factors, False, 0.0).permute(0, 3, 1, 2)
