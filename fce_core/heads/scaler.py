"""Bringing embeddings to a scale, and a width, that every head can be fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fce_core.embeddings.bags import Bags

_MAX_COMPONENTS = 1024
_MAX_VECTORS = 3000  # to find the components from
# A channel that was all but dead in training can be any number of standard deviations out.
_MAX_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Scaler:
    """`(x − mean) / scale`, then onto the principal `components` (D, K) if there are any."""

    mean: NDArray
    scale: NDArray
    components: NDArray | None = None

    @classmethod
    def standard(cls, vectors: NDArray) -> "Scaler":
        """Each feature gets a variance of 1."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(vectors)
        return cls(scaler.mean_, scaler.scale_)

    @classmethod
    def balanced(cls, vectors: NDArray, blocks: Sequence[int]) -> "Scaler":
        """Each block of features gets an equal part of a total variance of 1.

        A block of 16 early channels, which holds colour and fine texture, would otherwise count
        for nothing beside one of 1,280.
        """
        mean, std = vectors.mean(axis=0), vectors.std(axis=0)
        # The floor keeps a channel that is all but dead from being blown up.
        floors = [block.mean() / 100 + 1e-12 for block in np.split(std, np.cumsum(blocks)[:-1])]
        scale = np.maximum(std, np.repeat(floors, blocks))
        scale = (scale * np.sqrt(np.repeat(blocks, blocks) * len(blocks))).astype(np.float32)

        rows = np.random.default_rng(0).permutation(len(vectors))[:_MAX_VECTORS]
        points = torch.from_numpy((vectors[rows] - mean) / scale).double()
        # Through the Gram matrix, as there are usually fewer vectors than features.
        variances, directions = torch.linalg.eigh(points @ points.T)
        kept = max(1, min(_MAX_COMPONENTS, int((variances > 1e-9 * variances[-1]).sum())))
        components = points.T @ directions[:, -kept:] / variances[-kept:].clamp(min=1e-12).sqrt()
        return cls(mean, scale, components.half().numpy())

    def __call__(self, bags: Bags) -> Bags:
        points = (bags.vectors - self.mean) / self.scale
        points.clip(-_MAX_VALUE, _MAX_VALUE, out=points)
        if self.components is not None:
            points = (torch.from_numpy(points).float() @ self._components).numpy()
        return Bags(points, bags.offsets)

    @cached_property
    def _components(self) -> Tensor:
        return torch.from_numpy(self.components).float()
