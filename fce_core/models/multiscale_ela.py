"""Multiscale efficient local attention.

From "Focal Cosine-Enhanced EfficientNetB0", Equations 1 to 7.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNELS = (3, 7, 11)
GROUPS = 16
REDUCTION = 16


class StripEncoder(nn.Module):
    """Depthwise convolutions at three scales, normalised and mixed: (B, L, C) → (B, L, C)."""

    def __init__(self, channels: int, rank: int | None) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(channels, channels, size, padding=size // 2, groups=channels, bias=False)
            for size in KERNELS
        )
        self.norms = nn.ModuleList(nn.GroupNorm(GROUPS, channels) for _ in KERNELS)
        # The paper's dense 1×1 convolution, written as the matrix product that it is.
        width = len(KERNELS) * channels
        self.narrow = nn.Linear(width, rank, bias=False) if rank else nn.Identity()
        self.mix = nn.Linear(rank or width, channels)

    def forward(self, strip: Tensor) -> Tensor:
        # With a height of 1, GroupNorm reads the channels where they lie, and copies nothing.
        scales = [
            norm(convolution(strip.transpose(1, 2))[:, :, None])[:, :, 0].transpose(1, 2)
            for convolution, norm in zip(self.convolutions, self.norms, strict=True)
        ]
        return self.mix(self.narrow(torch.cat(scales, dim=2)))


class MultiscaleELA(nn.Module):
    """`Y = X + X × Xh × Xw × gate`, for X of shape (B, C, H, W).

    `Xh` and `Xw` encode the means over width and over height, and the gate is a two-layer
    perceptron on the global average of `Xh × Xw`. With `start_as_identity`, `Xh` starts at zero,
    so that adding the layer leaves a pretrained network as it was. With `rank`, the scales are
    mixed through so few channels, which saves nearly all of the layer's weights.
    """

    def __init__(
        self, channels: int, start_as_identity: bool = False, rank: int | None = None
    ) -> None:
        super().__init__()
        self.rows = StripEncoder(channels, rank)
        self.columns = StripEncoder(channels, rank)
        self.squeeze = nn.Linear(channels, channels // REDUCTION)
        self.excite = nn.Linear(channels // REDUCTION, channels)
        if start_as_identity:
            nn.init.zeros_(self.rows.mix.weight)
            nn.init.zeros_(self.rows.mix.bias)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self.factors(x.mean(dim=3).transpose(1, 2), x.mean(dim=2).transpose(1, 2))
        return torch.addcmul(x, x, (rows[:, :, None] * columns[:, None]).permute(0, 3, 1, 2))

    def factors(self, row_means: Tensor, column_means: Tensor) -> tuple[Tensor, Tensor]:
        """`Xh × gate` (B, H, C) and `Xw` (B, W, C), from means of those shapes."""
        rows, columns = self.rows(row_means), self.columns(column_means)
        # The mean of an outer product is the product of the means.
        pooled = rows.mean(dim=1) * columns.mean(dim=1)
        return rows * self.excite(F.relu(self.squeeze(pooled))).sigmoid()[:, None], columns
