"""Random changes to training batches, made on the training device."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms import v2

from fce_core.data.stain import jitter_stains


@dataclass(frozen=True)
class Augmentation:
    """The recipe's fields of the same names describe these."""

    crop_size: int
    crop: Literal["centre", "random", "random_resized"] = "centre"
    flips: bool = False
    rotation: float = 0
    shift: float = 0
    zoom: float = 0
    shear: float = 0
    stain_jitter: float = 0

    def __call__(
        self, images: Tensor, mixed: Tensor, generator: torch.Generator, shard: slice = slice(None)
    ) -> Tensor:
        """Square crops of images in [0, 1]. Those marked in `mixed` go through AugMix first.

        `images` may be a `shard` of the batch that `mixed` describes. Each is then changed as it
        would have been in the whole batch.
        """
        if mixed[shard].any():
            images = images.clone()
            for index in mixed[shard].nonzero()[:, 0].tolist():
                # One call each: given a batch, AugMix would choose the same operations for all.
                changed = v2.AugMix()((images[index] * 255).round().byte())
                images[index] = changed / 255
        # Crop, flip, rotation, shift, zoom and shear are one map, so pixels are resampled once.
        maps = self._maps(len(mixed), images.shape[2], images.shape[3], generator)[shard].to(images)
        size = [len(images), 3, self.crop_size, self.crop_size]
        grid = F.affine_grid(maps, size, align_corners=False)
        crops = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
        if not self.stain_jitter:
            return crops
        changes = (torch.rand(2, len(mixed), 3, generator=generator) * 2 - 1) * self.stain_jitter
        return jitter_stains(crops, *changes[:, shard])

    def _maps(self, count: int, height: int, width: int, generator: torch.Generator) -> Tensor:
        """(B, 2, 3) maps from a crop's coordinates to the image's, both running from −1 to 1."""

        def uniform(low: float, high: float, columns: int = 1) -> Tensor:
            return low + (high - low) * torch.rand(count, columns, generator=generator)

        whole = torch.tensor([width, height], dtype=torch.float32)
        window = torch.full((count, 2), float(self.crop_size))
        if self.crop == "random_resized":
            # As torchvision: 8% to 100% of the area, and the first of ten tries that fits.
            area = uniform(0.08, 1, 10) * height * width
            aspect = uniform(math.log(3 / 4), math.log(4 / 3), 10).exp()
            tries = torch.stack([area * aspect, area / aspect], dim=2).sqrt()
            first = (tries <= whole).all(dim=2).byte().argmax(dim=1)
            window = tries[torch.arange(count), first].minimum(whole)
        centre = uniform(-1, 1, 2) * (whole - window) * (self.crop != "centre")
        centre += 2 * uniform(-self.shift, self.shift, 2) * window

        angle = uniform(-self.rotation, self.rotation).deg2rad()
        turn = torch.cat([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        skew = torch.eye(2).repeat(count, 1, 1)
        skew[:, 0, 1:] = uniform(0, self.shear).deg2rad().tan()
        flip = torch.where((uniform(0, 1, 2) < 0.5) & self.flips, -1, 1)
        extent = window / uniform(1 - self.zoom, 1 + self.zoom)
        linear = extent[:, :, None] * (turn @ skew) * flip[:, None]
        return torch.cat([linear, centre[:, :, None]], dim=2) / whole[:, None]
