import datetime

import openpyxl
import pytest

from fce_core.data.sheet_layout import from_sheet
from fce_core.data.sheets import read_sheet
from fce_core.runtime.errors import FceError

IMAGES = ["a/één.png", "a/two 2.PNG", "b/three.png"]
CLEAN = (
    "image,label,patient,magnification\n"
    "a/één.png,tumour,007,40\na/two 2.PNG,tumour,007,40\nb/three.png,stroma,012,100\n"
)
EXPECTED = [
    ("a/één.png", "tumour", "007", "40"),
    ("a/two 2.PNG", "tumour", "007", "40"),
    ("b/three.png", "stroma", "012", "100"),
]


def read(path, images=IMAGES):
    samples, problems = from_sheet(read_sheet(path), images)
    return [(s.image, s.label, s.patient, s.magnification) for s in samples], problems


@pytest.fixture
def sheet(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN, id="bom"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="sep line"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), id="cr"),
        pytest.param("Cohort 2, spring; final\n\n" + CLEAN, id="title"),
        pytest.param(CLEAN.replace("\nb/", "\n\n,,,\nb/") + "\n\n", id="empty rows"),
        pytest.param(CLEAN.replace("image,label,patient", "IMAGE,Label,PATIENT"), id="case"),
        pytest.param(
            CLEAN.replace("image,label,patient", "File Name,Diagnosis,Patient ID"), id="names"
        ),
        pytest.param(CLEAN.replace(",", " , "), id="spaces"),
        pytest.param(CLEAN.replace("tumour,", '"tumour",'), id="quotes"),
        pytest.param(CLEAN.replace("/", "\\"), id="backslashes"),
        pytest.param(CLEAN.replace("a/", "C:\\Scans\\a\\"), id="absolute windows paths"),
        pytest.param(CLEAN.replace("a/", "./a/"), id="dot"),
        pytest.param(CLEAN.replace("a/", "").replace("b/", ""), id="names only"),
        pytest.param(CLEAN.replace(".png", "").replace(".PNG", ""), id="no extension"),
        pytest.param(CLEAN.replace(".PNG", ".png"), id="other case in a file name"),
        pytest.param(CLEAN.replace("é", "e\u0301"), id="decomposed accents"),
        pytest.param(CLEAN.replace("tumour", "Tumour", 1), id="other case in a label"),
        pytest.param(CLEAN.replace(",40", ",40X", 1).replace(",100", ",100x"), id="40X"),
        pytest.param(CLEAN.replace(",40", ",40.0").replace(",100", ",×100"), id="40.0"),
        pytest.param(CLEAN.replace("tumour", "tumour.", 1), id="a full stop after a label"),
        pytest.param(CLEAN.replace("007", "\uff10\uff10\uff17", 1), id="full-width digits"),
        pytest.param(CLEAN + CLEAN, id="pasted twice"),
    ],
)
def test_forms_of_a_sheet_read_alike(sheet, text):
    assert read(sheet(text)) == (EXPECTED, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_encodings_that_excel_saves(sheet, encoding):
    assert read(sheet(CLEAN, encoding)) == (EXPECTED, [])


def test_xlsx_with_formatted_numbers_merged_cells_and_a_notes_tab(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("Cases")
    for row in (["Cohort"], [], ["File Name", "Diagnosis", "Patient ID", "Magnification"]):
        tab.append(row)
    for image, label, patient, magnification in EXPECTED:
        tab.append([image, label, int(patient), int(magnification)])
        tab.cell(tab.max_row, 3).number_format = "000"
    tab.merge_cells("C4:C5")
    book.save(path := tmp_path / "labels.xlsx")
    assert read(path) == (EXPECTED, [])


def test_an_id_that_excel_made_a_date_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image", "label", "patient"])
    book.active.append(["three.png", "stroma", datetime.date(2024, 3, 1)])
    book.save(path := tmp_path / "labels.xlsx")
    with pytest.raises(FceError, match="row 2: the patient has become a date"):
        read(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("007", "7", 1), "row 3: patient '007' may be '7' of row 2"),
        (CLEAN.replace("012", ""), "row 4: the patient is empty"),
        (CLEAN.replace("012", "N/A"), "row 4: the patient is empty"),
        (CLEAN.replace("012", "1.23E+11"), "row 4: a spreadsheet has turned the patient into"),
        (CLEAN.replace("stroma", "#REF!"), "row 4: a spreadsheet has turned the label into"),
        (CLEAN.replace(",100", ",high"), "row 4: 'high' is not a magnification"),
        (CLEAN + "b/three.png,tumour,012,100\n", "row 5: b/three.png is also in row 4"),
        (CLEAN.replace("label,patient", "Class,Diagnosis"), "row 1: any of 'Class', 'Diagnosis'"),
        (CLEAN.replace("stroma", "stroma, fatty"), "row 4: it has more cells than the header"),
        (CLEAN.replace("tumour", '"tumour', 1), "row 2: the label runs over several lines"),
        (CLEAN.replace("magnification", "split"), "row 2: the split is '40'"),
        (CLEAN.replace("label", "colour"), "no rows under a header"),
        ("", "no rows under a header"),
    ],
)
def test_what_is_ambiguous_is_named_with_its_row(sheet, text, message):
    with pytest.raises(FceError, match=message):
        read(sheet(text))


def test_a_name_that_fits_two_files_is_refused(sheet):
    with pytest.raises(FceError, match=r"row 2: '1.png' could be any of a/1.png, b/1.png"):
        read(sheet("image,label\n1.png,x\n"), ["a/1.png", "b/1.png"])


def test_a_row_never_takes_a_namesake_from_another_folder(sheet):
    samples, problems = read(sheet("image,label\na/1.png,x\nb/1.png,y\n"), ["b/1.png"])
    assert samples == [("b/1.png", "y", None, None)]
    assert [(p.kind, p.path) for p in problems] == [("missing", "a/1.png")]


def test_nothing_is_dropped_silently(sheet):
    text = "image,label\na/één.png,tumour\na/two 2.PNG,\ngone.png,stroma\n"
    samples, problems = read(sheet(text))
    assert len(samples) == 1
    assert [(p.kind, p.path) for p in problems] == [
        ("unlabelled", "a/two 2.PNG"),
        ("missing", "gone.png"),
        ("unlabelled", "b/three.png"),
    ]


@pytest.mark.parametrize(
    "cell", ["S1/tiles/0", "/data/lab/s1/tiles/0.png", r"D:\lab\s1\tiles\0.PNG"]
)
def test_tiles_of_one_name_are_told_apart_by_their_folders(sheet, cell):
    images = ["lab/s1/tiles/0.png", "lab/s2/tiles/0.png", "tiles/0.png"]
    found, _ = read(sheet(f"image,label\n{cell},tumour\n"), images)
    assert [image for image, *_ in found] == ["lab/s1/tiles/0.png"]
