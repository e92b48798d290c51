"""Annotating images from their paths: BreakHis names, or a folder per class."""

import re
from collections.abc import Sequence

from fce_core.data import breakhis
from fce_core.data.samples import SUBSET_SPELLINGS, Problem, Sample, folded, parse_magnification


def from_breakhis_names(images: Sequence[str]) -> tuple[list[Sample], list[Problem]]:
    """The names say everything, so the official tree and any rearranged copy read alike."""
    samples, problems = [], []
    for image in images:
        sample = breakhis.parse_name(image)
        if sample is None:
            problems.append(Problem("unlabelled", image, "its name is not a BreakHis name"))
        elif {"benign", "malignant"} & set(folded(image).split("/")) - {sample.label}:
            detail = f"its name says {sample.label}, and its folder says otherwise"
            problems.append(Problem("misfiled", image, detail))
        else:
            samples.append(sample)
    return samples, problems


def from_class_folders(images: Sequence[str]) -> tuple[list[Sample], list[Problem]]:
    """The class is the first folder that is not a split, a magnification or shared by all."""
    folders = {image: image.split("/")[:-1] for image in images}
    # A lone folder named 'test' or 'dev' may well be a class.
    has_splits = any(
        SUBSET_SPELLINGS.get(f.lower()) == "train" for p in folders.values() for f in p
    )
    subsets = SUBSET_SPELLINGS if has_splits else {}
    plain = {
        image: [f for f in path if f.lower() not in subsets and not _magnification(f)]
        for image, path in folders.items()
    }
    depth = 0
    while len({path[depth] for path in plain.values() if len(path) > depth}) == 1:
        depth += 1

    samples, problems = [], []
    spelling: dict[str, str] = {}
    for image, path in folders.items():
        if len(plain[image]) <= depth:
            problems.append(Problem("unlabelled", image, "it is in no class folder"))
            continue
        label = plain[image][depth].strip()
        samples.append(
            Sample(
                image,
                label=spelling.setdefault(folded(label), label),
                magnification=next(filter(None, map(_magnification, path)), None),
                split=next((subsets[f.lower()] for f in path if f.lower() in subsets), None),
            )
        )
    return samples, problems


def _magnification(folder: str) -> str | None:
    """A bare number is more likely a class or a patient, so a folder needs its X."""
    return parse_magnification(folder) if re.search("[xX×]", folder) else None
