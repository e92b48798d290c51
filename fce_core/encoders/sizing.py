"""Input sizes that fit a backbone's patches or windows."""

from dataclasses import dataclass
from typing import Any

import torch
from timm.layers import to_2tuple

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.backbones import create_backbone, meta_backbone
from fce_core.models.token_pooling import has_tokens

Size = tuple[int, int]

# The usual strides, then those times the usual windows.
_MULTIPLES = (16, 32, 64, 128, 224, 256)
_TRIAL_SIDE = 256


@dataclass(frozen=True)
class Crop:
    """How an image that was not sized for a backbone is made to fit it."""

    multiple: int  # crop to a multiple of so many pixels
    size: Size | None  # then resize to this, if the backbone takes one size and it is another


def fitting_size(architecture: Architecture, height: int, width: int) -> Size:
    """The nearest size that the main backbone takes with no pixels dropped.

    That is a multiple of the patch, or of stride × window. A CNN takes any size, and a backbone
    whose weights are tied to one size, such as an MLP-Mixer, gets that one.

    >>> from fce_core.encoders.factory import describe
    >>> fitting_size(describe("dinov3", 0), 460, 700)
    (464, 704)
    """
    unsized = _at_pretrained_size(architecture)
    backbone = meta_backbone(unsized)
    if has_tokens(backbone):
        return _nearest((height, width), _stride(backbone))
    multiples = _candidate_multiples(backbone)
    if not architecture.has_fixed_size:
        multiples.insert(0, 1)  # all CNNs, but not every hybrid: HaloNet has windows too
    for multiple in multiples:
        if _takes(unsized, backbone, size := _nearest((height, width), multiple)):
            return size
    return unsized.input_size if architecture.has_fixed_size else (height, width)


def fitting_crop(architecture: Architecture) -> Crop:
    """For a second encoder, already `sized`, whose input follows from the main backbone's."""
    given = architecture.input_size
    unsized = _at_pretrained_size(architecture)
    backbone = meta_backbone(unsized)
    if has_tokens(backbone):
        patch = _stride(backbone)
        return Crop(patch, _cropped(given, patch) if architecture.has_fixed_size else None)
    if not architecture.has_fixed_size:
        # Its size is not known, so each multiple is tried at an odd number of times itself.
        for multiple in (1, *_MULTIPLES):
            side = (_TRIAL_SIDE // multiple | 1) * multiple
            if _takes(unsized, backbone, (side, side)):
                return Crop(multiple, None)
        return Crop(1, None)
    # Starting at 1 leaves the image whole for a backbone that pads it by itself.
    for multiple in (1, *_MULTIPLES):
        if _takes(unsized, backbone, size := _cropped(given, multiple)):
            return Crop(multiple, size)
    return Crop(1, unsized.input_size)


def _at_pretrained_size(architecture: Architecture) -> Architecture:
    return architecture.sized(*architecture.config["input_size"][1:])


def _nearest(size: Size, multiple: int) -> Size:
    height, width = (max((side + multiple // 2) // multiple, 1) * multiple for side in size)
    return height, width


def _cropped(size: Size, multiple: int) -> Size:
    height, width = (max(side // multiple, 1) * multiple for side in size)
    return height, width


def _stride(backbone: Any) -> int:
    """How many pixels a side one position of the last map stands for."""
    if not getattr(backbone, "feature_info", None):
        return _MULTIPLES[0]
    return int(max(to_2tuple(backbone.feature_info[-1]["reduction"])))


def _candidate_multiples(backbone: Any) -> list[int]:
    stride = _stride(backbone)
    multiples = [stride, *(multiple for multiple in _MULTIPLES if multiple > stride)]
    # Swin would run at any size, but with padded windows. MaxViT scales its windows to the input.
    shifted = [layer for layer in backbone.modules() if hasattr(layer, "shift_size")]
    if shifted:
        return [stride * max(to_2tuple(shifted[-1].window_size)), *multiples]
    return multiples


def _takes(architecture: Architecture, pretrained: torch.nn.Module, size: Size) -> bool:
    """Whether the backbone can be built at this size, load `pretrained`'s weights and run.

    timm does not declare that, so it is tried on the meta device, where only shapes are computed.
    """
    source: dict[str, Any] = {"source": "", "state_dict": pretrained.state_dict(), "num_classes": 0}
    try:
        with torch.device("meta"), torch.no_grad():
            backbone = create_backbone(architecture.sized(*size), True, **source)
            backbone.eval()(torch.zeros(1, 3, *size))
    except Exception:  # timm refuses a size by an assertion, or by whichever operation fails first
        return False
    return True
