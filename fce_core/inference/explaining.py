"""Heat maps of what drove a prediction, for any backbone and any head."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from fce_core.encoders.encoder import Encoder
from fce_core.encoders.transform import InputSize
from fce_core.evaluation.calibration import FLOOR
from fce_core.inference.bundle import FoldModel
from fce_core.inference.decisions import Prediction

_SHIFT = 0.25
_MARGIN = 64
_HIDDEN_ROWS = 4


@dataclass(frozen=True)
class Similar:
    digest: str  # the training file's SHA-256
    label: str
    distance: float  # above 1 is out of distribution


@dataclass(frozen=True)
class Explanation:
    """An image that was not classified has its prediction only."""

    prediction: Prediction
    view: Image.Image | None = None  # the part of the image that the network saw
    heat: NDArray | None = None  # (H, W) of the view, from 0 to 1
    similar: tuple[Similar, ...] = ()

    def overlay(self) -> Image.Image:
        """The view, dimmed where nothing spoke for the label and yellow where most did."""
        assert self.view is not None and self.heat is not None
        heat, pixels = self.heat[..., None], np.asarray(self.view)
        lit = pixels * (0.6 + 0.4 * np.sqrt(heat))
        return Image.fromarray(
            (lit + (np.array([255, 225, 0]) - lit) * 0.55 * heat).astype(np.uint8)
        )


def heat_map(
    folds: list[FoldModel],
    pixels: Mapping[InputSize, NDArray],
    label: int,
    head: str | None,
    device: torch.device,
) -> NDArray:
    """Where the view speaks for the class `label`, over all folds: (H, W) from 0 to 1."""
    size = folds[0].encoder.spec.transform.network_size
    contrasts: dict[Encoder, _Contrast] = {}
    total = torch.zeros(size)
    for fold in folds:
        if (encoder := fold.encoder) not in contrasts:
            contrasts[encoder] = _contrast(encoder, pixels[encoder.spec.transform.size], device)
        contrast = contrasts[encoder]
        more, less = (
            _log_odds(fold.head(head).instance_probabilities(vectors), label)
            for vectors in (contrast.more, contrast.less)
        )
        change = torch.from_numpy(more - less).float().view(1, 1, *contrast.grid)
        total += F.interpolate(change, size, mode="bicubic")[0, 0]
    heat = total.clamp(min=0).numpy()
    return heat / heat.max() if heat.max() > 1e-6 else np.zeros(size, np.float32)


@dataclass(frozen=True)
class _Contrast:
    """For each region of a grid, the image's features with more and with less of that region."""

    more: NDArray
    less: NDArray
    grid: tuple[int, int]


def _contrast(encoder: Encoder, pixels: NDArray, device: torch.device) -> _Contrast:
    if encoder.spec.architecture.has_fixed_size:
        return _hidden(encoder, pixels, device)
    return _reweighed(encoder, pixels, device)


@torch.no_grad()
def _reweighed(encoder: Encoder, pixels: NDArray, device: torch.device) -> _Contrast:
    """Shifts the pooled features towards each region's own, and away. It costs one pass."""
    network = encoder.network_on(device)
    image = encoder.spec.transform(pixels[None], device)
    # A convolution's zero padding gives the border features of its own, whatever the tissue there.
    margin = _MARGIN if min(image.shape[2:]) > _MARGIN else 0
    padded = F.pad(image, [margin] * 4, mode="reflect").contiguous(
        memory_format=torch.channels_last
    )
    layers, last = network.layer_maps(padded)
    if last.dim() != 4 or last.shape[1] != network.backbone.num_features:
        return _hidden(encoder, pixels, device)
    *layers, last = (
        F.pad(m, [-round(margin * m.shape[2] / padded.shape[2])] * 4) for m in (*layers, last)
    )
    grid = last.shape[2], last.shape[3]

    blocks = []
    for maps in layers + network.second_maps(image):
        centre = maps.mean(dim=(2, 3), keepdim=True)
        mean, square = (_shifted((maps - centre) ** power, grid) for power in (1, 2))
        blocks += [centre[:, :, 0, 0] + mean, (square - mean * mean).clamp(min=0).sqrt()]
    blocks.append(network.forward_head(_shifted(last, grid)[:, :, None, None], pre_logits=True))
    more, less = torch.cat(blocks, dim=1).cpu().chunk(2)
    return _Contrast(more.numpy(), less.numpy(), grid)


def _shifted(maps: Tensor, grid: tuple[int, int]) -> Tensor:
    """(2 × regions, C): the map's mean, moved towards each region's own and then away from it."""
    window = 3 if min(grid) > 5 else 1
    cells = F.adaptive_avg_pool2d(maps.cpu(), grid).to(maps)  # MPS has it for whole multiples only
    regions = F.avg_pool2d(cells, window, 1, window // 2, count_include_pad=False)[0].flatten(1).T
    return torch.cat([maps.mean(dim=(2, 3)).lerp(regions, shift) for shift in (_SHIFT, -_SHIFT)])


def _hidden(encoder: Encoder, pixels: NDArray, device: torch.device) -> _Contrast:
    """Paints over each region in turn. It costs a pass for each.

    A transformer's features are not a mean over regions, so the cheaper way does not hold for it.
    """
    transform, variants = encoder.spec.transform, [pixels]
    height, width = transform.network_size
    columns = round(_HIDDEN_ROWS * width / height)
    for rows in np.array_split(np.arange(height), _HIDDEN_ROWS):
        for cell in np.array_split(np.arange(width), columns):
            variants.append(painted := pixels.copy())
            transform.view(painted)[np.ix_(rows, cell)] = pixels.mean(axis=(0, 1))
    vectors = encoder.embed(np.stack(variants), device)
    return _Contrast(vectors[:1], vectors[1:], (_HIDDEN_ROWS, columns))


def _log_odds(probabilities: NDArray, label: int) -> NDArray:
    others = np.delete(probabilities, label, axis=1).sum(axis=1)
    return np.log(probabilities[:, label] + FLOOR) - np.log(others + FLOOR)
