"""A split, and the plan that it is made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fce_core.data.groups import group_indices
from fce_core.data.samples import SUBSETS, Sample, Subset
from fce_core.data.splits.assignment import UNASSIGNED
from fce_core.data.tasks import Task, classes_of

Protocol = Literal["patient", "image", "official"]

TRAIN, VALIDATION, TEST = range(3)
UNUSED = UNASSIGNED


class SplitPlan(BaseModel):
    """Everything that decides a split, but for the dataset and the splits made before it."""

    model_config = ConfigDict(frozen=True)

    task: Task | None = None
    magnification: str | None = None
    protocol: Protocol = "patient"
    folds: int = 1
    seed: int = 0
    validation_share: float = 0.1
    test_share: float = 0.2
    test_site: str | None = None


@dataclass(frozen=True)
class Split:
    plan: SplitPlan
    samples: list[Sample]
    subsets: NDArray  # (folds, samples): TRAIN, VALIDATION, TEST or UNUSED
    notes: list[str]

    @property
    def classes(self) -> list[str]:
        return classes_of(self.samples)

    @property
    def targets(self) -> NDArray:
        """Each sample's class as its index in `classes`."""
        index = {name: i for i, name in enumerate(self.classes)}
        return np.array([index[s.label] for s in self.samples])

    @property
    def units(self) -> list[str]:
        """What this protocol treats as independent, for any further split of the training data."""
        return [s.pixels if self.plan.protocol == "image" else s.group for s in self.samples]

    @property
    def unit_indices(self) -> NDArray:
        return np.array(group_indices(self.units))

    def rows(self, fold: int, *subsets: Subset) -> NDArray:
        """Indices of the samples in these subsets. Folds count from 1."""
        return np.flatnonzero(np.isin(self.subsets[fold - 1], [SUBSETS.index(s) for s in subsets]))

    def table(self) -> Iterator[list[object]]:
        yield ["image", "patient", "label", "fold", "split"]
        for fold, subsets in enumerate(self.subsets.tolist(), start=1):
            for s, subset in zip(self.samples, subsets, strict=True):
                if subset != UNUSED:
                    yield [s.image, s.patient, s.label, fold, SUBSETS[subset]]

    def crossing(self, fold: int) -> list[str]:
        """The groups that this fold both tests on and learns from."""
        seen = {self.samples[i].group for i in self.rows(fold, "train", "validation")}
        return sorted(seen & {self.samples[i].group for i in self.rows(fold, "test")})
