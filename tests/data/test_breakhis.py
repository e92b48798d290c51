import functools
import http.server
import io
import tarfile
import threading
from collections import Counter
from dataclasses import replace

import pytest

from fce_core.data import breakhis
from fce_core.data.download import FILE_NAME, fetch_breakhis
from fce_core.data.groups import with_groups
from fce_core.data.splits import SplitPlan, make_split
from fce_core.runtime.errors import FceError


@pytest.fixture(scope="module")
def folds(shared_data):
    return shared_data / "breakhis-folds"


@pytest.fixture(scope="module")
def full_set(folds):
    names = [line.split("|")[0] for line in (folds / "dsfold1.txt").read_text().split()]
    return with_groups([replace(breakhis.parse_name(name), pixels=name) for name in names])


def test_the_names_give_the_papers_counts(full_set):
    assert len(full_set) == 7909
    assert len({s.patient for s in full_set}) == 70
    assert len({s.slide for s in full_set}) == 81
    assert Counter(s.label for s in full_set) == {"benign": 2480, "malignant": 5429}
    assert Counter(s.subtype for s in full_set) == breakhis.KNOWN_IMAGES
    by_magnification = Counter(s.magnification for s in full_set)
    assert by_magnification == {"40": 1995, "100": 2081, "200": 2013, "400": 1820}


def test_both_forms_of_the_fold_files_agree(full_set, folds):
    from_text = breakhis.with_official_folds(full_set, sorted(folds.glob("dsfold*.txt")))
    assert from_text == breakhis.with_official_folds(full_set, [folds / "Folds.csv.gz"])
    assert all(len(s.official) == 5 and all(s.official) for s in from_text)


def test_official_fold_1_has_8_crossing_case_numbers(full_set, folds):
    samples = breakhis.with_official_folds(full_set, [folds / "dsfold1.txt"])
    split = make_split(samples, SplitPlan(protocol="official"))
    tested = [split.samples[row] for row in split.rows(1, "test")]
    assert len(tested) == 2904
    assert len(crossing := split.crossing(1)) == 8
    assert sum(s.patient in crossing for s in tested) == 1145
    assert any("8 patients" in note for note in split.notes)
    training, validation = (
        {split.samples[row].patient for row in split.rows(1, subset)}
        for subset in ("train", "validation")
    )
    assert validation and not training & validation


@pytest.mark.parametrize("task", [None, "subtype"])
@pytest.mark.parametrize("seed", range(3))
def test_no_case_number_is_in_two_subsets_of_a_default_split(full_set, task, seed):
    split = make_split(full_set, SplitPlan(task=task, seed=seed))
    assert (
        len(
            {(s.patient, subset) for s, subset in zip(split.samples, split.subsets[0], strict=True)}
        )
        == 70
    )
    assert 0.13 < len(split.rows(1, "test")) / 7909 < 0.3
    if task:
        assert any("validation" in note and "adenosis" in note for note in split.notes)


def test_a_wrong_fold_file_is_named_with_its_row(tmp_path):
    (file := tmp_path / "dsfold1.txt").write_text(
        "SOB_B_A-14-22549AB-100-001.png|100|1|train\nx|y\n"
    )
    with pytest.raises(FceError, match="row 2"):
        breakhis.with_official_folds([], [file])


@pytest.fixture
def served(tmp_path):
    """Serves an archive of empty files with the given names, on loopback."""
    (site := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def serve(samples):
            with tarfile.open(site / FILE_NAME, "w:gz") as tar:
                for sample in samples:
                    tar.addfile(tarfile.TarInfo(f"BreaKHis_v1/{sample.image}"), io.BytesIO())
            return f"http://127.0.0.1:{server.server_port}/{FILE_NAME}"

        yield serve
        server.shutdown()


def test_fetch_downloads_states_the_terms_and_checks(served, full_set, tmp_path, fce_process):
    done = fce_process("fetch", "breakhis", "--url", served(full_set), "--to", tmp_path, "--json")
    assert done.json["path"] == str(tmp_path / FILE_NAME)
    assert "non-commercial" in done.err and "100%" in done.err


def test_fetch_refuses_an_incomplete_archive(served, full_set, tmp_path):
    with pytest.raises(FceError, match="443 adenosis images, not 444"):
        fetch_breakhis(tmp_path, served(full_set[1:]))


def test_a_failed_download_leaves_no_file(served, tmp_path):
    with pytest.raises(FceError, match=r"Cannot download.*404"):
        fetch_breakhis(tmp_path / "to", served([]) + ".gone")
    assert not list((tmp_path / "to").glob("*"))
