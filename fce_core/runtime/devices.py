"""Choosing the device, and the precision that pays on it."""

import torch

from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted


def choose_device(name: str = "auto") -> torch.device:
    """CUDA when present, else MPS, else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    device = torch.device(next(filter(present.get, present)) if name == "auto" else name)
    if not present[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise FceError(f"This machine has no device '{name}'. Use --set device=auto.")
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
    return torch.bfloat16 if device.type == "cpu" and has_bfloat16() else None


def has_bfloat16() -> bool:
    """Whether the CPU multiplies it natively. Where it is emulated, float32 is faster."""
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple MPS"
    cpu = torch.cpu.get_capabilities().get("cpu_name", "CPU")
    return f"{cpu}, {counted(torch.get_num_threads(), 'thread')}"
