"""Splitting a task's images into training, validation and test, once for each fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fce_core.data.dealing import UNDEALT, class_counts, deal
from fce_core.data.groups import unit_of
from fce_core.data.samples import SIDES, Sample, Side, folded
from fce_core.data.tasks import Task, TooFewImages, classes_of, select
from fce_core.errors import FceError
from fce_core.phrases import counted, listing, suggest

Protocol = Literal["patient", "image", "official"]

TRAIN, VALIDATION, TEST = range(3)
UNUSED = UNDEALT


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
    sides: NDArray  # (folds, samples): TRAIN, VALIDATION, TEST or UNUSED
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

    def rows(self, fold: int, *sides: Side) -> NDArray:
        """Indices of the samples on these sides. Folds count from 1."""
        return np.flatnonzero(np.isin(self.sides[fold - 1], [SIDES.index(s) for s in sides]))

    def table(self) -> Iterator[list[object]]:
        yield ["image", "patient", "label", "fold", "split"]
        for fold, sides in enumerate(self.sides.tolist(), start=1):
            for s, side in zip(self.samples, sides, strict=True):
                if side != UNUSED:
                    yield [s.image, s.patient, s.label, fold, SIDES[side]]

    def crossing(self, fold: int) -> list[str]:
        """The groups that this fold both tests on and learns from."""
        seen = {self.samples[i].group for i in self.rows(fold, "train", "validation")}
        return sorted(seen & {self.samples[i].group for i in self.rows(fold, "test")})


def default_protocol(samples: Sequence[Sample], test_site: str | None = None) -> Protocol:
    if test_site:
        return "patient"
    if all(s.split for s in samples):
        return "official"
    return "image" if unit_of(samples) == "image" else "patient"


def make_split(dataset: Sequence[Sample], plan: SplitPlan, earlier: Sequence[Split] = ()) -> Split:
    """`earlier` holds this plan's splits of other versions of the dataset. Their sides are kept."""
    samples = select(dataset, plan.task, plan.magnification)
    if len(classes := classes_of(samples)) < 2:
        raise TooFewImages(f"Training needs two classes, and these images have {len(classes)}.")
    if plan.protocol == "patient" and unit_of(samples) == "image" and not plan.test_site:
        raise FceError(
            "The patient protocol needs patient ids. Give a sheet with a patient column "
            "(--labels), or read them from the names (--patient-pattern)."
        )
    notes: list[str] = []
    rng = np.random.default_rng(plan.seed)
    if plan.protocol == "official":
        sides = _given_sides(samples, plan, rng, notes)
    else:
        sides = _dealt_sides(dataset, samples, plan, earlier, rng, notes)
    split = Split(plan, samples, sides, notes)
    notes += _check(split)
    return split


def _dealt_sides(
    dataset: Sequence[Sample],
    samples: list[Sample],
    plan: SplitPlan,
    earlier: Sequence[Split],
    rng: np.random.Generator,
    notes: list[str],
) -> NDArray:
    units = [s.pixels if plan.protocol == "image" else s.group for s in samples]
    group_of, counts = class_counts(units, [s.label for s in samples])
    names = np.empty(len(counts), dtype=object)
    names[group_of] = [s.image if plan.protocol == "image" else s.group for s in samples]
    sides = _inherited(
        dataset, dict(zip(units, group_of, strict=True)), names, plan, earlier, notes
    )
    known = sides.copy()

    if plan.test_site:
        sides[:, np.unique(group_of[_at_site(samples, plan.test_site, notes)])] = TEST
    elif plan.folds > 1:
        # A known group that no fold tests is in a bucket of its own, to which nothing is dealt.
        tested_in = np.where((sides == TEST).any(0), (sides == TEST).argmax(0), plan.folds)
        new = sides[0] == UNDEALT
        tested_in[new] = UNDEALT
        if new.all() and len(counts) < plan.folds:
            raise TooFewImages(f"{len(counts)} {plan.protocol}s cannot fill {plan.folds} folds.")
        tested_in = _deal_folds(counts, plan.folds, rng, tested_in)
        sides[(tested_in == np.arange(plan.folds)[:, None]) & new] = TEST
    else:
        shares = (1 - plan.test_share - plan.validation_share, plan.test_share)
        # A rare class goes to training first, then to test, then to validation.
        order = np.array([TRAIN, TEST, VALIDATION])
        dealt = np.where(sides[0] == UNDEALT, UNDEALT, order[sides[0]])
        sides[0] = order[deal(counts, (*shares, plan.validation_share), rng, dealt)]

    for fold, before in zip(sides, known, strict=True):
        _carve_validation(fold, counts, plan, rng)
        for group in _fill_training(fold, counts, at_site=bool(plan.test_site)):
            if before[group] != UNDEALT:
                notes.append(f"{names[group]} moved to training, which lacked one of its classes.")
    return sides[:, group_of]


def _deal_folds(counts: NDArray, folds: int, rng: np.random.Generator, dealt: NDArray) -> NDArray:
    tested = dealt != folds
    dealt = dealt.copy()
    dealt[tested] = deal(counts[tested], [1.0] * folds, rng, dealt[tested])
    return dealt


