"""What each released format stored, from generated images, must open whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, insert, select

from fce_core import load_model
from fce_core.inference.formats import FORMAT_VERSION
from fce_core.runtime.settings import read_settings
from fce_core.storage import database
from fce_core.storage.datasets import find_preparation
from fce_core.storage.evaluations import load_evaluation
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from fce_core.storage.studies import list_studies, load_study_result


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, tmp_path):
    archive = Path(__file__).with_name(f"version-{request.param}.zip")
    shutil.unpack_archive(archive, folder := tmp_path / "old")
    return folder


def test_the_bundle_answers_as_it_did(old):
    (bundle,) = old.glob("store/artifacts/runs/*/bundle")
    model = load_model(bundle)
    for head, expected in json.loads((old / "expected.json").read_text())["answers"].items():
        answer = model.explain(old / "image.png", head).prediction
        assert answer.probabilities == pytest.approx(expected, abs=1e-3), head


@pytest.mark.parametrize("how", ["in place", "restored"])
def test_the_store_opens_and_goes_on(fce, old, how, monkeypatch):
    if how == "restored":
        assert fce("restore", old / "store").code == 0
    else:
        monkeypatch.setenv("FCE_HOME", str(old / "store"))
    expected = json.loads((old / "expected.json").read_text())
    assert fce("gc").code == 0
    run = fce("show", "lab@champion", "--json").json
    assert (run["run"], len(run["history"])) == (expected["run"], 6)
    assert run["metrics"] == expected["metrics"] and "Limits" in Path(run["report"]).read_text()
    ((study, *_),) = list_studies(open_store())
    assert load_study_result(open_store(), study).rows[0].runs == [run["run"]]

    again = fce("evaluate", run["run"], "lab", "--json").json
    assert again["metrics"] == pytest.approx(expected["metrics"], abs=1e-3)
    assert fce("retrain", "--data", "lab", "--json").json["run"] == run["run"]  # and no twin
    refitted = fce("fit-hybrids", run["run"], "--json").json
    assert (refitted["status"], refitted["model"]) == ("finished", "lab@2")
    assert "against the champion's" in refitted["registry"]


only_format_1 = pytest.mark.parametrize("old", [1], indirect=True)


def test_an_export_is_of_the_present_format_and_answers_as_it_did(fce, old, tmp_path):
    (bundle,) = old.glob("store/artifacts/runs/*/bundle")
    out = tmp_path / "out"
    assert fce("export", bundle, "--out", out, "--json").json["onnx"]
    assert json.loads((out / "bundle.json").read_text())["format_version"] == FORMAT_VERSION
    for head, expected in json.loads((old / "expected.json").read_text())["answers"].items():
        (prediction,) = load_model(out).predict(old / "image.png", head)
        assert prediction.probabilities == pytest.approx(expected, abs=1e-3), head


@only_format_1
def test_a_run_that_was_trained_and_had_no_heads_yet_is_finished_without_training(
    fce, old, monkeypatch
):
    with closing(sqlite3.connect(old / "store/fce.db")) as connection, connection:
        for table in ("scores", "evaluations", "model_events", "model_versions"):
            connection.execute(f"DELETE FROM {table}")
        connection.execute(
            "UPDATE runs SET status='trained', head_reason='no hybrid head is fitted yet'"
        )
    monkeypatch.setenv("FCE_HOME", str(old / "store"))
    assert fce("gc").code == 0
    resumed = fce("resume", "--json")
    expected = json.loads((old / "expected.json").read_text())["metrics"]
    assert "Epoch" not in resumed.err and len(resumed.json["evaluation"]["heads"]) == 7
    assert resumed.json["metrics"]["accuracy"] == expected["accuracy"]
    assert fce("gc").code == 0 and load_model().predict(old / "image.png")[0].label


def test_a_field_that_a_stored_run_lacks_does_not_make_it_another_run(fce, old, monkeypatch):
    with closing(sqlite3.connect(old / "store/fce.db")) as connection, connection:
        connection.execute("UPDATE runs SET recipe = json_remove(recipe, '$.grid_search')")
    monkeypatch.setenv("FCE_HOME", str(old / "store"))
    assert "Nothing to train" in fce("retrain", "--data", "lab").err


@only_format_1
def test_a_stored_mean_over_one_class_becomes_undefined(fce, old, monkeypatch):
    with closing(sqlite3.connect(old / "store/fce.db")) as connection:
        (stored,) = connection.execute("SELECT details FROM evaluations").fetchone()
    before = json.loads(stored)["slices"]["site"]
    monkeypatch.setenv("FCE_HOME", str(old / "store"))
    after = fce("show", "--json").json["evaluation"]["slices"]["site"]
    assert any(scores["absent_classes"] for scores in before.values())
    for site, scores in before.items():
        expected = None if scores["absent_classes"] else scores["metrics"]["balanced_accuracy"]
        assert after[site]["metrics"]["balanced_accuracy"] == expected
        assert after[site]["metrics"]["accuracy"] == scores["metrics"]["accuracy"]


@only_format_1
@pytest.mark.parametrize("environment", ["service"], indirect=True)
def test_a_postgres_database_of_the_first_schema_is_migrated_in_place(environment, old):
    stored = database.open_sqlite(old / "store/fce.db")
    (tables := MetaData()).reflect(stored)
    engine = database.connect(read_settings())
    with stored.connect() as source, engine.begin() as target:
        settings = Config(attributes={"connection": target})
        settings.set_main_option("script_location", str(database.MIGRATIONS))
        command.upgrade(settings, source.scalar(select(tables.tables["alembic_version"])))
        for table in tables.sorted_tables:
            rows = source.execute(select(table)).mappings().all()
            if rows and table.name != "alembic_version":
                target.execute(insert(table), rows)

    store, expected = open_store(), json.loads((old / "expected.json").read_text())
    evaluation = load_evaluation(store, find_run(store, "lab@champion").id)
    assert evaluation.overall.metrics == expected["metrics"]
    one_class = [own for own in evaluation.slices["site"].values() if own.absent_classes]
    assert one_class and all(own.metrics["balanced_accuracy"] is None for own in one_class)
    assert find_preparation(store, "lab").source == "/data/lab"
    for own in (stored, engine, store.engine):
        own.dispose()
