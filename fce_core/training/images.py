"""The images that a network trains and is validated on, decoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from fce_core.data.samples import Sample
from fce_core.encoders.transform import InputSize
from fce_core.runtime.progress import progress


@dataclass(frozen=True)
class Images:
    """One subset of a split: `pixels[i]` shows `samples[i]`, whose class is `targets[i]`."""

    samples: Sequence[Sample]
    pixels: NDArray
    targets: NDArray


def decoded(paths: Sequence[Path], size: InputSize, scratch: Path | None) -> NDArray:
    """All the images, (N, H, W, 3), mapped from a nameless file that goes when the array does."""
    with TemporaryFile(dir=scratch) as file, progress("Decoding", len(paths)) as report:
        done = 0
        for batch in size.read(paths, 64):
            file.write(batch.data)
            report(done := done + len(batch))
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(done, size.height, size.width, 3))