def _inherited(
    dataset: Sequence[Sample],
    groups: dict[str, int],
    names: NDArray,
    plan: SplitPlan,
    earlier: Sequence[Split],
    notes: list[str],
) -> NDArray:
    """(folds, groups): the side that each group had before, traced by patient id and by pixels."""

    def marks(sample: Sample) -> list[str]:
        owner = plan.protocol != "image" and (sample.patient or sample.slide)
        return [sample.pixels, f"owner {folded(owner)}"] if owner else [sample.pixels]

    history = defaultdict(set)
    for split in earlier:
        for sample, column in zip(split.samples, split.sides.T.tolist(), strict=True):
            for mark in marks(sample):
                history[mark].add(tuple(column))
    # The whole dataset is read, because the duplicate that joins two patients may be left out.
    had = defaultdict(set)
    for sample in dataset:
        group = groups.get(sample.pixels if plan.protocol == "image" else sample.group)
        if group is not None:
            had[group].update(*(history.get(mark, ()) for mark in marks(sample)))

    sides = np.full((plan.folds, len(names)), UNDEALT)
    for group, columns in ((g, np.array(list(c))) for g, c in had.items() if c):
        agreed = (columns == columns[0]).all(0)
        sides[:, group] = np.where(agreed, columns[0], TRAIN)
        if not agreed.all():
            notes.append(f"{names[group]} had been on different sides, and is now in training.")
    if kept := int((sides[0] != UNDEALT).sum()):
        notes.insert(0, f"Inherits the earlier sides of {counted(kept, plan.protocol)}.")
    return sides


def _at_site(samples: Sequence[Sample], site: str, notes: list[str]) -> NDArray:
    inside = np.array([folded(s.site or "") == folded(site) for s in samples])
    if not inside.any():
        sites = sorted({s.site for s in samples if s.site})
        hint = suggest(site, sites) or "The dataset records no sites."
        raise FceError(f"No image is from the site '{site}'. {hint}")
    groups = np.array([s.group for s in samples])
    if both := sorted(set(groups[inside]) & set(groups[~inside])):
        notes.append(f"Also imaged at another site, and wholly in test: {listing(both)}.")
    return inside


def _carve_validation(
    sides: NDArray, counts: NDArray, plan: SplitPlan, rng: np.random.Generator
) -> None:
    """Deal the groups that have no side yet into training and validation."""
    learning = sides != TEST
    share = plan.validation_share / (1 - plan.test_share)
    if (sides == UNDEALT).any():
        sides[learning] = deal(counts[learning], (1 - share, share), rng, sides[learning])


def _fill_training(sides: NDArray, counts: NDArray, at_site: bool) -> list[int]:
    """Move a group into training for each class that training lacks. A held-out site stays out."""
    moved = []
    for has_class in (counts > 0).T:
        movable = np.flatnonzero(has_class & ~((sides == TEST) & at_site))
        if len(movable) and not (sides[has_class] == TRAIN).any():
            moved.append(int(movable[sides[movable].argmin()]))
            sides[moved[-1]] = TRAIN
    return moved


def _given_sides(
    samples: list[Sample], plan: SplitPlan, rng: np.random.Generator, notes: list[str]
) -> NDArray:
    """The sides that a sheet or the fold files give, with validation carved out by patient."""
    given = [(s.split,) if s.split else s.official for s in samples]
    folds = [fold for fold in zip(*given, strict=False) if any(fold)]
    if not folds:
        raise FceError(
            "The official protocol needs a given split: BreakHis's dsfold*.txt or Folds.csv "
            "(--fold-files), or a split column in the label sheet."
        )
    if plan.folds > len(folds):
        raise FceError(f"The given split has {counted(len(folds), 'fold')}, not {plan.folds}.")
    sides = np.array([[SIDES.index(s) if s else UNUSED for s in f] for f in folds[: plan.folds]])
    if unlisted := [s.image for s, side in zip(samples, sides[0], strict=True) if side == UNUSED]:
        notes.append(f"Left out, as the fold files do not name them: {listing(unlisted, 5)}.")
    for fold in sides:
        if TEST not in fold and VALIDATION in fold:
            fold[fold == VALIDATION] = TEST
            notes.append("The given split has no test images, so its validation images serve.")
        if VALIDATION not in fold and len(rows := np.flatnonzero(fold == TRAIN)):
            training = [samples[i] for i in rows]
            group_of, counts = class_counts(
                [s.group for s in training], [s.label for s in training]
            )
            carved = np.full(len(counts), UNDEALT)
            _carve_validation(carved, counts, plan, rng)
            fold[rows] = carved[group_of]
    return sides


def _check(split: Split) -> list[str]:
    """Refuse a split that cannot be trained or tested, and say what a usable one lacks."""
    notes = []
    unit = "image" if split.plan.protocol == "image" else unit_of(split.samples)
    for fold in range(1, split.plan.folds + 1):
        where = f" of fold {fold}" if split.plan.folds > 1 else ""
        for side in SIDES:
            present = classes_of(split.samples[i] for i in split.rows(fold, side))
            absent = listing(name for name in split.classes if name not in present)
            if not present or (absent and side == "train"):
                raise TooFewImages(
                    f"The {side} split{where} would have no images{(present and f' of {absent}') or ''}"
                    f": {counted(len(set(split.units)), unit)} are too few for this protocol."
                )
            if absent:
                notes.append(f"Not in the {side} split{where}: {absent}.")
        if split.plan.protocol == "official" and (crossing := split.crossing(fold)):
            notes.append(
                f"On both sides of the given split{where}: "
                f"{counted(len(crossing), unit)} ({listing(crossing)})."
            )
    return notes
