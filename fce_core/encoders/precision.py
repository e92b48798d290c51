"""The one rule for an encoder's precision.

It is applied once, when the encoder is made. Heads are then fitted, scored and served on those same
embeddings. A machine without bfloat16 computes them in float32, so the two must stay close.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fce_core.data.sampling import evenly
from fce_core.encoders.encoder import Encoder
from fce_core.encoders.spec import Precision
from fce_core.runtime.devices import has_bfloat16

_IMAGES_TO_COMPARE = 16
# On BreakHis, regularised heads moved by under 0.01 at a drift of 0.045, and by up to 0.06 at 0.09.
MAX_DRIFT = 0.06


def choose_precision(
    encoder: Encoder, paths: Sequence[Path], device: torch.device, heads_are_regularised: bool
) -> Precision:
    """'mixed' if it is faster here and safe. `paths` are images such as the encoder will embed.

    An unregularised head leans on the smallest differences, and has moved by 0.09 at a drift of
    0.007, so it always gets float32.
    """
    if not heads_are_regularised or device.type != "cpu" or not has_bfloat16():
        return "float32"
    if not (engine := encoder.engine) or not engine.gains_from_mixed:
        return "float32"
    some = paths[evenly(paths, _IMAGES_TO_COMPARE)]
    (pixels,) = encoder.spec.transform.size.read(some, _IMAGES_TO_COMPARE)
    exact, rounded = engine(pixels, "float32"), engine(pixels, "mixed")
    return "mixed" if drift(exact, rounded, encoder.spec.blocks) <= MAX_DRIFT else "float32"


def drift(exact: NDArray, rounded: NDArray, blocks: Sequence[int]) -> float:
    """How far rounding moves an embedding, over how far images differ, in the worst block."""
    cuts = np.cumsum(blocks)[:-1]
    errors = np.split(rounded - exact, cuts, axis=1)
    spreads = np.split(exact - exact.mean(axis=0), cuts, axis=1)
    return max(
        float(np.linalg.norm(error) / (np.linalg.norm(spread) + 1e-30))
        for error, spread in zip(errors, spreads, strict=True)
    )
