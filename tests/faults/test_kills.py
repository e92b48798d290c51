"""Commands that are killed with SIGKILL, and taken up again."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from fce_core.evaluation.predictions import SERVED
from fce_core.storage import keys
from fce_core.storage.datasets import is_whole, list_preparations
from fce_core.storage.store import open_store
from tests.making import TINY
from tests.running import finished, stored
from tests.services import ROOT, until

STEP = "fce_core.training.loop.Trainer._step"  # an epoch has six


@pytest.fixture
def store(environment):
    yield (store := open_store())
    store.engine.dispose()


def killed(function, call, *arguments):
    command = [sys.executable, "-m", "tests.dying", function, call, *arguments]
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


@pytest.mark.parametrize("environment", ["embedded"], indirect=True)
def test_a_killed_prepare_leaves_no_dataset_and_gc_clears_its_files(fce, store, drawn, tmp_path):
    archive = shutil.make_archive(tmp_path / "lab", "zip", drawn)
    killed("fce_core.storage.artifacts.FolderArtifacts._commit", 60, "prepare", archive)
    assert list_preparations(store) == []
    left = list(store.scratch.rglob("*"))
    assert left and fce("gc").code == 0 and all(path.exists() for path in left)
    assert set(store.artifacts.sizes()) == {store.owner_key}
    for path in left:
        os.utime(path, (0, 0))
    assert fce("gc").code == 0 and not any(store.scratch.iterdir())

    dataset = fce("prepare", archive, "--json").json
    assert dataset["images"] == 120 and is_whole(store, dataset["dataset"])


@pytest.mark.parametrize(
    ("environment", "function", "call", "first"),
    [
        ("embedded", STEP, 15, 3),
        ("embedded", "torch.serialization._open_zipfile_writer_buffer.__exit__", 3, 3),
        ("embedded", "fce_core.inference.formats.version_2.put_estimator", 3, 5),
        ("service", "minio.Minio._complete_multipart_upload", 3, 3),
    ],
    ids=["training", "checkpoint", "heads", "upload"],
    indirect=["environment"],
)
def test_a_killed_run_resumes_to_the_same_probabilities(
    fce, store, drawn, tiny, function, call, first
):
    model = "mobilenetv3_small_050"  # whose checkpoint is uploaded in two parts
    killed(function, call, "run", drawn, *tiny, "--set=epochs=4", f"--set=model={model}")
    until(lambda: fce("runs", "--json").json["runs"][0]["status"] == "interrupted")
    run = fce("show", "--json").json
    assert run["metrics"] == {} and run["model"] is None and "fce resume" in run["error"]

    resumed = fce("resume", run["run"], "--json")
    assert [e for e in range(1, 5) if f"Epoch {e}/4" in resumed.err] == list(range(first, 5))
    assert (resumed.json["status"], len(resumed.json["history"])) == ("finished", 4)
    both = run["run"], finished(store, drawn, epochs=4, model=model).run
    np.testing.assert_array_equal(*(stored(store, own)[SERVED].probabilities for own in both))


@pytest.mark.parametrize("environment", ["embedded"], indirect=True)
def test_a_killed_study_goes_on_and_survives_a_damaged_checkpoint(fce, store, drawn, tmp_path):
    settings = "".join(f"  {key}: {value}\n" for key, value in (TINY | {"epochs": 3}).items())
    (study := tmp_path / "mine.yaml").write_text(f"seeds: [0, 1, 2]\nset:\n{settings}")
    killed(STEP, 18 + 9, "study", study, drawn)
    broken, done = fce("runs", "--json").json["runs"]
    assert (broken["status"], done["status"]) == ("interrupted", "finished")
    checkpoint = store.artifacts.path(keys.run_key(broken["run"], "checkpoint-1.pt"))
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])

    again = fce("study", study, drawn, "--json")
    assert again.json["rows"][0]["runs"][:2] == [done["run"], broken["run"]]
    assert "is damaged, so fold 1 starts again" in again.err
    assert again.err.count("Epoch 1/3") == 2
    both = broken["run"], finished(store, drawn, epochs=3, seed=1).run
    np.testing.assert_array_equal(*(stored(store, own)[SERVED].probabilities for own in both))
