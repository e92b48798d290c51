"""Making a split under any protocol, and checking it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fce_core.data.groups import unit_of
from fce_core.data.samples import SUBSETS, Sample
from fce_core.data.splits.given import given_subsets
from fce_core.data.splits.split import Protocol, Split, SplitPlan
from fce_core.data.splits.stratified import stratified_subsets
from fce_core.data.tasks import TooFewImages, classes_of, select
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted, listing


def default_protocol(samples: Sequence[Sample], test_site: str | None = None) -> Protocol:
    if test_site:
        return "patient"
    if all(s.split for s in samples):
        return "official"
    return "image" if unit_of(samples) == "image" else "patient"


def make_split(dataset: Sequence[Sample], plan: SplitPlan, earlier: Sequence[Split] = ()) -> Split:
    """`earlier` holds this plan's splits of other versions of the dataset.

    Their subsets are kept, if they were assigned for the same classes and are still usable.
    """
    samples = select(dataset, plan.task, plan.magnification)
    if len(classes := classes_of(samples)) < 2:
        raise TooFewImages(f"Training needs two classes, and these images have {len(classes)}.")
    if plan.protocol == "patient" and unit_of(samples) == "image" and not plan.test_site:
        raise FceError(
            "The patient protocol needs patient ids. Give a sheet with a patient column "
            "(--labels), or read them from the names (--patient-pattern)."
        )
    if inherited := [split for split in earlier if split.classes == classes]:
        with suppress(TooFewImages):
            return _checked_split(dataset, samples, plan, inherited)
    split = _checked_split(dataset, samples, plan, [])
    if inherited:
        split.notes.insert(0, "The earlier subsets no longer make a split, so this is a new one.")
    return split


def _checked_split(
    dataset: Sequence[Sample], samples: list[Sample], plan: SplitPlan, earlier: Sequence[Split]
) -> Split:
    notes: list[str] = []
    rng = np.random.default_rng(plan.seed)
    if plan.protocol == "official":
        subsets = given_subsets(samples, plan, rng, notes)
    else:
        subsets = stratified_subsets(dataset, samples, plan, earlier, rng, notes)
    split = Split(plan, samples, subsets, notes)
    notes += _check(split)
    return split


def _check(split: Split) -> list[str]:
    """Refuse a split that cannot be trained or tested, and say what a usable one lacks."""
    notes = []
    unit = "image" if split.plan.protocol == "image" else unit_of(split.samples)
    for fold in range(1, split.plan.folds + 1):
        where = f" of fold {fold}" if split.plan.folds > 1 else ""
        for subset in SUBSETS:
            present = classes_of(split.samples[i] for i in split.rows(fold, subset))
            absent = listing(name for name in split.classes if name not in present)
            if not present or (absent and subset == "train"):
                lacking = f"no image of {absent}" if present else "no images"
                raise TooFewImages(
                    f"The {subset} split{where} would have {lacking}: this protocol needs more "
                    f"than the {counted(len(set(split.units)), unit)} here."
                )
            # A run's scores name the classes that its test images lack, but not fold by fold.
            if absent and (subset != "test" or split.plan.folds > 1):
                notes.append(f"Not in the {subset} split{where}: {absent}.")
        if split.plan.protocol == "official" and (crossing := split.crossing(fold)):
            notes.append(
                f"On both sides of the given split{where}: "
                f"{counted(len(crossing), unit)} ({listing(crossing)})."
            )
    return notes
