"""The shape that every model shares: backbone, neck, linear classifier."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fce_core.models.token_pooling import pool_tokens

_MOST_LAYERS = 5
_TRANSFORMER_LAYERS = 4


class SecondEncoder(nn.Module):
    """A second backbone, never trained, that sees the image at half its size."""

    gain: Tensor
    offset: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        gain: Tensor,
        offset: Tensor,
        multiple: int = 1,
        size: tuple[int, int] | None = None,
    ) -> None:
        """`gain` and `offset` turn the main backbone's standardised colours into this one's.

        The halved image is cropped at the bottom and right to a `multiple` of pixels. If the
        backbone takes one `size` only, and that is not yet it, the image is then resized.
        """
        super().__init__()
        self.backbone = backbone.requires_grad_(False)
        self.register_buffer("gain", gain.view(3, 1, 1))
        self.register_buffer("offset", offset.view(3, 1, 1))
        self.multiple = multiple
        self.size = size

    def forward(self, images: Tensor) -> list[Tensor]:
        halved = F.avg_pool2d(images, 2) * self.gain + self.offset
        height, width = (
            max(int(side) // self.multiple, 1) * self.multiple for side in halved.shape[2:]
        )
        cropped = halved[:, :, :height, :width]
        size = self.size or (height, width)
        if cropped.shape[2:] != size:
            cropped = F.interpolate(cropped, size, mode="bilinear")
        return intermediate_maps(self.backbone, cropped)[0]


class Network(nn.Module):
    """A timm backbone without its classifier, under our own.

    `forward_features` gives the spatial map, and `forward_head(pre_logits=True)` the input of the
    last linear layer. With no classes there is no linear layer, and the network is a feature
    extractor. `pooling` is one of `pool_tokens`'s, or None for the backbone's.
    """

    def __init__(
        self,
        backbone: nn.Module,
        width: int,
        num_classes: int,
        neck: nn.Module | None = None,
        pooling: str | None = None,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck or nn.Identity()
        self.classifier = nn.Linear(width, num_classes) if num_classes else nn.Identity()
        self.pooling = pooling
        self.second_encoder: SecondEncoder | None = None
        self.multi_layer = False
        self.register_load_state_dict_pre_hook(_rename_format_1_keys)

    def forward_features(self, images: Tensor) -> Tensor:
        return self.backbone.forward_features(images)  # type: ignore[operator]

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        if self.pooling:
            pooled = pool_tokens(self.backbone, maps, self.pooling)
        else:
            pooled = self.backbone.forward_head(maps)  # type: ignore[operator]
        features = self.neck(pooled)
        return features if pre_logits else self.classifier(features)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))

    def layer_maps(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The backbone's intermediate maps, if the embedding is multi-layer, and its last map."""
        if self.multi_layer:
            return intermediate_maps(self.backbone, images)
        return [], self.forward_features(images)

    def second_maps(self, images: Tensor) -> list[Tensor]:
        return self.second_encoder(images) if self.second_encoder else []

    def embedding_blocks(self, images: Tensor) -> list[Tensor]:
        """Each map's means and standard deviations, and last the input of the linear layer."""
        layers, last = self.layer_maps(images)
        blocks = []
        for maps in layers + self.second_maps(images):
            mean = maps.mean(dim=(2, 3))
            blocks += [mean, (maps - mean[:, :, None, None]).square().mean(dim=(2, 3)).sqrt()]
        return [*blocks, self.forward_head(last, pre_logits=True)]

    def embed(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) → (B, D), which the heads are fitted on."""
        return torch.cat(self.embedding_blocks(images), dim=1)


def intermediate_maps(backbone: Any, images: Tensor) -> tuple[list[Tensor], Tensor]:
    """A map (B, C, H, W) for each resolution, or for evenly spaced layers, and the last map."""
    count = len(backbone.feature_info)
    spaced = [count * (n + 1) // _TRANSFORMER_LAYERS - 1 for n in range(_TRANSFORMER_LAYERS)]
    last, maps = backbone.forward_intermediates(
        images, indices=spaced if count > _MOST_LAYERS else None
    )
    return maps, last


def _rename_format_1_keys(_network: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Bundles and checkpoints of format 1 call the second encoder `companion`."""
    old = f"{prefix}companion."
    for key in [key for key in state if key.startswith(old)]:
        state[f"{prefix}second_encoder.{key.removeprefix(old)}"] = state.pop(key)
