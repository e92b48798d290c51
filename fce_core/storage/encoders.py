"""The encoder of each fold of a run. Weights are stored once by digest, whichever runs use them."""

import shutil
from functools import partial

from sqlalchemy import select

from fce_core.encoders.encoder import Encoder
from fce_core.encoders.spec import EncoderSpec
from fce_core.storage import runs, shards
from fce_core.storage.keys import weights_key
from fce_core.storage.store import Store
from fce_core.storage.tables import RunEncoderRow, RunRow


def save_encoder(store: Store, run: str, fold: int, encoder: Encoder) -> None:
    """Stored weights that are damaged are replaced."""
    spec = encoder.spec
    row = {
        "run_id": run,
        "fold": fold,
        "encoder_id": spec.id,
        "weights": spec.weights,
        "spec": spec.model_dump(mode="json"),
    }
    with shards.locked(store):
        if not store.artifacts.is_intact(key := weights_key(spec.weights)):
            with store.artifacts.writing(key) as draft:
                shutil.copyfile(encoder.weights_file(), draft)
        store.add_if_new(RunEncoderRow, [row])


def load_encoder(store: Store, run: str, fold: int) -> Encoder | None:
    with store.session() as session:
        row = session.get(RunEncoderRow, (run, fold))
    if row is None:
        return None
    weights = partial(store.artifacts.path, weights_key(row.weights))
    return Encoder(EncoderSpec.model_validate(row.spec), weights)


def runs_with_encoders(store: Store) -> list[runs.Run]:
    """Newest first."""
    query = select(RunRow).where(RunRow.id.in_(select(RunEncoderRow.run_id)))
    with store.session() as session:
        return list(map(runs.as_run, session.scalars(query.order_by(RunRow.created_at.desc()))))
