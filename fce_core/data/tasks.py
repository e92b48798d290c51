"""Choosing the images and labels that one task uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from fce_core.data.samples import Sample
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

Task = Literal["binary", "subtype"]


class TooFewImages(FceError):
    """The data cannot carry this run. A study skips such a cell and goes on."""


def has_subtypes(samples: Iterable[Sample]) -> bool:
    return all(s.subtype for s in samples)


def classes_of(samples: Iterable[Sample]) -> list[str]:
    return sorted({s.label for s in samples})


def copies(samples: Iterable[Sample]) -> list[list[Sample]]:
    """The samples gathered by their pixels."""
    by_pixels = defaultdict(list)
    for sample in samples:
        by_pixels[sample.pixels].append(sample)
    return list(by_pixels.values())


def select(
    samples: Sequence[Sample], task: Task | None, magnification: str | None = None
) -> list[Sample]:
    """The samples with the task's class as their label.

    One of each duplicate stays. Where the copies' labels disagree for this task, none does.
    """
    if task == "subtype":
        if not has_subtypes(samples):
            raise FceError("Only BreakHis has subtypes. Leave out --task to use your own classes.")
        samples = [replace(s, label=s.subtype or "") for s in samples]
    elif task == "binary" and len(classes := classes_of(samples)) > 2:
        raise FceError(f"The classes ({listing(classes)}) are more than two. Leave out --task.")
    chosen = [same[0] for same in copies(samples) if len(classes_of(same)) == 1]
    if magnification is None:
        return chosen
    present = sorted({s.magnification for s in chosen if s.magnification}, key=float)
    if magnification not in present:
        known = f"it has {listing(f'{m}×' for m in present)}" if present else "it records none"
        raise TooFewImages(f"The dataset has no images at {magnification}×; {known}.")
    return [s for s in chosen if s.magnification == magnification]
