"""Annotating a folder's images from the rows of a label sheet."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath, PureWindowsPath

from fce_core.data import breakhis
from fce_core.data.names import check_name, printable
from fce_core.data.samples import SUBSET_SPELLINGS, Problem, Sample, folded, parse_magnification
from fce_core.data.sheets import Row
from fce_core.text.phrases import listing

# What spreadsheets, R and pandas write in a cell that has no value.
_NO_VALUE = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "null"})
# A formula's error, or a long id rounded to a number with an exponent.
_SPOILT = re.compile(r"#[A-Z/0]+[!?]|\d[.,]\d+E\+\d+")


def from_sheet(rows: Sequence[Row], images: Sequence[str]) -> tuple[list[Sample], list[Problem]]:
    """One sample for each row that names an image and a label, and a problem for all else."""
    rows = _with_one_spelling(rows)
    index = _ImageIndex(images)
    found: dict[str, tuple[Row, Sample]] = {}
    named, problems = set(), []
    for row in rows:
        image = index.find(row)
        named.add(image)
        if image is None:
            detail = f"row {row.number} of {row.sheet.name} names no file that is in the folder"
            problems.append(Problem("missing", printable(row.cells["image"]), detail))
        elif not row.cells["label"]:
            detail = f"row {row.number} of {row.sheet.name} has no label"
            problems.append(Problem("unlabelled", image, detail))
        else:
            sample = _sample(row, image)
            first, earlier = found.setdefault(image, (row, sample))
            if earlier != sample:
                raise row.error(f"{image} is also in row {first.number}, with other values.")
    for column in ("patient", "split"):
        _require_throughout(column, found.values())
    problems += [
        Problem("unlabelled", image, f"not listed in {rows[0].sheet.name}")
        for image in images
        if image not in named
    ]
    return [sample for _, sample in found.values()], problems


class _ImageIndex:
    """Finds the file that a cell means, by as much of its path as the cell gives.

    Tiles of different slides often have the same names, so a look-up includes the folders.
    """

    def __init__(self, images: Iterable[str]) -> None:
        self._images = set(images)
        self._indexes: dict[int | None, dict[str, list[str]]] = {}

    def find(self, row: Row) -> str | None:
        written = PureWindowsPath(row.cells["image"])
        if written.as_posix() in self._images:
            return written.as_posix()
        matches = self._matches([folded(part) for part in written.parts] or [""])
        if len(matches) > 1:
            raise row.error(
                f"'{row.cells['image']}' could be any of {listing(matches, 3)}. "
                "Give its whole path."
            )
        return matches[0] if matches else None

    def _matches(self, parts: list[str]) -> list[str]:
        """The images whose path ends in `parts`, or else the longest that `parts` end in."""
        if found := self._by_ending(len(parts)).get("/".join(parts)):
            return found
        for start in range(1, len(parts)):
            if found := self._by_ending(None).get("/".join(parts[start:])):
                return found
        return []

    def _by_ending(self, length: int | None) -> dict[str, list[str]]:
        """Images by the last `length` parts of their path, or all, with and without the suffix."""
        if length not in self._indexes:
            index = self._indexes[length] = defaultdict(list)
            for image in sorted(self._images):
                parts = folded(image).split("/")
                if length is None or length <= len(parts):
                    *folders, name = parts[-length:] if length else parts
                    for spelling in {name, PurePosixPath(name).stem}:
                        index["/".join([*folders, spelling])].append(image)
        return self._indexes[length]


def _with_one_spelling(rows: Sequence[Row]) -> list[Row]:
    """Write 'Tumour' and 'tumour' the commoner way, and refuse ids that differ only in zeros."""
    cells = [dict(row.cells) for row in rows]
    for column in set(cells[0]) - {"image"}:
        for values in cells:
            text = re.sub(r"^(\d+)\.0$", r"\1", " ".join(values[column].split()))
            text = text.removesuffix(".") if column == "label" else text
            values[column] = "" if text.lower() in _NO_VALUE else text
        counts = Counter(values[column] for values in cells)
        commonest = {
            folded(text): text for text in sorted(counts, key=lambda t: (counts[t], t.isascii(), t))
        }
        for values in cells:
            values[column] = commonest[folded(values[column])]
    rows = [replace(row, cells=values) for row, values in zip(rows, cells, strict=True)]

    first: dict[str, Row] = {}
    for row in rows:
        for column, text in row.cells.items():
            if column != "image":  # which must match a file's name, whatever that holds
                check_name(text, f"{row.sheet}, row {row.number}: the {column}")
            if column != "magnification" and _SPOILT.fullmatch(text):
                raise row.error(f"a spreadsheet has turned the {column} into '{text}'. Restore it.")
        if (patient := row.cells.get("patient", "")).isdecimal():
            other = first.setdefault(patient.lstrip("0"), row)
            if other.cells["patient"] != patient:
                raise row.error(
                    f"patient '{patient}' may be '{other.cells['patient']}' of row {other.number} "
                    "with leading zeros lost. Write one patient's id one way."
                )
    return rows


def _sample(row: Row, image: str) -> Sample:
    def cell(column: str) -> str | None:
        return row.cells.get(column) or None

    magnification, split = cell("magnification"), cell("split")
    if magnification and not parse_magnification(magnification):
        raise row.error(f"'{magnification}' is not a magnification. Write it as 40 or 40X.")
    if split and split.lower() not in SUBSET_SPELLINGS:
        raise row.error(f"the split is '{split}', but must be train, validation or test.")
    label = row.cells["label"]
    # A sheet that relabels BreakHis files need not repeat what their names say.
    by_name = breakhis.parse_name(image) or Sample(image, "")
    return Sample(
        image=image,
        label=label,
        subtype=by_name.subtype if folded(label) == by_name.label else None,
        patient=cell("patient") or by_name.patient,
        slide=cell("slide") or by_name.slide,
        site=cell("site"),
        scanner=cell("scanner"),
        magnification=parse_magnification(magnification or "") or by_name.magnification,
        split=SUBSET_SPELLINGS[split.lower()] if split else None,
    )


def _require_throughout(column: str, found: Iterable[tuple[Row, Sample]]) -> None:
    """A gap could mean 'as above' or 'unknown', and a wrong guess would leak."""
    pairs = list(found)
    gaps = [row for row, sample in pairs if getattr(sample, column) is None]
    if gaps and len(gaps) < len(pairs):
        raise gaps[0].error(
            f"the {column} is empty, though other rows have one. "
            f"Fill it in, or remove the row. Rows without: {listing(row.number for row in gaps)}."
        )
