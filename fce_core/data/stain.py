"""Stain normalisation and augmentation of float batches (B, 3, H, W) in [0, 1], on any device.

torchstain works one image at a time and fails on blank tiles, so the methods are written here.
Every image is treated on its own: its result does not depend on the rest of its batch.
"""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor

Method = Literal["reinhard", "macenko"]

# Linear sRGB to CIE XYZ, each row divided by the D65 white point.
_XYZ = torch.tensor(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / torch.tensor([[0.95047], [1.0], [1.08883]])
# The cube roots of XYZ to CIELAB. L's offset of −16 cancels out in Reinhard's method.
_LAB = torch.tensor([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]])
_FROM_XYZ, _FROM_LAB = _XYZ.inverse(), _LAB.inverse()
# Haematoxylin and eosin in optical density (Ruifrok and Johnston, 2001), as columns.
_USUAL_STAINS = torch.tensor([[0.651, 0.070], [0.701, 0.991], [0.290, 0.110]])

_GLASS_DENSITY = 0.15
_MOST_PIXELS = 2**15


class StainReference(BaseModel):
    """The look that images are brought to.

    Reinhard: the mean and the deviation of L, a and b. Macenko: the two stains' optical densities
    in red, green and blue, then each stain's 99th-percentile concentration.
    """

    method: Method
    values: list[list[float]]

    @classmethod
    def fit(cls, method: Method, batches: Iterable[Tensor]) -> "StainReference":
        """The median of the images' own statistics, so that no single image sets the look."""
        each = [
            _lab_statistics(_to_lab(batch))
            if method == "reinhard"
            else _stain_statistics(_to_density(batch))
            for batch in batches
        ]
        return cls(method=method, values=torch.cat(each).median(dim=0).values.tolist())

    def apply(self, images: Tensor) -> Tensor:
        target = images.new_tensor(self.values)
        normalise = _reinhard if self.method == "reinhard" else _macenko
        return normalise(images, target).clamp_(0.0, 1.0).view(images.shape)


def jitter_stains(images: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Change the concentrations of haematoxylin, eosin and the rest (Tellez and others, 2018).

    `scale` and `shift` are (B, 3), and 0 in both changes nothing.
    """
    stains = torch.cat([_USUAL_STAINS, torch.linalg.cross(*_USUAL_STAINS.T)[:, None]], dim=1)
    mixing = stains @ torch.diag_embed(1 + scale) @ stains.inverse()
    offset = stains @ shift[:, :, None] / 4
    density = torch.baddbmm(offset.to(images), mixing.to(images), _to_density(images))
    return _from_density(density).clamp_(0.0, 1.0).view(images.shape)


def _reinhard(images: Tensor, target: Tensor) -> Tensor:
    """Reinhard, Ashikhmin, Gooch and Shirley, "Color Transfer between Images", 2001, in CIELAB."""
    lab = _to_lab(images)
    mean, deviation = _lab_statistics(lab).unbind(1)
    # The floor keeps a one-colour tile from being divided by zero or having its noise blown up.
    gain = target[1] / deviation.clamp(min=0.5)
    lab = torch.addcmul((target[0] - mean * gain)[..., None], lab, gain[..., None])
    roots = _FROM_LAB.to(lab) @ lab
    xyz = torch.where(roots > 0.2068966, roots**3, (roots - 16 / 116) / 7.787)
    linear = (_FROM_XYZ.to(lab) @ xyz).clamp_(1e-9, 1.0)
    return torch.where(linear > 0.0031308, 1.055 * _power(linear, 1 / 2.4) - 0.055, 12.92 * linear)


def _to_lab(images: Tensor) -> Tensor:
    rgb = images.flatten(2)
    linear = torch.where(rgb > 0.04045, _power((rgb + 0.055) / 1.055, 2.4), rgb / 12.92)
    xyz = _XYZ.to(rgb) @ linear
    roots = torch.where(xyz > 0.008856, _power(xyz, 1 / 3), 7.787 * xyz + 16 / 116)
    return _LAB.to(rgb) @ roots


def _power(base: Tensor, exponent: float) -> Tensor:
    """Several times faster than `pow` with a fractional exponent on a CPU."""
    return base.log().mul_(exponent).exp_()


def _lab_statistics(lab: Tensor) -> Tensor:
    mean = lab.mean(dim=2, keepdim=True)
    return torch.stack([mean[..., 0], (lab - mean).square_().mean(dim=2).sqrt()], dim=1)


def _macenko(images: Tensor, target: Tensor) -> Tensor:
    """Macenko and others, "A Method for Normalizing Histology Slides", 2009."""
    density = _to_density(images)
    own = _stain_statistics(density)
    # The floor keeps a tile with almost no stain from being painted with it.
    gain = target[3] / own[:, 3].maximum(target[3] / 5)
    return _from_density((target[:3] * gain[:, None]) @ torch.linalg.pinv(own[:, :3]) @ density)


def _stain_statistics(density: Tensor) -> Tensor:
    """(B, 4, 2): each image's two stain vectors over their 99th-percentile concentrations."""
    density = density[:, :, :: density.shape[2] // _MOST_PIXELS + 1]
    tissue = (density > _GLASS_DENSITY).all(dim=1, keepdim=True)
    count = tissue.sum(dim=2, keepdim=True)
    centred = (density - (density * tissue).sum(2, keepdim=True) / count.clamp(min=1)) * tissue
    # The decomposition is 3×3, and not every device has it.
    plane = torch.linalg.eigh((centred @ centred.mT).cpu()).eigenvectors[:, :, [2, 1]].to(density)
    plane = plane * torch.where(plane.sum(dim=1, keepdim=True) < 0, -1, 1)
    along, across = (plane.mT @ density).unbind(1)
    angles = torch.atan2(across, along).masked_fill(~tissue[:, 0], torch.nan)
    extremes = angles.nanquantile(density.new_tensor([0.01, 0.99]), dim=1).T
    stains = plane @ torch.stack([extremes.cos(), extremes.sin()], dim=1)
    # Haematoxylin is the one that absorbs more red.
    stains = torch.where(stains[:, :1, :1] >= stains[:, :1, 1:], stains, stains.flip(2))
    # With next to no tissue, or one colour of it, there are no two stains to find.
    distinct = (extremes[:, 1] - extremes[:, 0] > 0.05)[:, None, None]
    stains = torch.where((count >= 64) & distinct, stains, _USUAL_STAINS.to(stains))
    strongest = (torch.linalg.pinv(stains) @ density).quantile(0.99, dim=2)
    return torch.cat([stains, strongest.clamp(min=1e-3)[:, None]], dim=1)


def _to_density(images: Tensor) -> Tensor:
    return -((images.flatten(2) * 255 + 1) / 256).log()


def _from_density(density: Tensor) -> Tensor:
    return ((-density).exp() * 256 - 1) / 255
