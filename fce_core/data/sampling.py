"""Drawing samples: the batches of an epoch, or a few from across a sequence."""

from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample

Sampling = Literal["shuffle", "augmix", "patients"]


@dataclass(frozen=True)
class Batch:
    rows: NDArray  # indices into the training samples
    mixed: NDArray  # which of them are AugMix copies


def draw_epoch(
    samples: Sequence[Sample],
    sampling: Sampling,
    repeats: int,
    batch_size: int,
    rng: np.random.Generator,
    processes: int = 1,
) -> list[Batch]:
    rows = np.arange(len(samples))
    if sampling == "patients":
        sizes = Counter(s.group for s in samples)
        odds = np.array([1 / sizes[s.group] for s in samples])
        rows = rng.choice(rows, len(rows), p=odds / odds.sum())
    elif sampling == "augmix":
        rows = np.concatenate([rows, _top_up(samples, rng)])
    mixed = np.arange(len(rows)) >= len(samples)
    order = rng.permutation(np.tile(np.arange(len(rows)), repeats))
    # Batch norm cannot train on one image, nor a process on none, so a last batch that is too
    # small joins the one before it.
    cuts = range(batch_size, len(order) - max(1, processes - 1), batch_size)
    return [Batch(rows[part], mixed[part]) for part in np.split(order, cuts)]


def _top_up(samples: Sequence[Sample], rng: np.random.Generator) -> NDArray:
    """The copies that bring each subtype, or else each class, up to the largest."""
    kinds = np.array([s.subtype or s.label for s in samples])
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    largest = max(map(len, members))
    return np.concatenate([np.resize(rng.permutation(m), largest - len(m)) for m in members])


def evenly(items: Sized, most: int) -> slice:
    """The slice that takes at most `most` of `items`, at equal steps from the first."""
    return slice(None, None, max(1, -(-len(items) // most)))
