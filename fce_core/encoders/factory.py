"""Building a network by name, with its pretrained weights."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.backbones import check_pooling, create_backbone
from fce_core.encoders.describing import describe
from fce_core.encoders.pretrained import load_backbone
from fce_core.encoders.sizing import fitting_crop
from fce_core.models import ecsanet, fce_efficientnet
from fce_core.models.network import Network, SecondEncoder
from fce_core.models.token_pooling import has_tokens, pool_tokens
from fce_core.runtime.errors import FceError

__all__ = ["build", "create_model", "describe"]

# timm warns of the classifier weights that we leave out on purpose, and the hub of having no token.
logging.getLogger("timm").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def create_model(
    name: str,
    num_classes: int = 2,
    pretrained: bool = True,
    *,
    weights: str | Path | None = None,
    attention: str = "multiscale_ela",
    keep_se: bool = False,
) -> Network:
    """Build `fce_efficientnet_b0`, `ecsanet`, a preset, or a timm, `hf-hub:` or `local-dir:` model.

    `weights` is a local file or folder with the backbone's pretrained weights, used in place of the
    hub's. `attention` and `keep_se` apply to `fce_efficientnet_b0`.

    >>> model = create_model("fce_efficientnet_b0", num_classes=8, pretrained=False)
    >>> sum(p.numel() for p in model.parameters())
    49960376
    """
    return build(describe(name, num_classes, attention, keep_se), pretrained, weights)


def build(
    architecture: Architecture,
    pretrained: bool = False,
    weights: str | Path | None = None,
    second_weights: str | Path | None = None,
) -> Network:
    """The network, with random weights unless `pretrained` is set or weights are given."""
    backbone: Any = _backbone(architecture, pretrained, weights, "weights")
    check_pooling(architecture, backbone)
    classes = architecture.num_classes
    if architecture.name == "fce_efficientnet_b0":
        network = fce_efficientnet.fce_efficientnet(
            backbone, classes, architecture.attention, architecture.keep_se
        )
    elif architecture.name == "ecsanet":
        network = ecsanet.ecsanet(backbone, classes)
    else:
        width = _output_width(architecture, backbone)
        network = Network(backbone, width, classes, pooling=architecture.pooling)

    if architecture.multi_layer:
        _require_intermediates(backbone, architecture.name, "stages=false")
        network.multi_layer = True
    if second := architecture.second_encoder:
        network.second_encoder = _second_encoder(architecture, second, pretrained, second_weights)
    return network


def _backbone(
    architecture: Architecture, pretrained: bool, weights: str | Path | None, field: str
) -> nn.Module:
    if pretrained or weights:
        return load_backbone(architecture, weights, field)
    return create_backbone(architecture)


def _second_encoder(
    main: Architecture, second: Architecture, pretrained: bool, weights: str | Path | None
) -> SecondEncoder:
    crop = fitting_crop(second)
    if crop.size:
        second = second.sized(*crop.size)
    backbone = _backbone(second, pretrained, weights, "companion_weights")
    _require_intermediates(backbone, second.name, "companion=none")
    second_std = torch.tensor(second.std)
    gain = torch.tensor(main.std) / second_std
    offset = (torch.tensor(main.mean) - torch.tensor(second.mean)) / second_std
    return SecondEncoder(backbone, gain, offset, crop.multiple, crop.size)


def _require_intermediates(backbone: nn.Module, name: str, way_out: str) -> None:
    if not (hasattr(backbone, "forward_intermediates") and hasattr(backbone, "feature_info")):
        raise FceError(f"timm does not give the stages of {name}. Use --set {way_out}.")


@torch.no_grad()
def _output_width(architecture: Architecture, backbone: Any) -> int:
    """Measured, because timm's `head_hidden_size` is not right for every model without a head."""
    backbone.eval()
    if architecture.pooling:
        # Pooling blank tokens spares a pass through what may be a billion weights.
        tokens = torch.zeros(1, backbone.num_prefix_tokens + 1, backbone.num_features)
        output = pool_tokens(backbone, tokens, architecture.pooling)
    else:
        size = timm.models.get_model_input_config(backbone)["input_size"]
        output = backbone(torch.zeros(1, *size))
    backbone.train()
    if output.dim() != 2 and has_tokens(backbone):
        raise FceError(
            f"{architecture.name} does not pool its tokens. Use --set pooling=class, mean or "
            "class+mean, as its makers prescribe."
        )
    return int(output.shape[1])
