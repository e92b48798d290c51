"""Constructing timm's model for an architecture, whose arguments are JSON values."""

from functools import partial
from typing import Any

import timm
import torch
from torch import nn

from fce_core.encoders.architecture import Architecture
from fce_core.models.token_pooling import has_tokens
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import suggest

# Where both have a name, as with LayerNorm, timm's class is the one that its models expect.
_LAYERS = {
    name: layer
    for module in (nn, timm.layers)
    for name, layer in vars(module).items()
    if isinstance(layer, partial) or (isinstance(layer, type) and issubclass(layer, nn.Module))
}


def create_backbone(
    architecture: Architecture, pretrained: bool = False, classes: int = 0, **config: Any
) -> nn.Module:
    """`config` overrides timm's description of the pretrained weights."""
    if not timm.is_model(architecture.backbone):
        hint = suggest(architecture.backbone, timm.list_models())
        raise FceError(f"There is no model named '{architecture.backbone}'. {hint}")
    arguments = {key: _resolved(key, value) for key, value in architecture.arguments.items()}
    arguments["num_classes"] = classes
    return timm.create_model(
        architecture.backbone,
        pretrained=pretrained,
        pretrained_cfg=architecture.config | config,
        checkpoint_path=None,
        **arguments,
    )


def meta_backbone(architecture: Architecture, classes: int = 0) -> nn.Module:
    """The backbone's layers and shapes. On the meta device, a billion weights cost nothing."""
    try:
        with torch.device("meta"):
            return create_backbone(architecture, classes=classes)
    except RuntimeError:  # a few of timm's constructors read a tensor's values
        with torch.random.fork_rng(devices=[]):
            return create_backbone(architecture, classes=classes).to("meta")


def check_pooling(architecture: Architecture, backbone: Any) -> None:
    name, pooling = architecture.name, architecture.pooling
    if pooling is None:
        return
    if not has_tokens(backbone):
        raise FceError(
            f"pooling={pooling} is for the tokens of a plain vision transformer, which {name} is "
            "not. Leave pooling out, and the model pools as it was trained to."
        )
    if pooling != "mean" and backbone.cls_token is None:
        raise FceError(f"{name} has no class token. Use --set pooling=mean, or leave pooling out.")


def _resolved(key: str, value: Any) -> Any:
    """A layer is given by its class's name, or as {"name": "LayerNorm", "eps": 1e-12}."""
    if not key.endswith("_layer"):
        return value
    if isinstance(value, dict):
        options = dict(value)
        return partial(_layer_class(options.pop("name", "")), **options)
    # timm has lower-case names of its own for activations and norms.
    if isinstance(value, str) and (value in _LAYERS or key in ("mlp_layer", "embed_layer")):
        return _layer_class(value)
    return value


def _layer_class(name: str) -> Any:
    if name not in _LAYERS:
        raise FceError(f"timm.layers and torch.nn have no layer '{name}'. {suggest(name, _LAYERS)}")
    return _LAYERS[name]
