"""The training images in feature space: which are most like an image, and whether any is near."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_MOST_IMAGES = 4000
_USUAL_SHARE = 0.99


@dataclass(frozen=True)
class Neighbours:
    """Images are named by digest, so a bundle holds no picture, file name or patient id."""

    mean: NDArray
    scale: NDArray
    points: NDArray  # standardised features
    targets: NDArray
    digests: NDArray  # (N, 32) bytes
    usual: NDArray  # (1,): how far an image of a new patient usually is, at most, from the nearest

    @classmethod
    def fit(
        cls, features: NDArray, targets: NDArray, groups: NDArray, digests: list[str]
    ) -> "Neighbours":
        rows = np.sort(np.random.default_rng(0).permutation(len(features))[:_MOST_IMAGES])
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        scale = np.maximum(deviation, deviation.mean() / 10 + 1e-12)
        points = ((features[rows] - mean) / scale).astype(np.float32)
        distances = torch.cdist(torch.from_numpy(points), torch.from_numpy(points)).numpy()
        distances[groups[rows, None] == groups[rows]] = np.inf
        usual = np.quantile(distances.min(axis=1), [_USUAL_SHARE], method="higher")
        names = np.array([list(bytes.fromhex(digests[row])) for row in rows], dtype=np.uint8)
        return cls(mean, scale, points.astype(np.float16), targets[rows], names, usual)

    def distances(self, features: NDArray) -> NDArray:
        """(images, training images), where 1 is the usual limit."""
        points = ((features - self.mean) / self.scale).astype(np.float32)
        known, squares = self._known
        products = (torch.from_numpy(points) @ known.T).numpy()
        own = np.square(points).sum(axis=1, keepdims=True)
        return np.sqrt((own + squares - 2 * products).clip(0)) / (self.usual + 1e-12)

    @cached_property
    def _known(self) -> tuple[Tensor, NDArray]:
        points = self.points.astype(np.float32)
        return torch.from_numpy(points), np.square(points).sum(axis=1)
