"""Calling a kernel on tensors, with PyTorch's number of threads."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

import numba
import torch
from torch import Tensor

from fce_core.training.kernels.lanes import LANES

# Numba shares PyTorch's OpenMP threads, and resets their number when it starts.
_threads = torch.get_num_threads()
_MOST_THREADS = numba.get_num_threads()
torch.set_num_threads(_threads)
# Where there is no OpenMP, Numba's own threads abort the process if two callers use them at once.
_launching = Lock()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use. Tensors arrive as arrays, so those written to must be contiguous."""
    compiled = numba.njit(parallel=True, nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # there is no folder that it may write to
        compiled.enable_caching()

    def launch(*arguments: Any) -> None:
        with _launching:
            numba.set_num_threads(min(torch.get_num_threads(), _MOST_THREADS))
            compiled(*(_array(a) if isinstance(a, Tensor) else a for a in arguments))

    return launch


def suits(x: Tensor, channels: int) -> bool:
    """Whether the kernels can take this tensor. They check no bounds themselves."""
    return x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and channels % LANES == 0


def _array(tensor: Tensor) -> Any:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
