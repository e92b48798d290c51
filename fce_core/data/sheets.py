"""Reading a label sheet (CSV, TSV or xlsx) as people save it, into rows of text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import charset_normalizer

from fce_core.data.samples import folded
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_SHEET_BYTES = 256 * 2**20
_HEADER_WITHIN_ROWS = 50

# Each column's known headers, without spaces or punctuation. The first tier that matches is used.
_HEADERS = {
    "image": (
        "image",
        "path filepath imagepath relativepath",
        "file filename imagename imagefile imagefilename img tile patch",
        "imageid name id",
    ),
    "label": ("label", "labels class classname diagnosis dx category target groundtruth"),
    "patient": (
        "patient",
        "patientid patientno patientnr patientnumber patientcode patid pid subject subjectid",
        "case caseid caseno casenumber mrn",
    ),
    "slide": ("slide", "slideid slideno slidenumber slidename wsi wsiid"),
    "site": ("site", "siteid centre center hospital institution lab laboratory"),
    "scanner": ("scanner", "scannerid scannermodel"),
    "magnification": ("magnification", "mag zoom objective"),
    "split": ("split", "set subset partition traintest"),
}


@dataclass(frozen=True, slots=True)
class Row:
    """`cells` holds the known columns that the sheet has, trimmed."""

    sheet: Path
    number: int
    cells: dict[str, str]

    def error(self, cause: str) -> FceError:
        return FceError(f"{self.sheet}, row {self.number}: {cause}")


def read_text(data: bytes, path: Path) -> str:
    """Decode the three encodings in which spreadsheets save text."""
    text = charset_normalizer.from_bytes(
        data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"], language_threshold=1
    ).best()
    if text is None:
        raise FceError(f"{path} is not a text file. Save it as 'CSV UTF-8' or as xlsx.")
    return str(text)


def read_sheet(path: Path) -> list[Row]:
    """The rows under the header, without the empty ones."""
    if not path.is_file():
        raise FceError(f"The label sheet {path} does not exist.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise FceError(f"{path} is over the limit of {MAX_SHEET_BYTES // 2**20} MiB for a sheet.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FceError(f"{path} is in a format that cannot be read. Save it as xlsx or CSV.")
    tables = _workbook_tables(path) if path.suffix.lower() == ".xlsx" else _text_tables(path)
    found = [rows for table in tables if (rows := _rows(path, table))]
    if len(found) > 1:
        raise FceError(f"{path} has {len(found)} tabs that list images and labels. Keep one.")
    if not found:
        raise FceError(
            f"{path} has no rows under a header that names an image column (such as 'image' or "
            "'File Name') and a label column (such as 'label' or 'Diagnosis')."
        )
    return found[0]


def _text_tables(path: Path) -> Iterator[list[list[Any]]]:
    """The file under each separator that gives it a header: in practice, the right one."""
    text = read_text(path.read_bytes(), path)
    for separator in ",;\t|":
        lines = io.StringIO(text, newline=None)
        top = (line.split(separator) for _, line in zip(range(_HEADER_WITHIN_ROWS), lines))  # noqa: B905
        if any(map(_is_header, top)):
            lines.seek(0)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            try:
                yield list(reader)
            except csv.Error as error:
                raise FceError(f"{path}, row {reader.line_num}: {error}.") from error


def _workbook_tables(path: Path) -> list[list[list[Any]]]:
    import openpyxl  # slow to import, and most sheets are CSV

    try:
        workbook = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise FceError(f"{path} is not an xlsx workbook: {error}.") from error
    tables = []
    for tab in workbook.worksheets:
        table = [[_as_shown(cell) for cell in row] for row in tab.iter_rows()]
        # A patient's id is often merged down over the rows of that patient's images.
        for span in tab.merged_cells.ranges:
            for row in table[span.min_row : span.max_row]:
                row[span.min_col - 1] = table[span.min_row - 1][span.min_col - 1]
        tables.append(table)
    return tables


def _as_shown(cell: Any) -> Any:
    """A whole number as the spreadsheet shows it: 7 under the format '000' is '007'."""
    if isinstance(cell.value, int | float) and not isinstance(cell.value, bool):
        width = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return f"{int(cell.value):0{width}d}" if cell.value % 1 == 0 else cell.value
    return "" if cell.value is None else cell.value


def _key(header: object) -> str:
    """'Patient ID' and 'Magnification (x)' without case, punctuation or units."""
    return re.sub(r"\(.*?\)|[\W_]", "", folded(str(header)))


def _candidates(column: str, cells: list[Any]) -> list[int]:
    for tier in _HEADERS[column]:
        if found := [i for i, cell in enumerate(cells) if _key(cell) in tier.split()]:
            return found
    return []


def _is_header(cells: list[Any]) -> bool:
    return bool(_candidates("image", cells) and _candidates("label", cells))


def _rows(path: Path, table: list[list[Any]]) -> list[Row]:
    start = next((i for i, row in enumerate(table[:_HEADER_WITHIN_ROWS]) if _is_header(row)), None)
    if start is None:
        return []
    header = table[start]
    columns = {}
    for column in _HEADERS:
        found = _candidates(column, header)
        if len(found) > 1:
            raise Row(path, start + 1, {}).error(
                f"any of {listing(repr(header[i]) for i in found)} could be the {column} column. "
                f"Name the right one, and no other, '{column}'."
            )
        if found:
            columns[column] = found[0]

    rows = []
    for number, cells in enumerate(table[start + 1 :], start=start + 2):
        values = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        row = Row(path, number, {name: str(value).strip() for name, value in values.items()})
        if any(str(cell).strip() for cell in cells[len(header) :]):
            raise row.error("it has more cells than the header. Quote values that hold commas.")
        for name, value in values.items():
            if isinstance(value, date):
                raise row.error(f"the {name} has become a date. Format the column as text.")
            if "\n" in row.cells[name]:
                raise row.error(f"the {name} runs over several lines. Is a quote left open?")
        is_repeated_header = all(_key(values[n]) == _key(header[i]) for n, i in columns.items())
        if any(row.cells.values()) and not is_repeated_header:
            rows.append(row)
    return rows
