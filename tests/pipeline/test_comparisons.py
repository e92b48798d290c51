"""The gate's held-out predictions, `fce compare` and `fce evaluate`."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fce_core.data.overlap import counterparts
from fce_core.data.sources import SourceOptions
from fce_core.evaluation.predictions import SERVED
from fce_core.pipeline.held_out import paired_predictions
from fce_core.storage import runs
from tests.making import FROZEN, cohort, draw_lab, edit_sheet, other_class
from tests.running import finished, stored

UNTRAINED = {"lr": 1e-12, "epochs": 1}


@pytest.fixture
def lab(tmp_path):
    return draw_lab(tmp_path / "lab")


def paired(store, *summaries):
    return paired_predictions(store, *(runs.find_run(store, own.run) for own in summaries))


def test_a_cross_validated_network_is_judged_out_of_fold_and_can_win(store, tmp_path):
    lab = draw_lab(tmp_path / "lab", 20, 6)
    champion = finished(store, lab, folds=2, **UNTRAINED)
    assert "chance" in champion.registry
    challenger = finished(store, draw_lab(lab, 24, 6), folds=2, epochs=12)
    assert challenger.decision == "promoted" and "on 24 held-out patients" in challenger.registry

    for run, found in zip((champion, challenger), paired(store, champion, challenger), strict=True):
        by_image = dict(zip((s.image for s in found.samples), found.probabilities, strict=True))
        own = stored(store, run.run)[SERVED]
        expected = [by_image[sample.image] for sample in own.samples]
        np.testing.assert_allclose(own.probabilities, expected, atol=1e-4)


def test_a_frozen_model_never_answers_for_a_patient_that_its_head_was_fitted_on(store, tmp_path):
    """Labels that follow the patient alone: a head that has seen the patient gets them all."""
    lab = draw_lab(tmp_path / "lab", 40, 4)
    for image in lab.glob("*_01.png"):
        for number in range(2, 5):
            pixels = np.array(Image.open(image))
            pixels[0, number] = 0
            Image.fromarray(pixels).save(str(image).replace("_01.", f"_0{number}."))
    shuffled = np.random.default_rng(0).permutation(41)
    edit_sheet(lab, lambda row, patient: row | {"label": "ab"[shuffled[patient] % 2]})
    options = FROZEN | {"head": "tree", "choose_head": False}
    both = [finished(store, lab, "probe", protocol=own, **options) for own in ("patient", "image")]
    assert both[1].metrics["accuracy"] > 0.8 and both[1].decision == "waiting"
    for found in paired(store, *both):
        assert len(found) == 160 and np.mean(found.predicted == found.targets) < 0.68


def test_without_patient_ids_a_clear_gain_still_waits(store, tmp_path):
    lab = draw_lab(tmp_path / "lab", 20, 6)
    edit_sheet(lab, lambda row, _: {"image": row["image"], "label": row["label"]})
    finished(store, lab, **UNTRAINED)
    better = finished(store, lab, "probe", **FROZEN)
    assert better.decision == "waiting" and "(better: " in better.registry
    assert "without patient ids" in better.registry


def test_corrected_labels_are_used_for_both_runs_and_named(fce, store, lab):
    before = finished(store, lab, "probe", folds=2, **FROZEN)
    twin = finished(store, lab, "probe", folds=2, head="logistic", **FROZEN)
    edit_sheet(lab, lambda row, patient: other_class(row) if patient <= 5 else row)
    after = finished(store, lab, "probe", folds=2, **FROZEN)
    assert "under the current labels, which differ for 10 images" in after.registry

    own = stored(store, before.run)[SERVED]
    corrected = [int(s.patient[-2:]) <= 5 for s in own.samples]
    accuracy = np.mean((own.predicted == own.targets) != corrected)
    for order in ((before, after), (after, before), (before, twin)):
        found = fce("compare", *(run.run for run in order), "--json").json
        assert found["pairs"][0]["images"] == 40 and found["relabelled"][before.run] == 10
        scores = {run["run"]: run["metrics"] for run in found["runs"]}
        assert scores[before.run]["accuracy"] == pytest.approx(accuracy)
        first, second = (scores[run.run]["accuracy"] for run in order)
        assert found["pairs"][0]["differences"]["accuracy"]["value"] == pytest.approx(
            second - first
        )
    assert "Labels have changed for 10 test images" in fce("compare", before.run, after.run).out
    assert fce("show", before.run, "--json").json["metrics"] == before.metrics


def test_two_outcomes_with_the_same_classes_are_not_ranked(fce, store, lab):
    sheet = edit_sheet(lab, lambda row, n: other_class(row) if n <= 10 else row, "pr.csv")
    sources = None, SourceOptions(labels=str(sheet))
    both = [finished(store, lab, "probe", source, **FROZEN).run for source in sources]
    found = fce("compare", *both, "--json").json
    assert found["pairs"][0]["verdict"] == "not_comparable"
    assert found["relabelled"] == dict.fromkeys(both, 0)


def test_new_tiles_of_a_training_slide_are_left_out(fce, store, tmp_path):
    def by_slide(row, _):
        return {"image": row["image"], "label": row["label"], "slide": row["patient"]}

    edit_sheet(lab := draw_lab(tmp_path / "lab"), by_slide)
    run = finished(store, lab, "probe", **FROZEN)
    more = draw_lab(tmp_path / "more", 24, 3)
    edit_sheet(more, lambda row, n: row["image"].endswith("_03.png") and by_slide(row, n))

    found = fce("evaluate", run.run, more, "--json").json
    assert (len(found["seen_slides"]), found["left_out"], found["seen_images"]) == (16, 16, [])
    assert found["evaluation"]["overall"]["images"] == 8
    assert "Trained or tuned on 16 slides" in fce("evaluate", run.run, more).out


def test_slides_that_are_numbered_within_each_patient_identify_nobody():
    ours = cohort({"p": ["a"], "q": ["b"]}, slide="1")
    assert counterparts(cohort({"r": ["a"]}, slide="1"), ours) == {"r": set()}
    assert counterparts(cohort({"r": ["a"]}, slide="1"), ours[:1]) == {"r": {"p"}}


def test_an_external_score_keeps_to_the_magnification_and_is_kept(fce, store, lab, tmp_path):
    run = finished(store, lab, "probe", magnification="40", **FROZEN).run
    north = draw_lab(tmp_path / "north", 30)
    edit_sheet(north, lambda row, patient: patient > 20 and row)
    for patient in (21, 22):
        image = north / f"synthetic-{patient}_02.png"
        Image.open(image).point(lambda value: 255 - value).save(image)

    found = fce("evaluate", run, north, "--json").json
    assert found["evaluation"]["overall"]["images"] == found["other_magnifications"] == 10
    (kept,) = fce("show", run, "--json").json["external_evaluations"]
    assert kept["evaluation"]["overall"]["metrics"] == found["metrics"]

    text = fce("show", run, "--predictions", "--dataset", "north").out
    rows = {row["patient"][-2:]: row for row in csv.DictReader(io.StringIO(text))}
    assert rows["21"]["unfamiliar"] == rows["22"]["unfamiliar"] == "True"
    assert (
        0.2
        <= kept["unfamiliar"]
        == np.mean([r["unfamiliar"] == "True" for r in rows.values()])
        < 0.6
    )
    assert (
        np.mean([r["label"] == r["predicted"] for r in rows.values()])
        == found["metrics"]["accuracy"]
    )
    report = Path(fce("show", run, "--json").json["report"]).read_text()
    for shown in (fce("show", run).out, report):
        assert "other dataset (north), new patients; at 40× only" in shown


def test_a_site_of_one_class_has_no_balanced_accuracy(fce, store, lab):
    edit_sheet(lab, lambda row, _: row | {"site": row["label"]})
    run = finished(store, lab, "probe", **FROZEN)
    assert [s.metrics["balanced_accuracy"] for s in run.evaluation.slices["site"].values()] == [
        None
    ] * 2

    edit_sheet(lab, lambda row, n: row | {"site": "north" if n <= 12 and n % 2 else "south"})
    alone = finished(store, lab, "probe", test_site="north", **FROZEN)
    assert alone.metrics["balanced_accuracy"] is None and alone.metrics["accuracy"] is not None
    assert "With one class, balanced accuracy is undefined" in fce("show").out
    assert all(
        fce(*own).code == 0 for own in (["runs"], ["models"], ["report", "--out", lab / "r"])
    )
