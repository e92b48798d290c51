"""The units that a split keeps whole."""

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
    if unit == "image":
        return [replace(s, group=s.pixels) for s in samples]
    owners = [getattr(s, unit) for s in samples]
    first_owner: dict[str, str] = {}
    members = {owner: {owner} for owner in owners}
    for sample, owner in zip(samples, owners, strict=True):
        other = first_owner.setdefault(sample.pixels, owner)
        if members[owner] is not members[other]:
            # Moving the smaller group keeps a long chain of duplicates from taking quadratic time.
            smaller, larger = sorted((members[owner], members[other]), key=len)
            larger.update(smaller)
            members.update(dict.fromkeys(smaller, larger))
    names: dict[str, str] = {}
    for owner, group in members.items():
        if owner not in names:
            names.update(dict.fromkeys(group, " + ".join(sorted(group))))
    return [replace(s, group=names[owner]) for s, owner in zip(samples, owners, strict=True)]


def group_indices(groups: Sequence[str]) -> list[int]:
    """Each name's index among the distinct names, sorted.

    `np.unique` would pad every name to the longest, and a merged group's name lists its members.
    """
    index = {name: i for i, name in enumerate(sorted(set(groups)))}
    return [index[name] for name in groups]
