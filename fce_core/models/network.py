"""The shape that every model shares: backbone, neck, linear classifier."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_STAGES = 5
_TRANSFORMER_STAGES = 4


class Companion(nn.Module):
    """A second backbone, never trained, that sees the image at half its size."""

    gain: Tensor
    offset: Tensor

    def __init__(self, backbone: nn.Module, gain: Tensor, offset: Tensor) -> None:
        """`gain` and `offset` turn the main backbone's standardised colours into this one's."""
        super().__init__()
        self.backbone = backbone.requires_grad_(False)
        self.register_buffer("gain", gain.view(3, 1, 1))
        self.register_buffer("offset", offset.view(3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        return stages_of(self.backbone, F.avg_pool2d(images, 2) * self.gain + self.offset)[0]


class Network(nn.Module):
    """A timm backbone without its classifier, under our own.

    `forward_features` gives the spatial map, and `forward_head(pre_logits=True)` the input of the
    last linear layer. With no classes there is no linear layer, and the network is a feature
    extractor.
    """

    def __init__(
        self, backbone: nn.Module, width: int, num_classes: int, neck: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck or nn.Identity()
        self.classifier = nn.Linear(width, num_classes) if num_classes else nn.Identity()
        self.companion: Companion | None = None
        self.reads_stages = False

    def forward_features(self, images: Tensor) -> Tensor:
        return self.backbone.forward_features(images)  # type: ignore[operator]

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        features = self.neck(self.backbone.forward_head(maps))  # type: ignore[operator]
        return features if pre_logits else self.classifier(features)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))

    def own_maps(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The backbone's stages, if the heads read them, and its last map."""
        if self.reads_stages:
            return stages_of(self.backbone, images)
        return [], self.forward_features(images)

    def companion_maps(self, images: Tensor) -> list[Tensor]:
        return self.companion(images) if self.companion else []

    def feature_blocks(self, images: Tensor) -> list[Tensor]:
        """Each stage's means and deviations, and last the input of the linear layer."""
        stages, last = self.own_maps(images)
        blocks = []
        for maps in stages + self.companion_maps(images):
            mean = maps.mean(dim=(2, 3))
            blocks += [mean, (maps - mean[:, :, None, None]).square().mean(dim=(2, 3)).sqrt()]
        return [*blocks, self.forward_head(last, pre_logits=True)]

    def features(self, images: Tensor) -> Tensor:
        """What the hybrid heads are fitted on."""
        return torch.cat(self.feature_blocks(images), dim=1)


def stages_of(backbone: Any, images: Tensor) -> tuple[list[Tensor], Tensor]:
    """A map (B, C, H, W) for each resolution, or for evenly spaced layers, and the last map."""
    count = len(backbone.feature_info)
    spaced = [count * (n + 1) // _TRANSFORMER_STAGES - 1 for n in range(_TRANSFORMER_STAGES)]
    last, stages = backbone.forward_intermediates(
        images, indices=spaced if count > _MOST_STAGES else None
    )
    return stages, last
