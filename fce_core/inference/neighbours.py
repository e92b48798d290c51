"""The training images in embedding space: which are most like an image, and whether any is near."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_MOST_IMAGES = 4000
_IN_DISTRIBUTION = 0.99


@dataclass(frozen=True)
class Neighbours:
    """Images are named by digest, so a bundle holds no picture, file name or patient id."""

    mean: NDArray
    scale: NDArray
    points: NDArray  # standardised vectors
    targets: NDArray
    digests: NDArray  # (N, 32) bytes
    # (1,): the out-of-distribution threshold. Few images are further from another patient's.
    threshold: NDArray

    @classmethod
    def fit(
        cls, vectors: NDArray, targets: NDArray, groups: NDArray, digests: list[str]
    ) -> "Neighbours":
        rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[:_MOST_IMAGES])
        mean, std = vectors.mean(axis=0), vectors.std(axis=0)
        scale = np.maximum(std, std.mean() / 10 + 1e-12)
        points = ((vectors[rows] - mean) / scale).astype(np.float32)
        distances = torch.cdist(torch.from_numpy(points), torch.from_numpy(points)).numpy()
        distances[groups[rows, None] == groups[rows]] = np.inf
        threshold = np.quantile(distances.min(axis=1), [_IN_DISTRIBUTION], method="higher")
        names = np.array([list(bytes.fromhex(digests[row])) for row in rows], dtype=np.uint8)
        return cls(mean, scale, points.astype(np.float16), targets[rows], names, threshold)

    def distances(self, vectors: NDArray) -> NDArray:
        """(images, training images), where 1 is the threshold."""
        points = ((vectors - self.mean) / self.scale).astype(np.float32)
        known, squares = self._known
        products = (torch.from_numpy(points) @ known.T).numpy()
        norms = np.square(points).sum(axis=1, keepdims=True)
        return np.sqrt((norms + squares - 2 * products).clip(0)) / (self.threshold + 1e-12)

    @cached_property
    def _known(self) -> tuple[Tensor, NDArray]:
        points = self.points.astype(np.float32)
        return torch.from_numpy(points), np.square(points).sum(axis=1)


def early_layers(vectors: NDArray, blocks: Sequence[int]) -> NDArray:
    """What images are compared by. These tell unfamiliar ones apart better than the last layer."""
    return vectors[:, : sum(blocks[:-1]) or None]
