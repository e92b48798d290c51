"""The unit in which embeddings are stored, and what is asked of whatever stores it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import safetensors.numpy

from fce_core.embeddings.bags import Bags


@dataclass(frozen=True)
class Shard:
    """`bags` has a bag for each of `items`. An image's item is the digest of its pixels."""

    items: list[str]
    bags: Bags

    def to_bytes(self) -> bytes:
        arrays = {"vectors": self.bags.vectors, "offsets": self.bags.offsets}
        return safetensors.numpy.save(arrays, metadata={"items": json.dumps(self.items)})


def read_bags(file: Path) -> Bags:
    return Bags(**safetensors.numpy.load_file(file))


class ShardStore(Protocol):
    """One encoder's shards."""

    def index(self) -> dict[str, list[str]]:
        """Each shard's items, by its key."""

    def add(self, shard: Shard) -> str:
        """Returns its key."""

    def read(self, key: str) -> Bags | None:
        """None if the shard is lost or damaged, after which it is no longer in the index."""
