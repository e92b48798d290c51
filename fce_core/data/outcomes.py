"""Telling a correction of some labels from another outcome of the same patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from fce_core.data.samples import Sample
from fce_core.data.tasks import classes_of
from fce_core.text.phrases import listing

# Two receptors' statuses have the same class names. They disagree far more often than a sheet
# does with its corrected copy.
_MOST_CORRECTED = 0.2


@dataclass(frozen=True)
class Outcome:
    """What a run predicts."""

    classes: list[str]
    sheet: str | None  # the name of the label sheet, if one was given
    labels: dict[str, str]  # by each image's pixels

    @classmethod
    def of(cls, samples: Sequence[Sample], sheet: str | None) -> "Outcome":
        labels = {sample.pixels: sample.label for sample in samples}
        return cls(classes_of(samples), PurePath(sheet).name if sheet else None, labels)

    def difference_from(self, other: "Outcome") -> str | None:
        """Why this is another outcome, or None if it is the same one."""
        if self.classes != other.classes:
            return f"its classes are {listing(self.classes)}, not {listing(other.classes)}"
        shared = self.labels.keys() & other.labels.keys()
        changed = sum(self.labels[image] != other.labels[image] for image in shared)
        if self.sheet != other.sheet and changed > _MOST_CORRECTED * len(shared):
            return (
                f"another sheet labels {changed:,} of the {len(shared):,} shared images otherwise"
            )
        return None
