"""A name means one thing: datasets, models, recipes, the default model and 'latest'."""

import inspect
import shutil

import pytest
import typer

from fce_cli.main import app
from fce_core import FceError, load_model, load_recipe
from fce_core.data.sources import SourceOptions
from fce_core.pipeline.prepare import prepare
from fce_core.recipes.choosing import choose_recipe
from fce_core.storage import datasets, registry, runs
from fce_core.storage.tables import now
from tests.making import FROZEN, draw_lab, edit_sheet, other_class
from tests.running import finished


@pytest.fixture
def lab(tmp_path):
    return draw_lab(tmp_path / "lab")


def test_a_copy_under_another_name_does_not_take_the_run(fce, store, lab, tmp_path, frozen):
    from flows import pipeline

    version = fce("prepare", lab, "--json").json["dataset"]
    fce("prepare", shutil.copytree(lab, tmp_path / "scratch"))
    assert fce("run", "lab", *frozen, "--json").json["model"] == "lab@1"
    by_flow = pipeline.train(pipeline.prepare("lab"), load_recipe("probe", **FROZEN, seed=1))
    for run in (runs.find_run(store, "lab@1"), runs.find_run(store, by_flow)):
        assert run.model == "lab"
        assert datasets.get_preparation(store, run.preparation_id).source == str(lab)

    assert f"lab@{version}, scratch@{version}" in fce("run", version, *frozen).err
    assert fce("delete", "--dataset", "scratch").code == fce("gc").code == 0
    assert datasets.names_of(store) == ["lab"] and datasets.is_whole(store, version)


def test_a_name_that_is_also_a_folder_is_not_read_again_without_its_options(
    fce, lab, frozen, monkeypatch
):
    monkeypatch.chdir(lab.parent)
    sheet = edit_sheet(lab, lambda row, patient: row | {"label": "xy"[patient % 2]}, "grade.csv")
    advice = fce("prepare", "lab", "--labels", sheet).out.splitlines()[-1]
    assert "./lab to read the path" in fce("run", "lab", *frozen).err
    assert fce("run", advice.split()[3], *frozen, "--json").json["evaluation"]["classes"] == [
        "x",
        "y",
    ]
    for data in ("./lab", "lab"):  # once it has no options, both mean the same
        assert list(fce("prepare", data, "--json").json["classes"]) == ["benign", "malignant"]


def test_scoring_another_sites_folder_does_not_take_a_datasets_name(fce, store, lab, tmp_path):
    run = finished(store, lab, "probe", **FROZEN)
    assert fce("evaluate", run.run, draw_lab(tmp_path / "north" / "lab", 24)).code == 0
    assert datasets.find_preparation(store, "lab").dataset_id == run.dataset


def test_other_classes_get_their_own_model_and_their_own_split(fce, store, tmp_path, frozen):
    lab = draw_lab(tmp_path / "lab", 40)
    first = finished(store, lab, "probe", **FROZEN)
    sides = fce("show", first.run, "--split").out.splitlines()
    trained = {line.split(",")[1] for line in sides if line.endswith(",train")}
    # Graded are 14 patients whom the first outcome trains on. Its sides would leave no test.
    graded = sorted(trained)[:14]

    def grade(row, patient):
        return row["patient"] in graded and row | {"label": f"G{patient % 2 + 1}"}

    sheet = edit_sheet(lab, grade, "grade.csv")
    second = fce("run", lab, "--labels", sheet, *frozen, "--json").json
    assert (second["model"], second["decision"]) == ("lab-grade@1", "promoted")
    assert not any("earlier subsets" in note for note in second["split_notes"])
    assert fce("run", "lab", *frozen, "--seed", "1", "--json").json["model"] == "lab-grade@2"
    assert "A model is one outcome" in fce("run", "lab", *frozen, "--model", "lab").err
    assert fce("retrain", "lab", "--json").json["run"] == first.run


