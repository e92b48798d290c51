"""The second step of a run: embedding those of its images that no earlier run has."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from fce_core.data.samples import Sample
from fce_core.embeddings.embedder import Embedder
from fce_core.encoders.encoder import Encoder
from fce_core.pipeline.encoders import make_encoder, make_encoders, stored_encoder
from fce_core.pipeline.steps import doing
from fce_core.runtime.errors import FceError
from fce_core.storage import activity, runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.runs import Run
from fce_core.storage.shards import StoredShards
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store


def embed(store: Store, run_id: str) -> None:
    """A run that is resumed goes on from its last whole shard, and counts those as reused."""
    with activity.locked(store, run_id):
        if (run := runs.find_run(store, run_id)).has_bundle:
            return
        with activity.working_on(store, run.id, then="trained"):
            samples = load_split(store, run.split_id).samples
            encoders = [_encoder(store, run, fold) for fold in run.folds]
            computed: set[str] = set()
            for fold, encoder in enumerate({e.spec.id: e for e in encoders}.values(), start=1):
                # A run that needs the same embeddings waits, and then finds them stored.
                with store.lock(f"the embeddings of {encoder.spec.id}", fenced=False):
                    embedder = _embedder(store, encoder, run.recipe.device)
                    missing = embedder.missing(samples)
                    with doing(store, run.id, "embedding", fold):
                        embedder.compute(missing)
                computed.update(sample.pixels for sample in missing)
            if computed or run.embedded is None:
                runs.update_run(store, run.id, embedded=len(computed))


def embed_part(store: Store, run_id: str, part: int, parts: int) -> None:
    """One worker's images of a frozen run. They are picked by digest, so the parts need no plan."""
    run = runs.find_run(store, run_id)
    if not run.recipe.frozen or not 1 <= part <= parts:
        raise FceError("Only a frozen run is embedded in parts, which are counted from 1.")
    runs.update_run(store, run.id, parts=parts)  # so that this part's lock counts as the run's
    with activity.working_on(store, run.id, then="queued", part=part):
        make_encoders(store, run.id)
        samples = load_split(store, run.split_id).samples
        samples = [sample for sample in samples if int(sample.pixels, 16) % parts == part - 1]
        # The parts are of one size, so the first one's progress stands for all.
        with doing(store, run.id, "embedding", 1) if part == 1 else nullcontext():
            _embed_and_count(store, run, 1, samples)


def train_and_embed_fold(store: Store, run_id: str, fold: int) -> None:
    """One worker's fold of a fine-tuned run."""
    run = runs.find_run(store, run_id)
    with activity.working_on(store, run.id, then="queued", part=fold):
        make_encoder(store, run, fold)
        with doing(store, run.id, "embedding", fold):
            _embed_and_count(store, run, fold, load_split(store, run.split_id).samples)


def embedders_of(store: Store, run: Run, device: str) -> list[Embedder]:
    """One for each fold. Folds that have the same encoder get the same one."""
    by_id: dict[str, Embedder] = {}
    embedders = []
    for encoder in (_encoder(store, run, fold) for fold in run.folds):
        if encoder.spec.id not in by_id:
            by_id[encoder.spec.id] = _embedder(store, encoder, device)
        embedders.append(by_id[encoder.spec.id])
    return embedders


def _embed_and_count(store: Store, run: Run, fold: int, samples: Sequence[Sample]) -> None:
    embedder = _embedder(store, _encoder(store, run, fold), run.recipe.device)
    embedder.compute(missing := embedder.missing(samples))
    runs.count_embedded(store, run.id, len(missing))


def _encoder(store: Store, run: Run, fold: int) -> Encoder:
    if (encoder := stored_encoder(store, run, fold)) is None:
        raise FceError(
            f"Run {run.id} has no encoder for fold {fold}: its status is '{run.status}'."
        )
    return encoder


def _embedder(store: Store, encoder: Encoder, device: str) -> Embedder:
    shards = StoredShards(store, encoder.spec.id)
    return Embedder(encoder, shards, partial(image_paths, store), device)
