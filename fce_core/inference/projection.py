"""Bringing features of many stages to a size that every head can be fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_MOST_COMPONENTS = 1024
_MOST_IMAGES = 3000


@dataclass(frozen=True)
class Projection:
    """Standardises so that each block has an equal part of a total variance of 1, then rotates.

    A block of 16 early channels, which holds colour and fine texture, would otherwise count for
    nothing beside one of 1,280.
    """

    mean: NDArray
    scale: NDArray
    components: NDArray  # (D, K), the principal ones

    @classmethod
    def fit(cls, features: NDArray, blocks: Sequence[int]) -> "Projection":
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        # The floor keeps a channel that is all but dead from being blown up.
        floors = [
            block.mean() / 100 + 1e-12 for block in np.split(deviation, np.cumsum(blocks)[:-1])
        ]
        scale = np.maximum(deviation, np.repeat(floors, blocks))
        scale = (scale * np.sqrt(np.repeat(blocks, blocks) * len(blocks))).astype(np.float32)
        rows = np.random.default_rng(0).permutation(len(features))[:_MOST_IMAGES]
        points = torch.from_numpy((features[rows] - mean) / scale).double()
        # Through the images' own products, as there are fewer images than features.
        variances, directions = torch.linalg.eigh(points @ points.T)
        kept = max(1, min(_MOST_COMPONENTS, int((variances > 1e-9 * variances[-1]).sum())))
        components = points.T @ directions[:, -kept:] / variances[-kept:].clamp(min=1e-12).sqrt()
        return cls(mean, scale, components.half().numpy())

    def __call__(self, features: NDArray) -> NDArray:
        points = ((features - self.mean) / self.scale).astype(np.float32)
        return (torch.from_numpy(points) @ self._components).numpy()

    @cached_property
    def _components(self) -> Tensor:
        return torch.from_numpy(self.components).float()
