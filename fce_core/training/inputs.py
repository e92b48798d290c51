"""Settling how a run's images are sized and coloured, and decoding them once."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryFile

import numpy as np
import torch
from numpy.typing import NDArray

from fce_core.data.preprocessing import Canvas, Preprocessing
from fce_core.data.samples import Sample
from fce_core.data.sampling import evenly
from fce_core.data.stain import StainReference
from fce_core.encoders.architecture import Architecture
from fce_core.recipes import Recipe
from fce_core.runtime.progress import progress

_LONGEST_ASPECT = 2
_SMALLEST_FIELD = 96
_STAIN_REFERENCE_IMAGES = 128


def fit_preprocessing(
    recipe: Recipe, architecture: Architecture, training: Sequence[Sample], paths: Sequence[Path]
) -> Preprocessing:
    """The recipe's preprocessing, with all that it learns taken from the training images."""
    short_side = round(recipe.image_size / recipe.crop_share)
    if recipe.whole_field:
        # Beyond what a crop needs, enlarging would only cost time.
        needed = _SMALLEST_FIELD if recipe.frozen else recipe.image_size
        own = median_low(min(s.width, s.height) for s in training)
        short_side = min(short_side, max(needed, own))
    aspect = median_low(max(s.width, s.height) / min(s.width, s.height) for s in training)
    canvas = Canvas(height=short_side, width=round(short_side * min(aspect, _LONGEST_ASPECT)))
    # A network that takes one size only must be scored at the size that it was trained at.
    whole_field = recipe.whole_field and (recipe.frozen or not architecture.has_fixed_size)
    preprocessing = Preprocessing(
        canvas=canvas,
        crop=None if whole_field else recipe.image_size,
        mean=architecture.config["mean"],
        std=architecture.config["std"],
    )
    if recipe.stain:
        spread = paths[evenly(paths, _STAIN_REFERENCE_IMAGES)]
        batches = (preprocessing.colours(b, torch.device("cpu")) for b in canvas.read(spread, 8))
        preprocessing.stain = StainReference.fit(recipe.stain, batches)
    return preprocessing


def decoded(paths: Sequence[Path], canvas: Canvas, scratch: Path | None) -> NDArray:
    """All the images, (N, H, W, 3), mapped from a nameless file that goes when the array does."""
    with TemporaryFile(dir=scratch) as file, progress("Decoding", len(paths)) as report:
        done = 0
        for batch in canvas.read(paths, 64):
            file.write(batch.data)
            report(done := done + len(batch))
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(done, canvas.height, canvas.width, 3))
