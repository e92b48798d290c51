"""The formulas of `data.colour`, as one pass each over images (B, 3, pixels)."""

from functools import partial

import torch
from numba import prange
from numba.extending import overload, register_jitable
from numpy.typing import NDArray
from torch import Tensor

from fce_core.data import colour
from fce_core.data.stain import LabConversion
from fce_core.training.kernels import lanes
from fce_core.training.kernels.lanes import LANES, load, store
from fce_core.training.kernels.launching import kernel

for _formula in ("to_lab", "from_lab", "mixed", "linear", "encoded", "root", "cube"):
    register_jitable(forceinline=True)(getattr(colour, _formula))
_instead_of = partial(overload, jit_options={"forceinline": True}, strict=False)
_instead_of(colour.above)(lambda *_: lanes.above.py_func)
_instead_of(colour.clip)(lambda *_: lanes.clip.py_func)
_instead_of(colour.power)(lambda *_: lanes.power.py_func)


@kernel
def _to_lab(rgb: NDArray, lab: NDArray) -> None:
    for b in prange(len(rgb)):
        for start in range(0, rgb.shape[2], LANES):
            p = min(start, rgb.shape[2] - LANES)  # the last vector overlaps the one before it
            channels = colour.to_lab(
                load(rgb, (b, 0, p)), load(rgb, (b, 1, p)), load(rgb, (b, 2, p))
            )
            for c in range(3):
                store(lab, (b, c, p), channels[c])


@kernel
def _from_lab(lab: NDArray, gain: NDArray, offset: NDArray, rgb: NDArray) -> None:
    """Of `lab × gain + offset`, where those two are (B, 3)."""
    for b in prange(len(lab)):
        for start in range(0, lab.shape[2], LANES):
            p = min(start, lab.shape[2] - LANES)
            channels = colour.from_lab(
                load(lab, (b, 0, p)) * gain[b, 0] + offset[b, 0],
                load(lab, (b, 1, p)) * gain[b, 1] + offset[b, 1],
                load(lab, (b, 2, p)) * gain[b, 2] + offset[b, 2],
            )
            for c in range(3):
                store(rgb, (b, c, p), channels[c])


class FusedLab(LabConversion):
    """For float32 on the CPU, with at least a vector's worth of pixels."""

    def to_lab(self, rgb: Tensor) -> Tensor:
        _to_lab(rgb, lab := torch.empty(rgb.shape))
        return lab

    def from_lab(self, lab: Tensor, gain: Tensor, offset: Tensor) -> Tensor:
        _from_lab(lab, gain, offset, rgb := torch.empty_like(lab))
        return rgb
