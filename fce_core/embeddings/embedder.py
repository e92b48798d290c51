"""One encoder's embeddings of any images: read from shards, and computed if no shard has them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample
from fce_core.embeddings.bags import Bags
from fce_core.embeddings.shards import Shard, ShardStore
from fce_core.encoders.encoder import Encoder, images_at_once
from fce_core.runtime.device_locks import reserved
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console, progress

# A shard is a few seconds of a small encoder's work on a CPU, which is all that a kill can lose.
_PIXELS_PER_SHARD = 16_000_000
_FEWEST_IMAGES, _MOST_IMAGES = 64, 1024


class Embedder:
    def __init__(
        self,
        encoder: Encoder,
        shards: ShardStore,
        paths_of: Callable[[Sequence[Sample]], Sequence[Path]],
        device: str,
    ) -> None:
        self.encoder = encoder
        self._shards, self._paths_of, self._device = shards, paths_of, device
        self._places: dict[str, tuple[str, int]] = {}  # each item's shard, and its row there
        for key, items in shards.index().items():
            self._note(key, items)

    def missing(self, samples: Sequence[Sample]) -> list[Sample]:
        """One sample for each image that no shard holds."""
        return list({s.pixels: s for s in samples if s.pixels not in self._places}.values())

    def compute(self, samples: Sequence[Sample]) -> None:
        """Embed the images that no shard holds. Each shard is stored as soon as it is full."""
        if not (missing := self.missing(samples)):
            return
        transform = self.encoder.spec.transform
        shard_size = _PIXELS_PER_SHARD // math.prod(transform.network_size)
        shard_size = min(max(shard_size, _FEWEST_IMAGES), _MOST_IMAGES)
        self.encoder.expect(len(missing))

        with reserved(self._device) as (device,), progress("Embedding", len(missing)) as report:
            stored, done = 0, 0
            pending: list[NDArray] = []
            for pixels in transform.size.read(self._paths_of(missing), images_at_once()):
                pending.append(self.encoder.embed(pixels, device))
                done += len(pixels)
                if done - stored >= shard_size or done == len(missing):
                    items = [sample.pixels for sample in missing[stored:done]]
                    shard = Shard(items, Bags.of_one(np.concatenate(pending)))
                    self._note(self._shards.add(shard), items)
                    stored, pending = done, []
                report(done)
            self.encoder.leave_device()

    def batches(self, samples: Sequence[Sample]) -> Iterator[tuple[NDArray, Bags]]:
        """Indices into `samples` with their bags, a shard at a time and in no set order."""
        unread = list(range(len(samples)))
        for _ in range(2):  # the second time, for the images of damaged shards
            self.compute([samples[index] for index in unread])
            by_shard, unread = self._by_shard(samples, unread), []
            for key, indices in by_shard.items():
                if (bags := self._shards.read(key)) is None:
                    console.print("A shard of embeddings is damaged, so it is computed again.")
                    self._places = {k: v for k, v in self._places.items() if v[0] != key}
                    unread += indices
                else:
                    rows = np.array([self._places[samples[index].pixels][1] for index in indices])
                    yield np.array(indices), bags.take(rows)
        if unread:
            raise FceError("Embeddings are damaged as soon as they are stored. Check the disk.")

    def load(self, samples: Sequence[Sample]) -> Bags:
        """All at once and in order, so the caller must bound their number."""
        indices, parts = zip(*self.batches(samples), strict=True)
        return Bags.concatenate(parts).take(np.concatenate(indices).argsort())

    def _note(self, key: str, items: Sequence[str]) -> None:
        self._places.update((item, (key, row)) for row, item in enumerate(items))

    def _by_shard(self, samples: Sequence[Sample], indices: list[int]) -> dict[str, list[int]]:
        by_shard = defaultdict(list)
        for index in indices:
            by_shard[self._places[samples[index].pixels][0]].append(index)
        return by_shard
