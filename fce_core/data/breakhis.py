"""BreakHis: what its file names say, its known counts, and its official folds.

Spanhol, Oliveira, Petitjean and Heutte, "A Dataset for Breast Cancer Histopathological Image
Classification", IEEE TBME 63(7), 2016.
"""

import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fce_core.data.samples import SUBSET_SPELLINGS, Sample, Subset
from fce_core.data.sheets import read_text
from fce_core.runtime.errors import FceError

SUBTYPES = {
    "B_A": "adenosis",
    "B_F": "fibroadenoma",
    "B_PT": "phyllodes_tumor",
    "B_TA": "tubular_adenoma",
    "M_DC": "ductal_carcinoma",
    "M_LC": "lobular_carcinoma",
    "M_MC": "mucinous_carcinoma",
    "M_PC": "papillary_carcinoma",
}
KNOWN_IMAGES = dict(zip(SUBTYPES.values(), (444, 1014, 453, 569, 3451, 626, 792, 560), strict=True))
KNOWN_PATIENTS = 70

_NAME = re.compile(
    rf"SOB_(?P<code>{'|'.join(SUBTYPES)})[-_](?P<case>\d\d-\d+)(?P<letters>[A-Z]*)"
    r"-(?P<magnification>40|100|200|400)-\d+",
    re.IGNORECASE,
)
_FOLD_FILE = re.compile(r"dsfold\d+\.txt|folds\.csv(\.gz)?", re.IGNORECASE)


def parse_name(image: str) -> Sample | None:
    """The sample that a BreakHis file name describes, or None for any other name.

    The patient is the case number: 14-22549AB and 14-22549CD are two slides of 14-22549.
    """
    match = _NAME.search(image.rpartition("/")[2])
    if not match:
        return None
    code = match["code"].upper()
    return Sample(
        image=image,
        label="benign" if code.startswith("B") else "malignant",
        subtype=SUBTYPES[code],
        patient=match["case"],
        slide=match["case"] + match["letters"].upper(),
        magnification=match["magnification"],
    )


def is_fold_file(path: Path) -> bool:
    return bool(_FOLD_FILE.fullmatch(path.name))


def with_official_folds(samples: Iterable[Sample], files: Sequence[Path]) -> list[Sample]:
    """Record each image's subset in every fold of `dsfold*.txt` or Kaggle's `Folds.csv`."""
    subsets: dict[str | None, dict[int, Subset]] = defaultdict(dict)
    for file in files:
        for line, name, fold, subset in _read_fold_file(file):
            if subsets[name].setdefault(fold, subset) != subset:
                raise FceError(f"{file}, row {line}: {name} is on two sides of fold {fold}.")
    folds = range(1, max((max(by_fold) for by_fold in subsets.values()), default=0) + 1)
    return [
        replace(s, official=tuple(subsets[_stem(s.file_name)].get(fold) for fold in folds))
        for s in samples
    ]


def _stem(path: str) -> str | None:
    """The part of a name that survives a change of folder or image format."""
    match = _NAME.search(path)
    return match[0].upper() if match else None


def _read_fold_file(file: Path) -> Iterator[tuple[int, str, int, Subset]]:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    # No field of either form holds a separator, so one reader serves both.
    rows = csv.reader(re.sub(r"[|;\t]", ",", read_text(data, file)).splitlines())
    header = ["filename", "mag", "fold", "grp"]
    for line, cells in enumerate(rows, start=1):
        words = [cell.strip().lower() for cell in cells]
        if {"filename", "fold", "grp"} <= set(words):
            header = words
        elif any(words):
            row = dict(zip(header, words, strict=False))
            name, fold = _stem(row.get("filename", "")), row.get("fold", "")
            subset = SUBSET_SPELLINGS.get(row.get("grp", ""))
            if not (name and subset and re.fullmatch(r"[1-9]\d?", fold)):
                raise FceError(
                    f"{file}, row {line}: expected 'name|magnification|fold|train or test' as in "
                    "dsfold1.txt, or the columns fold, mag, grp and filename as in Folds.csv."
                )
            yield line, name, int(fold), subset
