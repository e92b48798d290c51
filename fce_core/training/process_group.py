"""Data-parallel training: the processes that each take a shard of every batch."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

# The launcher lets the ranks connect only once all are running, so that takes a moment. A step may
# wait far longer, as for a rank that is still decoding its images, and gets PyTorch's defaults.
_CONNECT_TIMEOUT = timedelta(seconds=60)
_COLLECTIVE_TIMEOUTS = {"gloo": timedelta(minutes=30), "nccl": timedelta(minutes=10)}


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank and the world size. A group of one needs no `torch.distributed`."""

    rank: int = 0
    size: int = 1

    def shard(self, count: int) -> slice:
        """This process's shard of `count` items. The shards follow each other in rank order."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        """Every rank's shard of each of `parts`, in the order that one process would have had."""
        everyone = [[part.cpu() for part in parts]] * self.size
        if self.size > 1:
            distributed.all_gather_object(everyone, everyone[0])
        return torch.cat([shard for shards in zip(*everyone, strict=True) for shard in shards])

    def latest(self, seconds: float, device: torch.device) -> float:
        """One clock for all, so that they all stop at the same step."""
        if self.size == 1:
            return seconds
        clock = torch.tensor(seconds, device=device)
        distributed.all_reduce(clock, distributed.ReduceOp.MAX)
        return clock.item()

    def wrap(self, network: nn.Module, device: torch.device) -> nn.Module:
        """The network with gradients and batch statistics taken over the whole group's batch."""
        if self.size == 1:
            return network
        if device.type == "cuda":
            return DistributedDataParallel(convert_sync_batchnorm(network), [device])
        # PyTorch's own SyncBatchNorm runs on GPUs only.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.forward = partial(_sync_batch_norm, layer)  # type: ignore[method-assign]
        return DistributedDataParallel(network, forward_sync_buffers=False)


ALONE = ProcessGroup()


@contextmanager
def rendezvous(group: ProcessGroup, device: torch.device, file: Path) -> Iterator[None]:
    """Connect to the others, on loopback only."""
    for library in ("GLOO", "NCCL"):
        os.environ.setdefault(
            f"{library}_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo"
        )
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    threads = torch.get_num_threads()
    hook = sys.excepthook  # which PyTorch replaces with one that prefixes every line
    # Without `device_id`, NCCL would connect only at the first step, under the short timeout.
    distributed.init_process_group(
        backend,
        file.absolute().as_uri(),
        _CONNECT_TIMEOUT,
        world_size=group.size,
        rank=group.rank,
        device_id=torch.cuda.current_device() if backend == "nccl" else None,
    )
    try:
        distributed.set_timeout(_COLLECTIVE_TIMEOUTS[backend])
        torch.set_num_threads(max(1, threads // group.size))
        yield
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(threads)
        sys.excepthook = hook


class _AllReduceSum(torch.autograd.Function):
    """The sum of a tensor over all ranks. Its gradient is the sum of their gradients."""

    @staticmethod
    def forward(context: Any, local: Tensor) -> Tensor:
        distributed.all_reduce(total := local.clone())
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _AllReduceSum.apply(gradients[0].contiguous())


def _sync_batch_norm(layer: nn.BatchNorm2d, x: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, x)
    values, axes = x.float(), (0, 2, 3)
    local = torch.cat([values.sum(axes), values.new_tensor([x.numel() / x.shape[1]])])
    totals = _AllReduceSum.apply(local)
    count, mean = totals[-1].detach(), totals[:-1] / totals[-1]
    centred = values - mean[:, None, None]
    variance = _AllReduceSum.apply(centred.square().sum(axes)) / count
    assert layer.running_mean is not None and layer.running_var is not None and layer.momentum
    layer.running_mean.lerp_(mean.detach(), layer.momentum)
    layer.running_var.lerp_(variance.detach() * count / (count - 1), layer.momentum)
    scale = layer.weight * (variance + layer.eps).rsqrt()
    y = torch.addcmul(layer.bias[:, None, None], centred, scale[:, None, None]).to(x.dtype)
    # timm's norm layers hold the dropout and the activation that follow them.
    return nn.Sequential(*layer.children())(y)
