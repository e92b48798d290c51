"""FCE-EfficientNetB0: EfficientNet-B0 with another attention layer in its 16 MBConv blocks.

From "Focal Cosine-Enhanced EfficientNetB0", Section 2. The rivals are those of its Figure 8.
"""

from collections.abc import Callable

from timm.layers.cbam import CbamModule
from timm.layers.coord_attn import CoordAttn
from timm.layers.eca import EcaModule
from timm.models import EfficientNet
from torch import nn

from fce_core.models.multiscale_ela import MultiscaleELA
from fce_core.models.network import Network

BACKBONE = "efficientnet_b0.ra_in1k"

_ELA_RANKS = {"multiscale_ela": None, "light_ela": 4}
_RIVALS: dict[str, Callable[[int], nn.Module]] = {
    "cbam": CbamModule,
    "coordinate": CoordAttn,
    "eca": EcaModule,
}


def fce_efficientnet(
    backbone: EfficientNet, num_classes: int, attention: str, keep_se: bool
) -> Network:
    """Put `attention` in place of squeeze-and-excitation or, with `keep_se`, after it."""
    if attention != "se":
        for block in (block for stage in backbone.blocks for block in stage):  # type: ignore[attr-defined]
            channels = block.conv_dw.out_channels
            if attention in _ELA_RANKS:
                layer: nn.Module = MultiscaleELA(channels, keep_se, _ELA_RANKS[attention])
            else:
                layer = _RIVALS[attention](channels)
            block.se = nn.Sequential(block.se, layer) if keep_se else layer
    return Network(backbone, backbone.num_features, num_classes)
