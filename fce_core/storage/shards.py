"""Stored embeddings: a file for each shard, and a row that lists its items."""

import hashlib
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlalchemy import delete, select

from fce_core.embeddings.bags import Bags
from fce_core.embeddings.shards import Shard, read_bags
from fce_core.storage.artifacts import Damaged
from fce_core.storage.keys import shard_key
from fce_core.storage.store import Store
from fce_core.storage.tables import ShardRow


def locked(store: Store) -> AbstractContextManager[None]:
    """Held from storing weights or a shard to storing its row, so that `gc` cannot come between."""
    return store.lock("the encoders")


@dataclass(frozen=True)
class StoredShards:
    """The `ShardStore` of one encoder."""

    store: Store
    encoder_id: str

    def index(self) -> dict[str, list[str]]:
        query = select(ShardRow).filter_by(encoder_id=self.encoder_id).order_by(ShardRow.key)
        with self.store.session() as session:
            return {row.key: row.items for row in session.scalars(query)}

    def add(self, shard: Shard) -> str:
        data = shard.to_bytes()
        key = shard_key(self.encoder_id, hashlib.sha256(data).hexdigest())
        with locked(self.store):
            self.store.artifacts.write(key, data)
            row = {"key": key, "encoder_id": self.encoder_id, "items": shard.items}
            self.store.add_if_new(ShardRow, [row])
        return key

    def read(self, key: str) -> Bags | None:
        try:
            return read_bags(self.store.artifacts.path(key))
        except Damaged:
            with self.store.session() as session:
                session.execute(delete(ShardRow).filter_by(key=key))
            return None
