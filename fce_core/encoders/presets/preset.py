"""What a foundation model's makers prescribe for it."""

from dataclasses import dataclass, field
from typing import Any

from fce_core.encoders.architecture import Pooling

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class Preset:
    """An encoder that is built from these facts alone, so that only its weights are fetched.

    Weights in timm's format need `backbone` and `arguments`. Those in Transformers' format need
    `transformers_config`. Leave out `dynamic_img_size`: position embeddings are resized once, when
    the weights are loaded, with the same result and nothing left to interpolate in an export.
    """

    name: str
    aliases: tuple[str, ...] = ()
    repo: str  # on huggingface.co
    licence: str
    gated: bool = False
    backbone: str = ""  # timm's name for the architecture
    arguments: dict[str, Any] = field(default_factory=dict)  # JSON, with layers by class name
    transformers_config: dict[str, Any] | None = None  # as in the repo's config.json
    image_size: int = 224
    mpp: float | None  # µm per pixel; None for a model of natural images
    pooling: Pooling
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
