"""The size and cost of a network."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from fce_core.models.network import Network


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_multiply_adds(network: Network, size: tuple[int, int]) -> int:
    """In the convolutions and matrix products of one image's forward pass."""
    image = torch.zeros(1, 3, *size, device=next(network.parameters()).device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.classifier(network.eval().embedding_blocks(image)[-1])
    return counter.get_total_flops() // 2


@torch.no_grad()
def block_widths(network: Network, size: tuple[int, int]) -> list[int]:
    """How many of the embedding's dimensions are from each of its blocks."""
    return [block.shape[1] for block in network.eval().embedding_blocks(torch.zeros(1, 3, *size))]
