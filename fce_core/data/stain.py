"""Stain normalisation and augmentation of float batches (B, 3, H, W) in [0, 1], on any device.

torchstain works one image at a time and fails on blank tiles, so the methods are written here.
Every image is treated on its own: its result does not depend on the rest of its batch.
"""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import BaseModel
from torch import Tensor

from fce_core.data import colour

Method = Literal["reinhard", "macenko"]

# Haematoxylin and eosin in optical density (Ruifrok and Johnston, 2001), as columns.
_STANDARD_STAINS = torch.tensor([[0.651, 0.070], [0.701, 0.991], [0.290, 0.110]])

# What `StainReference.fit` gives for 132 images of BreakHis (Spanhol and others, 2016).
_STANDARD_REFERENCES = {
    "reinhard": [[88.9, 12.4, -6.6], [10.3, 7.3, 5.7]],
    "macenko": [[0.613, 0.389], [0.608, 0.822], [0.483, 0.416], [0.805, 0.819]],
}

_GLASS_DENSITY = 0.15
_MOST_PIXELS = 2**15


class LabConversion:
    """To and from CIELAB, on batches (B, 3, pixels). Training on a CPU has a faster subclass."""

    def to_lab(self, rgb: Tensor) -> Tensor:
        return torch.stack(colour.to_lab(*rgb.unbind(1)), dim=1)

    def from_lab(self, lab: Tensor, gain: Tensor, offset: Tensor) -> Tensor:
        """Of `lab × gain + offset`, where those two are (B, 3)."""
        matched = torch.addcmul(offset[..., None], lab, gain[..., None])
        return torch.stack(colour.from_lab(*matched.unbind(1)), dim=1)


PLAIN_LAB = LabConversion()


class StainReference(BaseModel):
    """The look that images are brought to.

    Reinhard: the mean and the standard deviation of L, a and b. Macenko: the two stains' optical
    densities in red, green and blue, then each stain's 99th-percentile concentration.
    """

    method: Method
    values: list[list[float]]

    @classmethod
    def fit(cls, method: Method, batches: Iterable[Tensor]) -> "StainReference":
        """The median of the images' own statistics, so that no single image sets the look."""
        each = [
            _lab_statistics(PLAIN_LAB.to_lab(batch.flatten(2)))
            if method == "reinhard"
            else _stain_statistics(_to_density(batch))
            for batch in batches
        ]
        return cls(method=method, values=torch.cat(each).median(dim=0).values.tolist())

    @classmethod
    def standard(cls, method: Method) -> "StainReference":
        """One that depends on no dataset."""
        return cls(method=method, values=_STANDARD_REFERENCES[method])

    def apply(self, images: Tensor, lab: LabConversion = PLAIN_LAB) -> Tensor:
        target = images.new_tensor(self.values)
        if self.method == "reinhard":
            return _reinhard(images, target, lab).view(images.shape)
        return _macenko(images, target).view(images.shape)


def jitter_stains(images: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Change the concentrations of haematoxylin, eosin and the rest (Tellez and others, 2018).

    `scale` and `shift` are (B, 3), and 0 in both changes nothing.
    """
    stains = torch.cat([_STANDARD_STAINS, torch.linalg.cross(*_STANDARD_STAINS.T)[:, None]], dim=1)
    mixing = stains @ torch.diag_embed(1 + scale) @ stains.inverse()
    offset = stains @ shift[:, :, None] / 4
    density = torch.baddbmm(offset.to(images), mixing.to(images), _to_density(images))
    return _from_density(density).view(images.shape)


def _reinhard(images: Tensor, target: Tensor, conversion: LabConversion) -> Tensor:
    """Reinhard, Ashikhmin, Gooch and Shirley, "Color Transfer between Images", 2001, in CIELAB."""
    lab = conversion.to_lab(images.flatten(2))
    mean, std = _lab_statistics(lab).unbind(1)
    # The floor keeps a one-colour tile from being divided by zero or having its noise blown up.
    gain = target[1] / std.clamp(min=0.5)
    return conversion.from_lab(lab, gain, target[0] - mean * gain)


def _lab_statistics(lab: Tensor) -> Tensor:
    mean = lab.mean(dim=2, keepdim=True)
    std = torch.linalg.vector_norm(lab - mean, dim=2) / lab.shape[2] ** 0.5
    return torch.stack([mean[..., 0], std], dim=1)


def _macenko(images: Tensor, target: Tensor) -> Tensor:
    """Macenko and others, "A Method for Normalizing Histology Slides", 2009."""
    density = _to_density(images)
    found = _stain_statistics(density)
    # The floor keeps a tile with almost no stain from being painted with it.
    gain = target[3] / found[:, 3].maximum(target[3] / 5)
    return _from_density((target[:3] * gain[:, None]) @ torch.linalg.pinv(found[:, :3]) @ density)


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
    stains = torch.where((count >= 64) & distinct, stains, _STANDARD_STAINS.to(stains))
    strongest = (torch.linalg.pinv(stains) @ density).quantile(0.99, dim=2)
    return torch.cat([stains, strongest.clamp(min=1e-3)[:, None]], dim=1)


def _to_density(images: Tensor) -> Tensor:
    return -((images.flatten(2) * 255 + 1) / 256).log()


def _from_density(density: Tensor) -> Tensor:
    return (-density).exp_().mul_(256 / 255).sub_(1 / 255).clamp_(0.0, 1.0)
