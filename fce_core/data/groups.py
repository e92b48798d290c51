"""The units that a split keeps whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from fce_core.data.samples import Sample

Unit = Literal["patient", "slide", "image"]


def unit_of(samples: Sequence[Sample]) -> Unit:
    """The largest unit that every image is known to belong to."""
    if all(s.patient for s in samples):
        return "patient"
    return "slide" if all(s.slide for s in samples) else "image"


def with_groups(samples: Sequence[Sample]) -> list[Sample]:
    """Name each sample's group. Patients who share an image, directly or not, are one group."""
    unit = unit_of(samples)
    owners = [s.pixels if unit == "image" else getattr(s, unit) for s in samples]
    by_pixels = defaultdict(set)
    for sample, owner in zip(samples, owners, strict=True):
        by_pixels[sample.pixels].add(owner)
    members = {owner: {owner} for owner in owners}
    for sharing in by_pixels.values():
        if len(sharing) > 1:
            joined = set().union(*(members[owner] for owner in sharing))
            members.update(dict.fromkeys(joined, joined))
    names = {owner: " + ".join(sorted(group)) for owner, group in members.items()}
    return [replace(s, group=names[owner]) for s, owner in zip(samples, owners, strict=True)]
