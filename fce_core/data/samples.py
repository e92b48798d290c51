"""The records that describe a dataset."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Literal

from fce_core.runtime.digests import fingerprint

Subset = Literal["train", "validation", "test"]
SUBSETS: tuple[Subset, ...] = ("train", "validation", "test")

SUBSET_SPELLINGS: dict[str, Subset] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "hold-out"), "test"),
}

ProblemKind = Literal[
    "unreadable",
    "too_large",
    "whole_slide",
    "blank",
    "missing",
    "unlabelled",
    "misfiled",
    "duplicate",
    "conflicting_labels",
    "several_labels",
    "few_patients",
]


@dataclass(frozen=True)
class Problem:
    """Something that the audit found. `path` is empty where it concerns no one file."""

    kind: ProblemKind
    path: str
    detail: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.kind.replace("_", " "), self.path, self.detail)))


@dataclass(frozen=True, slots=True)
class Sample:
    """One image: what its source says of it and, once it is read, what it holds."""

    image: str  # path from the source's root, with forward slashes
    label: str
    subtype: str | None = None
    patient: str | None = None
    slide: str | None = None
    site: str | None = None
    scanner: str | None = None
    magnification: str | None = None
    split: Subset | None = None  # from a sheet's split column, or from train/ and test/ folders
    official: tuple[Subset | None, ...] = ()  # its subset in each official fold
    digest: str = ""  # of the file
    pixels: str = ""  # of the decoded image, so equal across lossless formats
    width: int = 0
    height: int = 0
    group: str = ""  # patients who share an image are one group, and a split never parts one

    @property
    def file_name(self) -> str:
        return self.image.rpartition("/")[2]


def in_canonical_order(samples: Iterable[Sample]) -> list[Sample]:
    """Sorted by nothing that moving the files would change."""
    return sorted(samples, key=lambda s: (s.file_name, s.digest, s.label, s.patient or "", s.image))


def version_id(samples: Sequence[Sample]) -> str:
    """A dataset's address: its files' bytes, names and annotations, but not its folders."""
    facts = attrgetter("file_name", *(field.name for field in fields(Sample)[1:]))
    return fingerprint(list(map(facts, samples)))


def folded(text: str) -> str:
    """A key that ignores letter case, character width and the way an accent is encoded."""
    return unicodedata.normalize("NFKC", text).casefold()


def parse_magnification(text: str) -> str | None:
    """'40' for '40X', 'x40', '40 ×' or '40.0'; None for what is no magnification."""
    match = re.fullmatch(r"[x×]?\s*(\d+(?:[.,]\d{1,2})?)\s*[x×]?", text.strip(), re.IGNORECASE)
    return f"{float(match[1].replace(',', '.')):g}" if match else None
