"""The shape that every model shares: backbone, neck, linear classifier."""

from torch import Tensor, nn


class Network(nn.Module):
    """A timm backbone without its classifier, under our own.

    `forward_features` gives the spatial map, and `forward_head(pre_logits=True)` the input of the
    last linear layer, which is what the hybrid heads are fitted on. With no classes there is no
    linear layer, and the network is a feature extractor.
    """

    def __init__(
        self, backbone: nn.Module, width: int, num_classes: int, neck: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck or nn.Identity()
        self.classifier = nn.Linear(width, num_classes) if num_classes else nn.Identity()

    def forward_features(self, images: Tensor) -> Tensor:
        return self.backbone.forward_features(images)  # type: ignore[operator]

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        features = self.neck(self.backbone.forward_head(maps))  # type: ignore[operator]
        return features if pre_logits else self.classifier(features)

    def features(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images), pre_logits=True)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))
