"""Choosing the device, and the precision that pays on it."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor, nn

from fce_core.errors import FceError
from fce_core.phrases import counted

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def choose_device(name: str = "auto") -> torch.device:
    """CUDA when present, else MPS, else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    device = torch.device(next(filter(present.get, present)) if name == "auto" else name)
    if not present[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise FceError(f"This machine has no device '{name}'. Use --set device=auto.")
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def mixed_dtype(device: torch.device, precision: str) -> torch.dtype | None:
    """The type to train in under autocast, or None for float32."""
    if precision == "float32":
        return None
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if precision == "mixed":
        return torch.bfloat16
    abilities = torch.cpu.get_capabilities()
    native = device.type == "cpu" and any(abilities.get(a) for a in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else None


def spare_slow_layers(network: nn.Module) -> None:
    """Keep strided and wide depthwise convolutions out of bfloat16 on a CPU.

    oneDNN has no fast bfloat16 backward pass for them: it takes 3 to 90 times as long as float32's.
    """
    for layer in network.modules():
        is_depthwise = isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1
        if is_depthwise and (layer.stride != (1, 1) or layer.kernel_size != (3, 3)):
            layer.forward = partial(_in_float32, layer.forward)


def _in_float32(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(x.float()).to(x.dtype)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple MPS"
    cpu = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{cpu}, {counted(torch.get_num_threads(), 'thread')}"


@cache
def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the kernel, which then zeroes it for the next one."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
