"""From a recipe to a network, and from that to a stored encoder."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.encoder import Encoder, save_weights
from fce_core.encoders.factory import build
from fce_core.encoders.precision import choose_precision
from fce_core.encoders.spec import EncoderSpec
from fce_core.encoders.transform import Transform
from fce_core.models.complexity import block_widths, count_multiply_adds, count_parameters
from fce_core.models.network import Network
from fce_core.pipeline.environment import describe_environment
from fce_core.runtime.devices import choose_device
from fce_core.runtime.digests import file_digest
from fce_core.storage import runs
from fce_core.storage.encoders import save_encoder
from fce_core.storage.runs import Run
from fce_core.storage.store import Store


def build_network(
    store: Store, run: Run, architecture: Architecture, transform: Transform, seed: int
) -> Network:
    """With its pretrained weights. The run records its size, and what it is computed with."""
    settings = run.recipe.encoder
    torch.manual_seed(seed)
    network = build(architecture, settings.pretrained, settings.weights, settings.companion_weights)
    runs.update_run(
        store,
        run.id,
        environment=describe_environment(choose_device(run.recipe.device)),
        parameters=count_parameters(network),
        multiply_adds=count_multiply_adds(network, transform.network_size),
    )
    return network


def store_as_encoder(
    store: Store,
    run: Run,
    fold: int,
    network: Network,
    architecture: Architecture,
    transform: Transform,
    training_images: Sequence[Path],
    earlier: EncoderSpec | None = None,
) -> None:
    """It takes the precision of an `earlier` encoder that is otherwise the same.

    `network` loses its weights, so that a large one is not in memory twice.
    """
    with TemporaryDirectory(dir=store.scratch) as scratch:
        save_weights(network, file := Path(scratch, "weights.safetensors"))
        spec = EncoderSpec(
            architecture=architecture,
            transform=transform,
            weights=file_digest(file),
            blocks=block_widths(network, transform.network_size),
        )
        network.to("meta")
        encoder = Encoder(spec, lambda: file)
        if earlier and earlier.in_precision("float32").id == spec.id:
            encoder = encoder.in_precision(earlier.precision)
        elif run.recipe.encoder.precision != "float32":
            device = choose_device(run.recipe.device)
            balanced = run.recipe.heads.balanced_heads
            precision = choose_precision(encoder, training_images, device, balanced)
            encoder = encoder.in_precision(precision)
        save_encoder(store, run.id, fold, encoder)
