"""Finding the patients, slides and images that two datasets have in common."""

from collections import defaultdict
from collections.abc import Sequence

from fce_core.data.samples import Sample, folded


def counterparts(dataset: Sequence[Sample], other: Sequence[Sample]) -> dict[str, set[str]]:
    """For each group of `dataset`, the groups of `other` that share a patient, slide or image.

    Give whole versions, so that a patient is found whose image a task drops as a copy.
    """
    by_slide = _slide_ids_are_unique(dataset) and _slide_ids_are_unique(other)

    def marks(sample: Sample) -> list[tuple[str, str]]:
        ids = {"patient": sample.patient, "slide": sample.slide if by_slide else None}
        return [("pixels", sample.pixels), *((k, folded(v)) for k, v in ids.items() if v)]

    owners = {mark: sample.group for sample in other for mark in marks(sample)}
    found: dict[str, set[str]] = {sample.group: set() for sample in dataset}
    for sample in dataset:
        found[sample.group].update(owners[mark] for mark in marks(sample) if mark in owners)
    return found


def _slide_ids_are_unique(samples: Sequence[Sample]) -> bool:
    """Many labs number each patient's slides from 1. Such a number identifies nobody."""
    groups = defaultdict(set)
    for sample in samples:
        if sample.slide:
            groups[folded(sample.slide)].add(sample.group)
    return all(len(owners) == 1 for owners in groups.values())
