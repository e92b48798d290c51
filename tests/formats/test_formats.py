"""What each released format stored, from generated images, must open whole."""

import json
import shutil
from pathlib import Path

import pytest

from fce_core import load_model
from fce_core.inference.bundle import FORMAT_VERSION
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
        answer = model.explain(old / "image.png", head).answer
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
    assert fce("fit-hybrids", run["run"], "--json").json["status"] == "finished"
