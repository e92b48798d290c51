"""The one path from a decoded image to a network's input. It is part of the encoder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from fce_core.data.decoding import decode
from fce_core.data.stain import PLAIN_LAB, LabConversion, StainReference
from fce_core.runtime.threads import in_batches


class InputSize(BaseModel, frozen=True):
    """The one size that all images are brought to, so that they can be batched."""

    height: int
    width: int

    def fit(self, image: Image.Image) -> NDArray:
        """(H, W, 3) bytes. The short side is scaled to the height, without distortion.

        Tissue has no upright, so a portrait image is turned. The long side is then cropped about
        its centre or extended by mirroring.
        """
        if image.height > image.width:
            image = image.transpose(Image.Transpose.ROTATE_90)
        scale = self.height / image.height
        width = min(self.width, round(image.width * scale))
        margin = max(0, round(image.width - width / scale) // 2)
        whole = torch.from_numpy(np.array(image))[None, :, margin : image.width - margin]
        # The same filter as Pillow's, and four times as fast.
        resized = F.interpolate(
            whole.permute(0, 3, 1, 2), (self.height, width), mode="bilinear", antialias=True
        )
        pixels = resized[0].permute(1, 2, 0).numpy()
        gap = self.width - width
        margins = (0, 0), (gap // 2, gap - gap // 2), (0, 0)
        return np.pad(pixels, margins, mode="symmetric") if gap else pixels

    def read(self, paths: Sequence[Path], batch_size: int) -> Iterator[NDArray]:
        """The files in batches (B, H, W, 3), decoded on every core."""
        batches = in_batches(lambda i: self.fit(decode(paths[i])), range(len(paths)), batch_size)
        return map(np.stack, batches)


class Transform(BaseModel, frozen=True):
    """Its methods take `pixels`: bytes (B, H, W, 3) of images that `size` has fitted."""

    size: InputSize
    crop: int | None  # side of the central square that the network sees, or None for everything
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stain: StainReference | None = None

    @property
    def network_size(self) -> tuple[int, int]:
        return (self.crop, self.crop) if self.crop else (self.size.height, self.size.width)

    def __call__(
        self, pixels: NDArray | Tensor, device: torch.device, lab: LabConversion = PLAIN_LAB
    ) -> Tensor:
        """The input for validation, test and prediction. Nothing here is random."""
        if self.stain:  # which is measured before cropping
            return self.standardise(self.colours(pixels, device, lab)[:, :, *self._window])
        return self.standardise(self.colours(pixels[:, *self._window], device))

    def view(self, image: NDArray) -> NDArray:
        """The part of one fitted image (H, W, 3) that the network sees."""
        return image[self._window]

    @property
    def _window(self) -> tuple[slice, slice]:
        height, width = self.network_size
        top, left = (self.size.height - height) // 2, (self.size.width - width) // 2
        return slice(top, top + height), slice(left, left + width)

    def colours(
        self, pixels: NDArray | Tensor, device: torch.device, lab: LabConversion = PLAIN_LAB
    ) -> Tensor:
        """(B, 3, H, W) in [0, 1], with the stain normalised."""
        given = pixels if isinstance(pixels, Tensor) else torch.from_numpy(pixels)
        images = given.to(device).permute(0, 3, 1, 2)
        if self.stain:
            return self.stain.apply(images.contiguous().float() / 255, lab)
        return images.float() / 255

    def standardise(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(v).view(3, 1, 1) for v in (self.mean, self.std))
        return (images - mean).div_(std).contiguous(memory_format=torch.channels_last)
