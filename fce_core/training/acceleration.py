"""The one way in to the fused CPU kernels. On a GPU, Numba is never imported."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn

from fce_core.data.stain import PLAIN_LAB, LabConversion
from fce_core.runtime.allocator import keep_freed_memory


def fused_layers(network: nn.Module, device: torch.device) -> AbstractContextManager[None]:
    """On a CPU, the process's allocator is also tuned for training, and stays so."""
    if device.type != "cpu":
        return nullcontext()
    from fce_core.training.kernels.layers import fused

    keep_freed_memory()
    return fused(network)


def lab_conversion(device: torch.device) -> LabConversion:
    if device.type != "cpu":
        return PLAIN_LAB
    from fce_core.training.kernels.colour import FusedLab

    return FusedLab()
