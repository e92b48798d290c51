import os
import shutil
import tracemalloc

import pytest
from PIL import Image

from fce_core.data import scanning, signature, sources
from fce_core.data.sources import SourceOptions
from fce_core.data.tasks import select
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.start import plan_run
from fce_core.recipes import load_recipe
from fce_core.runtime.errors import FceError
from fce_core.storage.datasets import image_paths, load_dataset
from tests.making import tissue, write_images

BY_NAME = SourceOptions(patient_pattern=r"^(p\d+)")


@pytest.fixture
def decodes(monkeypatch):
    """One entry for each image that is decoded."""
    calls, decode = [], scanning.decode
    monkeypatch.setattr(scanning, "decode", lambda file: calls.append(1) or decode(file))
    return calls


def problems(preparation):
    return {(p["kind"], p["path"]) for p in preparation.audit.model_dump()["problems"]}


def test_the_samples_audit(store, shared_data):
    found = prepare(store, str(shared_data / "breakhis-sample"))
    audit = found.audit.model_dump()
    assert (audit["images"], audit["patients"]) == (658, 40)
    assert audit["classes"] == {"benign": 346, "malignant": 312}
    assert audit["magnifications"] == {"40": 194, "100": 437, "200": 6, "400": 21}
    (pair,) = (p for p in audit["problems"] if p["kind"] == "conflicting_labels")
    assert (
        "SOB_M_LC-14-13412-100-003" in pair["path"]
        and "SOB_M_DC-14-13412-100-003" in pair["detail"]
    )
    assert sum(p["kind"] == "several_labels" for p in audit["problems"]) == 3
    assert any(p["kind"] == "few_patients" and "adenosis" in p["detail"] for p in audit["problems"])
    for task, images in (("binary", 657), ("subtype", 656)):
        assert len(plan_run(store, found, load_recipe(task=task)).split.samples) == images


def test_bad_files_are_named_and_duplicates_settled(store, tmp_path):
    root = write_images(tmp_path / "lab", [f"{c}/p{p}_{c}.png" for c in "ab" for p in range(4)])
    (root / "a/p0_cut.png").write_bytes((root / "a/p0_a.png").read_bytes()[:2000])
    (root / "a/p0_empty.png").touch()
    Image.new("RGB", (64, 64), "white").save(root / "a/p0_glass.png")
    Image.open(root / "a/p1_a.png").save(root / "a/p9_copy.bmp")
    shutil.copy(root / "a/p2_a.png", root / "b/p2_clash.png")
    found = prepare(store, str(root), BY_NAME)
    assert problems(found) == {
        ("unreadable", "a/p0_cut.png"),
        ("unreadable", "a/p0_empty.png"),
        ("blank", "a/p0_glass.png"),
        ("duplicate", "a/p9_copy.bmp"),
        ("conflicting_labels", "b/p2_clash.png"),
        ("several_labels", ""),
    }
    used = {s.image: s.group for s in select(load_dataset(store, found.dataset_id), None)}
    assert len(used) == 7 and "a/p2_a.png" not in used
    assert used["a/p1_a.png"] == used["b/p1_b.png"] == "p1 + p9"


def test_the_same_files_give_the_same_id_with_no_decoding(store, drawn, tmp_path, decodes):
    first = prepare(store, str(drawn)).dataset_id
    assert len(decodes) == 120
    moved = shutil.copytree(drawn, tmp_path / "moved")
    (moved / "deeper").mkdir()
    for image in list(moved.glob("*1.png")):
        image.rename(moved / "deeper" / image.name)
    archives = [
        shutil.make_archive(tmp_path / "x", kind, tmp_path, "moved") for kind in ("zip", "gztar")
    ]
    assert {prepare(store, str(source)).dataset_id for source in (moved, *archives)} == {first}
    assert len(decodes) == 120
    assert not list(store.scratch.iterdir())


def test_adding_a_file_costs_only_that_file_and_leaves_the_old_version(store, tmp_path, decodes):
    root = write_images(tmp_path / "lab", ["a/1.png", "b/2.png"])
    old, original = prepare(store, str(root)).dataset_id, (root / "a/1.png").read_bytes()
    tissue(9).save(root / "a/1.png")
    new = prepare(store, str(root)).dataset_id
    assert new != old and len(decodes) == 3
    assert prepare(store, "lab").dataset_id == new
    shutil.rmtree(root)
    assert image_paths(store, load_dataset(store, old))[0].read_bytes() == original


def test_a_changed_label_is_a_new_version(store, tmp_path):
    root = write_images(tmp_path / "lab", ["a/1.png", "b/2.png"])
    before = prepare(store, str(root)).dataset_id
    (root / "b").rename(root / "c")
    assert prepare(store, str(root)).dataset_id != before


def test_memory_does_not_hold_the_images(store, tmp_path):
    root, image = tmp_path / "lab", tissue(size=(400, 300))
    for index in range(200):
        (root / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        image.putpixel((index, 0), (0, 0, 0))
        image.save(root / "ab"[index % 2] / f"{index}.bmp")
    tracemalloc.start()
    prepare(store, str(root))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200 * 400 * 300 * 3 / 2


def test_a_grown_dataset_inherits_its_recorded_split(store, tmp_path):
    def tested(folder, patients):
        root = write_images(tmp_path / folder, [f"{'ab'[p % 2]}/p{p}.png" for p in range(patients)])
        split = plan_run(store, prepare(store, str(root), BY_NAME), load_recipe()).split
        return {split.samples[row].patient for row in split.rows(1, "test")}

    before, after = tested("spring", 20), tested("autumn", 40)
    assert after & {f"p{p}" for p in range(20)} == before < after
    assert tested("spring", 20) == before


def test_sources_that_cannot_be_used(store, tmp_path):
    (slide := tmp_path / "case.svs").touch()
    (empty := tmp_path / "empty").mkdir()
    for source, message in ((slide, "tiles first"), (empty, "no images"), ("nowhere", "no folder")):
        with pytest.raises(FceError, match=message):
            prepare(store, str(source))


def test_an_unchanged_source_is_not_read_and_a_disguised_change_is(store, tmp_path, monkeypatch):
    monkeypatch.setattr(signature, "_COARSEST_TICK", 0)
    root = write_images(tmp_path / "lab", ["a/1.bmp", "a/2.bmp", "b/3.bmp"])
    tissue(8).save(file := root / "a/1.bmp")
    first = prepare(store, str(root)).dataset_id
    with monkeypatch.context() as patch:
        patch.delattr(sources, "annotate")
        assert prepare(store, str(root)).dataset_id == first

    before = file.stat()
    tissue(9).save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert prepare(store, str(root)).dataset_id != first