def test_the_same_classes_from_another_sheet_are_a_correction_only_if_they_mostly_agree(store, lab):
    def model(name, changed):
        sheet = edit_sheet(lab, lambda row, n: other_class(row) if n <= changed else row, name)
        return finished(store, lab, "probe", SourceOptions(labels=str(sheet)), **FROZEN).model

    names = [model("er.csv", 0), model("er corrected.csv", 2), model("pr.csv", 8)]
    assert names == ["lab@1", "lab@2", "lab-pr@1"]


def test_with_several_real_models_the_user_chooses_or_is_asked(fce, store, lab, drawn, tmp_path):
    first = finished(store, lab, "probe", **FROZEN).run
    finished(store, drawn, "probe", **FROZEN)
    assert load_model().bundle.run == first  # a demo is no rival

    finished(store, draw_lab(tmp_path / "north", 16), "probe", **FROZEN)
    image = next(lab.glob("*.png"))
    for command in (["predict", image], ["export"], ["retrain"], ["watch"], ["default"]):
        assert "lab, north. Name one, or choose the default with `fce default" in fce(*command).err
    from flows.predicting import predict_batch

    with pytest.raises(FceError, match="several models"):
        predict_batch(str(image))

    assert f"Model {first}" in fce("predict", image, "--model", "lab").err
    assert fce("default", "lab", "--json").json == {"model": "lab"}
    finished(store, draw_lab(tmp_path / "south", 18), "probe", **FROZEN)
    assert f"Model {first}" in fce("predict", image).err
    assert fce("delete", "--model", "lab").code == 0 and "north, south" in fce("default").err


def test_a_request_that_waited_gets_what_its_names_meant_when_it_was_made(store, lab):
    first, asked_at = finished(store, lab, "probe", **FROZEN), now()
    finished(store, draw_lab(lab, 22), "probe", **FROZEN)
    registry.promote(store, "lab", 2, "by hand")
    for reference in ("latest", "lab@champion"):
        assert runs.find_run(store, reference, asked_at).id == first.run
        assert runs.find_run(store, reference).id != first.run
    for reference in ("latest", "lab"):
        assert prepare(store, reference, at=asked_at).dataset_id == first.dataset
    assert runs.default_run(store, asked_at).id == first.run


@pytest.mark.parametrize(
    ("choice", "settings", "name"),
    [
        ("fce-paper", {"epochs": "3"}, "fce-paper (epochs=3)"),
        ("probe", {"seed": 1, "folds": 5, "device": "cpu"}, "probe"),
        ("probe", {"epochs": 3, "name": "mine"}, "mine"),
        (load_recipe(companion=None), {}, "default (companion=none)"),
        (load_recipe("probe", name="probe (epochs=3)", epochs=3), {"epochs": 0}, "probe"),
        (load_recipe(name="mine"), {"grid_search": "true"}, "mine (grid_search=true)"),
        (
            "default",
            dict.fromkeys(["shift", "zoom", "lr", "gamma"], 0.3),
            "default (4 fields changed)",
        ),
    ],
)
def test_an_edited_recipe_is_named_for_its_edits(choice, settings, name):
    assert choose_recipe(choice, settings).name == name


def test_every_form_takes_the_names_that_its_command_takes():
    from flows import pipeline, retraining, studies

    forms = {
        "prepare": pipeline.prepare,
        "run": pipeline.train,
        "evaluate": pipeline.evaluate,
        "fit-hybrids": pipeline.fit_hybrids,
        "resume": pipeline.resume,
        "retrain": retraining.retrain,
        "study": studies.study,
    }
    for command, flow in forms.items():
        given = typer.main.get_command(app).commands[command].params
        names = {own.opts[0].lstrip("-").replace("-", "_").lower() for own in given}
        names -= {"json", "workers", "dry_run", "out"}  # which concern the terminal
        fields = set(inspect.signature(flow.fn).parameters)
        assert names - fields == ({"name"} if command == "study" else set()), command


def test_a_control_character_in_a_name_is_refused_before_any_run(fce, lab, frozen):
    for option in ("--name", "--model"):
        assert "control character" in fce("run", lab, *frozen, option, "a\x1b[2Jb").err
    assert fce("runs", "--json").json["runs"] == []
