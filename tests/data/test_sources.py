import io
import tarfile
import zipfile

import pytest

from fce_core.data import archives, patient_patterns
from fce_core.data.sources import SourceOptions, annotate
from fce_core.runtime.errors import FceError
from tests.making import write_images

BENIGN, MALIGNANT = "SOB_B_A-14-22549AB-40-001.png", "SOB_M_DC-15-190EF-400-012.png"


def read(root, names, **options):
    return annotate(write_images(root, names), SourceOptions(**options))


@pytest.mark.parametrize(
    "folders",
    [
        ("", ""),
        ("40X/", "400X/"),
        ("A/", "DC/"),
        ("train/benign/", "test/malignant/"),
        ("breast/benign/SOB/adenosis/SOB_B_A_14-22549AB/40X/", "breast/malignant/SOB/x/y/400X/"),
    ],
)
def test_any_arrangement_of_breakhis_reads_alike(tmp_path, folders):
    found = read(tmp_path, [folders[0] + BENIGN, folders[1] + MALIGNANT]).samples
    assert sorted(
        (s.label, s.subtype, s.patient, s.slide, s.magnification, s.split) for s in found
    ) == [
        ("benign", "adenosis", "14-22549", "14-22549AB", "40", None),
        ("malignant", "ductal_carcinoma", "15-190", "15-190EF", "400", None),
    ]


def test_a_breakhis_file_in_the_other_class_folder_is_named(tmp_path):
    found = read(tmp_path, [f"malignant/{BENIGN}", f"malignant/{MALIGNANT}"])
    assert [(p.kind, p.path) for p in found.problems] == [("misfiled", f"malignant/{BENIGN}")]


def test_breakhis_files_can_take_their_classes_from_folders(tmp_path):
    found = read(tmp_path, [f"low/{BENIGN}", f"high/{MALIGNANT}"], layout="folders").samples
    assert [(s.label, s.patient) for s in found] == [("high", "15-190"), ("low", "14-22549")]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["Tissu sain/é 1.PNG", "grade 2/x.jpg"],
            [("Tissu sain", None, None), ("grade 2", None, None)],
        ),
        (["all/a/p1/1.png", "all/b/p2/1.png"], [("a", None, None), ("b", None, None)]),
        (["40X/a/1.png", "x100/b/1.png"], [("a", "40", None), ("b", "100", None)]),
        (["test/Benign/1.png", "train/b/1.png"], [("benign", None, "test"), ("b", None, "train")]),
        (["0/1.dat", "1/no extension"], [("0", None, None), ("1", None, None)]),
        (["control/1.png", "test/1.png"], [("control", None, None), ("test", None, None)]),
    ],
)
def test_a_folder_per_class(tmp_path, names, expected):
    assert [(s.label, s.magnification, s.split) for s in read(tmp_path, names).samples] == expected


def test_system_files_are_ignored_and_strays_are_named(tmp_path):
    junk = ["a/.DS_Store", "a/._1.png", "b/Thumbs.db", "__MACOSX/a/1.png", "notes.txt"]
    found = read(tmp_path, ["a/1.png", "b/1.png", "stray.png", "b/case.ndpi", *junk])
    assert [s.image for s in found.samples] == ["a/1.png", "b/1.png"]
    assert {(p.kind, p.path) for p in found.problems} == {
        ("unlabelled", "stray.png"),
        ("whole_slide", "b/case.ndpi"),
    }


def test_a_sheet_named_labels_is_found_and_any_other_is_offered(tmp_path):
    (tmp_path / "cases.csv").write_text("image,label,slide,site,scanner,split\n1.png,x,s,t,u,Val\n")
    with pytest.raises(FceError, match=r"--labels cases\.csv"):
        read(tmp_path, ["1.png"])
    (tmp_path / "cases.csv").rename(tmp_path / "Labels.csv")
    (s,) = read(tmp_path, ["1.png"]).samples
    assert (s.label, s.slide, s.site, s.scanner, s.split) == ("x", "s", "t", "u", "validation")


@pytest.mark.parametrize("form", ["{c}/P{p}_{i}.png", "{c}/{p}/{i}.png", "{c}/H24.{p}_tile{i}.png"])
def test_the_pattern_that_is_offered_finds_the_patients(tmp_path, form):
    names = [form.format(c="ab"[p % 2], p=p, i=i) for p in range(6) for i in range(2)]
    offer = patient_patterns.offer(read(tmp_path, names).samples)
    assert "would read 6 patients" in offer
    found = read(tmp_path, names, patient_pattern=offer.split("'")[1]).samples
    assert len({s.patient for s in found}) == 6


def test_a_pattern_that_misses_a_file_names_it(tmp_path):
    with pytest.raises(FceError, match=r"finds no id in b/other\.png"):
        read(tmp_path, ["a/P1_1.png", "b/other.png"], patient_pattern=r"P(\d+)")


@pytest.mark.parametrize("name", ["../escaped.png", "a/../../escaped.png", "..\\escaped.png", None])
@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name, kind):
    name = name or str(tmp_path / "escaped.png")
    archive, folder = tmp_path / f"data.{kind}", tmp_path / "inside"
    if kind == "zip":
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr(name, b"")
    else:
        with tarfile.open(archive, "w:gz") as tar:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(FceError, match="points outside"):
        archives.unpack(archive, folder)
    assert not (tmp_path / "escaped.png").exists()


def test_a_link_in_an_archive_is_refused(tmp_path):
    link = tarfile.TarInfo("a")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(archive := tmp_path / "data.tar", "w") as tar:
        tar.addfile(link)
    with pytest.raises(FceError, match="holds a link"):
        archives.unpack(archive, tmp_path / "inside")


def test_an_archive_past_the_limit_is_refused_from_its_header(tmp_path):
    huge = tarfile.TarInfo("huge.png")
    huge.size = archives.MAX_UNPACKED_BYTES + 1
    (archive := tmp_path / "data.tar").write_bytes(huge.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(FceError, match="64 GiB"):
        archives.unpack(archive, tmp_path / "inside")
    assert not (tmp_path / "inside").exists()


@pytest.mark.parametrize("name", ["data.zip", "data.tar.gz"])
def test_a_damaged_archive_is_named(tmp_path, name):
    (archive := tmp_path / name).write_bytes(b"not an archive" * 100)
    with pytest.raises(FceError, match="Cannot unpack"):
        archives.unpack(archive, tmp_path)
