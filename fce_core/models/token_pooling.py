"""From a vision transformer's last tokens to one vector."""

from typing import Any

import torch
from timm.models import Beit, Eva, VisionTransformer
from torch import Tensor, nn


def has_tokens(backbone: nn.Module) -> bool:
    """Whether it is a plain vision transformer: one grid of patches, after any prefix tokens."""
    return isinstance(backbone, VisionTransformer | Eva | Beit)


def pool_tokens(backbone: Any, tokens: Tensor, pooling: str) -> Tensor:
    """(B, N, C) → (B, C) for `class` and `mean`, and (B, 2C) for `class+mean`."""
    vectors = []
    if pooling in ("class", "class+mean"):
        vectors.append(tokens[:, 0])
    if pooling in ("mean", "class+mean"):
        # The prefix is the class token and the registers, which stand for no part of the image.
        vectors.append(tokens[:, backbone.num_prefix_tokens :].mean(dim=1))
    # A backbone that was trained with mean pooling has its last norm after the pooling.
    return backbone.head_drop(torch.cat([backbone.fc_norm(vector) for vector in vectors], dim=1))
