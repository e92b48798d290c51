"""Data-parallel training: the processes that share each batch of one fold."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among them. A team of one does everything itself."""

    rank: int = 0
    size: int = 1

    def share(self, count: int) -> slice:
        """This process's part of `count` items. The parts follow each other in rank order."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        """Everyone's share of each of `parts`, in the order that one process would have had."""
        everyone = [[part.cpu() for part in parts]] * self.size
        if self.size > 1:
            distributed.all_gather_object(everyone, everyone[0])
        return torch.cat([share for shares in zip(*everyone, strict=True) for share in shares])

    def latest(self, seconds: float, device: torch.device) -> float:
        """One clock for all, so that they all stop at the same step."""
        if self.size == 1:
            return seconds
        clock = torch.tensor(seconds, device=device)
        distributed.all_reduce(clock, distributed.ReduceOp.MAX)
        return clock.item()

    def join(self, network: nn.Module, device: torch.device) -> nn.Module:
        """The network with gradients and batch statistics taken over the whole team's batch."""
        if self.size == 1:
            return network
        if device.type == "cuda":
            return DistributedDataParallel(convert_sync_batchnorm(network), [device])
        # PyTorch's own SyncBatchNorm runs on GPUs only.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.forward = partial(_shared_batch_norm, layer)  # type: ignore[method-assign]
        return DistributedDataParallel(network, forward_sync_buffers=False)


ALONE = ProcessGroup()


@contextmanager
def rendezvous(team: ProcessGroup, device: torch.device, file: Path) -> Iterator[None]:
    """Connect to the others, on loopback only."""
    for library in ("GLOO", "NCCL"):
        os.environ.setdefault(
            f"{library}_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo"
        )
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // team.size))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    hook = sys.excepthook  # which PyTorch replaces with one that prefixes every line
    distributed.init_process_group(backend, file.as_uri(), rank=team.rank, world_size=team.size)
    try:
        yield
    finally:
        distributed.destroy_process_group()
        torch.set_num_threads(threads)
        sys.excepthook = hook


class _TeamSum(torch.autograd.Function):
    """The sum of a tensor over the team. Its gradient is the sum of the team's gradients."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone())
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _TeamSum.apply(gradients[0].contiguous())


def _shared_batch_norm(layer: nn.BatchNorm2d, x: Tensor) -> Tensor:
    if not layer.training:
        return type(layer).forward(layer, x)
    values, axes = x.float(), (0, 2, 3)
    own = torch.cat([values.sum(axes), values.new_tensor([x.numel() / x.shape[1]])])
    totals = _TeamSum.apply(own)
    count, mean = totals[-1].detach(), totals[:-1] / totals[-1]
    centred = values - mean[:, None, None]
    variance = _TeamSum.apply(centred.square().sum(axes)) / count
    assert layer.running_mean is not None and layer.running_var is not None and layer.momentum
    layer.running_mean.lerp_(mean.detach(), layer.momentum)
    layer.running_var.lerp_(variance.detach() * count / (count - 1), layer.momentum)
    scale = layer.weight * (variance + layer.eps).rsqrt()
    y = torch.addcmul(layer.bias[:, None, None], centred, scale[:, None, None]).to(x.dtype)
    # timm's norm layers hold the dropout and the activation that follow them.
    return nn.Sequential(*layer.children())(y)
