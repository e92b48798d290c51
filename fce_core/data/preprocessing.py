"""The one path from a decoded image to a network's input. It is stored in the model bundle."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel
from torch import Tensor

from fce_core.data.decoding import decode
from fce_core.data.stain import StainReference


class Canvas(BaseModel, frozen=True):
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
        margin = max(0.0, (image.width - width / scale) / 2)
        box = (margin, 0, image.width - margin, image.height)
        pixels = np.asarray(image.resize((width, self.height), Image.Resampling.BILINEAR, box))
        gap = self.width - width
        return np.pad(pixels, ((0, 0), (gap // 2, gap - gap // 2), (0, 0)), mode="symmetric")

    def read(self, paths: Sequence[Path], batch_size: int) -> Iterator[NDArray]:
        """The files in batches (B, H, W, 3), decoded on every core."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for start in range(0, len(paths), batch_size):
                batch = range(start, min(start + batch_size, len(paths)))
                yield np.stack(list(pool.map(lambda i: self.fit(decode(paths[i])), batch)))


class Preprocessing(BaseModel):
    canvas: Canvas
    crop: int | None  # side of the central square that is scored, or None for the whole canvas
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stain: StainReference | None = None

    @property
    def input_size(self) -> tuple[int, int]:
        return (self.crop, self.crop) if self.crop else (self.canvas.height, self.canvas.width)

    def __call__(self, canvases: NDArray | Tensor, device: torch.device) -> Tensor:
        """The input for validation, test and prediction. Nothing here is random."""
        return self.standardise(self.colours(canvases, device)[:, :, *self._window])

    def view(self, canvas: NDArray) -> NDArray:
        """The part of one canvas that is scored."""
        return canvas[self._window]

    @property
    def _window(self) -> tuple[slice, slice]:
        height, width = self.input_size
        top, left = (self.canvas.height - height) // 2, (self.canvas.width - width) // 2
        return slice(top, top + height), slice(left, left + width)

    def colours(self, canvases: NDArray | Tensor, device: torch.device) -> Tensor:
        """(B, 3, H, W) in [0, 1], with the stain normalised."""
        images = torch.as_tensor(canvases).to(device).permute(0, 3, 1, 2).float().div_(255)
        return self.stain.apply(images) if self.stain else images

    def standardise(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(v).view(3, 1, 1) for v in (self.mean, self.std))
        return (images - mean).div_(std).contiguous(memory_format=torch.channels_last)
