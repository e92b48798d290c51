"""Making a run's frozen encoder."""

from fce_core.data.splits import Split
from fce_core.encoders.spec import EncoderSpec
from fce_core.pipeline.networks import build_network, store_as_encoder
from fce_core.pipeline.steps import doing
from fce_core.recipes import Recipe
from fce_core.storage.datasets import image_paths
from fce_core.storage.encoders import load_encoder, runs_with_encoders
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.training.inputs import architecture_of, frozen_transform

_SEED = 0  # of weights that are not pretrained. The run's seed would make each run embed again.


def freeze(store: Store, run: Run) -> None:
    """Stored as the first fold's."""
    with doing(store, run.id, "loading", 1):
        split, settings = load_split(store, run.split_id), run.recipe.encoder
        earlier = _pinned_encoder(store, run, split)
        architecture = architecture_of(settings, classes=0)
        pinned_size = earlier.transform.size if earlier else None
        transform = frozen_transform(settings, architecture, split.samples, pinned_size)
        architecture = architecture.sized(*transform.network_size)
        network = build_network(store, run, architecture, transform, _SEED)
        paths = image_paths(store, [split.samples[row] for row in split.rows(1, "train")])
        store_as_encoder(store, run, 1, network, architecture, transform, paths, earlier)


def _pinned_encoder(store: Store, run: Run, split: Split) -> EncoderSpec | None:
    """That of the latest frozen run with these settings on mostly the same images.

    New images may shift the median size, which must not make all the others be embedded again.
    """
    images = {sample.pixels for sample in split.samples}
    unrelated = set()
    for other in runs_with_encoders(store):
        data = other.dataset_id, other.recipe.outcome.magnification
        if _settings(other.recipe) != _settings(run.recipe) or data in unrelated:
            continue
        theirs = {sample.pixels for sample in load_split(store, other.split_id).samples}
        is_related = 2 * len(images & theirs) >= max(len(images), len(theirs))
        if is_related and (encoder := load_encoder(store, other.id, 1)):
            return encoder.spec
        unrelated.add(data)
    return None


def _settings(recipe: Recipe) -> tuple[object, ...]:
    """All of a recipe that bears on its encoder. The kind of heads bears on its precision."""
    return recipe.frozen, recipe.encoder, recipe.heads.balanced_heads
