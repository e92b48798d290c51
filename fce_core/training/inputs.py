"""What a recipe's encoder is built as, and how images are sized for it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from fce_core.data.samples import Sample
from fce_core.data.sampling import evenly
from fce_core.data.stain import StainReference
from fce_core.encoders.architecture import Architecture
from fce_core.encoders.encoder import CPU
from fce_core.encoders.factory import describe
from fce_core.encoders.presets import find_preset
from fce_core.encoders.sizing import fitting_size
from fce_core.encoders.transform import InputSize, Transform
from fce_core.recipes.sections import EncoderSection

_LONGEST_ASPECT = 2
_SMALLEST_FIELD = 96
_STAIN_REFERENCE_IMAGES = 128


def architecture_of(settings: EncoderSection, classes: int) -> Architecture:
    """Not yet sized. With no classes, it has no linear layer."""
    architecture = describe(
        settings.model,
        classes,
        settings.attention,
        settings.keep_se,
        pooling=settings.pooling,
        arguments=settings.arguments,
        mean=settings.mean,
        std=settings.std,
    )
    second = describe(settings.companion, 0) if settings.companion else None
    return architecture.model_copy(
        update={"multi_layer": settings.stages, "second_encoder": second}
    )


def crop_size(settings: EncoderSection, architecture: Architecture) -> int:
    """`image_size`, or the nearest that fits the network's patch or window."""
    return fitting_size(architecture, settings.image_size, settings.image_size)[0]


def frozen_transform(
    settings: EncoderSection,
    architecture: Architecture,
    samples: Sequence[Sample],
    pinned: InputSize | None,
) -> Transform:
    """It learns nothing from a split, so one encoder serves every fold, seed and outcome."""
    # A preset is given the size that its makers prescribe. For the rest, enlarging only costs time.
    smallest = settings.image_size if find_preset(settings.model) else _SMALLEST_FIELD
    crop = None if settings.whole_field else crop_size(settings, architecture)
    return Transform(
        size=pinned or _input_size(settings, architecture, samples, crop, smallest),
        crop=crop,
        mean=architecture.mean,
        std=architecture.std,
        stain=StainReference.standard(settings.stain) if settings.stain else None,
    )


def fine_tuning_transform(
    settings: EncoderSection,
    architecture: Architecture,
    training: Sequence[Sample],
    paths: Sequence[Path],
) -> Transform:
    """Its size and its stain reference are those of the training images."""
    side = crop_size(settings, architecture)
    # A network that takes one size only must be scored at the size that it was trained at.
    crop = None if settings.whole_field and not architecture.has_fixed_size else side
    size = _input_size(settings, architecture, training, crop, smallest=side)
    transform = Transform(size=size, crop=crop, mean=architecture.mean, std=architecture.std)
    if not settings.stain:
        return transform
    batches = size.read(paths[evenly(paths, _STAIN_REFERENCE_IMAGES)], 8)
    stain = StainReference.fit(settings.stain, (transform.colours(b, CPU) for b in batches))
    return transform.model_copy(update={"stain": stain})


def _input_size(
    settings: EncoderSection,
    architecture: Architecture,
    samples: Sequence[Sample],
    crop: int | None,
    smallest: int,
) -> InputSize:
    """The images' median shape. A whole field is not enlarged beyond `smallest`."""
    height = round(crop_size(settings, architecture) / settings.crop_share)
    if settings.whole_field:
        height = min(height, max(smallest, median_low(min(s.width, s.height) for s in samples)))
    aspect = median_low(max(s.width, s.height) / min(s.width, s.height) for s in samples)
    width = round(height * min(aspect, _LONGEST_ASPECT))
    if crop is None:
        height, width = fitting_size(architecture, height, width)
    return InputSize(height=height, width=width)
