"""The vectors of some items, as heads read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Bags:
    """Bag `i` is `vectors[offsets[i] : offsets[i + 1]]`. An image is a bag of one.

    >>> Bags(np.array([[0.0], [2.0], [5.0]]), np.array([0, 2, 3])).means().tolist()
    [[1.0], [5.0]]
    """

    vectors: NDArray  # (instances, D)
    offsets: NDArray  # (bags + 1,)

    @classmethod
    def of_one(cls, vectors: NDArray) -> "Bags":
        """Each vector as a bag of its own."""
        return cls(vectors, np.arange(len(vectors) + 1))

    @classmethod
    def concatenate(cls, parts: Sequence["Bags"]) -> "Bags":
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(np.concatenate([part.vectors for part in parts]), _offsets(sizes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> NDArray:
        return np.diff(self.offsets)

    def take(self, rows: NDArray) -> "Bags":
        sizes = self.sizes[rows]
        offsets = _offsets(sizes)
        shifts = np.repeat(self.offsets[rows] - offsets[:-1], sizes)
        return Bags(self.vectors[np.arange(offsets[-1]) + shifts], offsets)

    def means(self) -> NDArray:
        """(bags, D)."""
        if len(self.vectors) == len(self):
            return self.vectors
        sums = np.add.reduceat(self.vectors, self.offsets[:-1])
        return sums / self.sizes[:, None].astype(sums.dtype)


def _offsets(sizes: NDArray) -> NDArray:
    return np.concatenate([[0], np.cumsum(sizes)])
