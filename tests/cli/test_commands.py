import csv
import io
import re
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.making import tissue
from tests.services import program, running, until


def rows(result):
    assert result.code == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def test_a_new_process_predicts_what_evaluation_stored(fce, fce_process, shared_data):
    sample = shared_data / "breakhis-sample"
    run = fce("run", sample, "--recipe", "probe", "--set", "image_size=96", "--json").json["run"]
    sides = defaultdict(set)
    for row in rows(fce("show", run, "--split")):
        sides[re.search(r"-(\d\d-\d+)", Path(row["image"]).name)[1]].add(row["split"])
    assert len(sides) == 40 and all(len(own) == 1 for own in sides.values())

    stored = rows(fce("show", run, "--predictions"))[::15]
    assert list(stored[0]) == ["image", "patient", "label", "predicted", "p_benign", "p_malignant"]
    paths = [sample / row["image"] for row in stored]
    answers = fce_process("predict", *paths, shared_data / "breakhis-png", "--json").json
    assert len(answers) == len(stored) + 11 and all(answer["label"] for answer in answers)
    for row, answer in zip(stored, answers, strict=False):
        assert answer["label"] == row["predicted"]
        assert answer["probabilities"]["benign"] == pytest.approx(float(row["p_benign"]), abs=1e-4)


def test_three_classes_in_folders_without_patient_ids(fce, tmp_path, tiny):
    classes = {"=normal": 0, "<b>in situ": 0.5, "[red]invasive": 1}
    for name, atypia in classes.items():
        (folder := tmp_path / "lab" / name).mkdir(parents=True)
        for index in range(30):
            size = (60 + index, 48) if index % 5 else (48, 70)
            tissue(index, size, atypia).save(folder / f"tuile é {index}.jpg", quality=95)
    options = [*tiny, "--set", "epochs=12", "--positive-class", "[RED]invasive"]
    run = fce("run", tmp_path / "lab", *options, "--json").json
    assert run["protocol"] == "image" and run["metrics"]["balanced_accuracy"] > 0.6
    assert (
        run["metrics"]["sensitivity"]
        == run["evaluation"]["overall"]["per_class"]["[red]invasive"]["metrics"]["sensitivity"]
    )

    report = Path(fce("report", "--out", tmp_path / "report.html").out.strip()).read_text()
    for shown in (fce("runs").out, fce("show").out, report):
        assert "no patient ids" in shown
    assert "[red]invasive" in fce("show").out
    assert "<b>in situ" not in report and "&lt;b&gt;in situ" in report
    assert "'=normal" in {row["label"] for row in rows(fce("show", "--predictions"))}
    (answer,) = fce("predict", tmp_path / "lab/=normal/tuile é 1.jpg", "--json").json
    assert set(answer["probabilities"]) == set(classes)


def test_prepare_run_list_compare_and_evaluate(fce, drawn, tiny):
    dataset = fce("prepare", drawn, "--name", "lab", "--json").json
    assert (dataset["images"], dataset["patients"], dataset["problems"]) == (120, 20, [])
    assert dataset["classes"] == {"benign": 60, "malignant": 60}

    first = fce("run", "lab", *tiny)
    assert "Protocol: new patients" in first.out and "Next: fce predict" in first.out
    capped = fce("run", "lab", *tiny, "--set", "max_minutes=0.00001", "--json").json
    narrow = fce(
        "run", "lab", *tiny, "--protocol", "image", "--magnification", "40X", "--json"
    ).json
    assert capped["cut_short"] and "cut short" in fce("runs").out
    assert narrow["images"] == 60 and "in both training and test" in narrow["protocol_note"]
    listed = fce("runs", "--json").json["runs"]
    assert [run["status"] for run in listed] == ["finished"] * 3

    order = [run["run"] for run in reversed(listed)]
    comparison = fce("compare", *order, "--json").json
    assert set(comparison["recipe_differences"]) == {"max_minutes", "protocol", "magnification"}
    assert [pair["verdict"] for pair in comparison["pairs"]] == ["cannot_tell", "not_comparable"]
    assert "share no test set" in fce("compare", *order).out

    again = fce("evaluate", order[0], "lab", "--json").json
    assert again["metrics"] == pytest.approx(
        fce("show", order[0], "--json").json["metrics"], abs=1e-5
    )
    assert "Trained or tuned on 16 patients" in fce("evaluate", order[0], "lab").out
    searched = fce("fit-hybrids", order[0], "--grid-search", "--json").json
    assert searched["recipe"]["grid_search"] and searched["status"] == "finished"


def test_the_report_is_one_file_with_everything(fce, drawn, tiny):
    report = Path(
        fce("run", drawn, *tiny, "--test-site", "site-a", "--json").json["report"]
    ).read_text()
    for part in (
        "held-out site site-a",
        "Limits",
        "Worst mistakes",
        "By magnification",
        "synthetic",
    ):
        assert part in report
    assert report.count('src="data:image/svg+xml') == 8
    assert not re.search(r"(src|href)=\"(?!data:)|<script", report)


def test_each_flow_runs_alone(fce, drawn):
    from prefect import get_client

    from fce_core import load_recipe
    from flows import pipeline
    from tests.making import TINY

    def shown():
        return fce("show", run, "--json").json

    run = pipeline.train(pipeline.prepare(str(drawn)), load_recipe(**TINY), finish=False)
    assert (shown()["status"], shown()["metrics"]) == ("trained", {})
    pipeline.evaluate(run)
    assert (shown()["status"], len(shown()["evaluation"]["heads"])) == ("finished", 7)
    run = pipeline.fit_hybrids(run)
    assert shown()["model"] == "drawn@2"
    assert len(shown()["evaluation"]["heads"]) == 7
    with get_client(sync_client=True) as client:
        assert all(
            client.read_flow_by_name(n) for n in ("prepare", "train", "evaluate", "fit-hybrids")
        )

    run = pipeline.train("drawn", load_recipe(**TINY), finish=False)
    assert pipeline.fit_hybrids(run, score=False) == run and shown()["status"] == "trained"
    pipeline.evaluate(run)
    assert (shown()["model"], len(shown()["evaluation"]["heads"])) == ("drawn@3", 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere"], "no folder, archive or prepared dataset 'nowhere'"),
        (["run", "DATA", "--recipe", "prob"], "Did you mean 'probe'"),
        (["run", "DATA", "--set", "epoch=1"], "Did you mean 'epochs'"),
        (["run", "DATA", "--set", "epochs"], "key=value"),
        (["run", "DATA", "--task", "subtype"], "Only BreakHis has subtypes"),
        (["run", "DATA", "--magnification", "400"], "it has 40×, 100×"),
        (["run", "DATA", "--protocol", "official"], "--fold-files"),
        (["run", "DATA", "--positive-class", "malignent"], "Did you mean 'malignant'"),
        (["run", "DATA", "--set", "model=resnet_18"], "Did you mean 'resnet18'"),
        (["show", "r123"], "no run 'r123'"),
        (["predict", "DATA"], "no trained model yet"),
        (["predict", "DATA", "--model", "./nowhere/"], "no"),
        (["compare", "r1"], "two runs or more"),
    ],
)
def test_a_mistake_gets_one_message(fce, drawn, arguments, message):
    done = fce(*(drawn if argument == "DATA" else argument for argument in arguments), "--json")
    assert (done.code, done.out) == (1, "")
    assert message in done.err.splitlines()[-1]


def test_a_failure_inside_a_flow_shows_no_traceback(fce_process, drawn):
    done = fce_process("run", drawn, "--set", "weights=missing.safetensors")
    assert done.code == 1 and "Traceback" not in done.err
    assert (
        done.err.splitlines()[-1]
        == "Error: The weights file or folder missing.safetensors does not exist."
    )


def test_ctrl_c_prints_the_command_that_resumes(fce, store, drawn, tiny, tmp_path):
    command = [program("fce"), "run", drawn, *tiny, "--set", "epochs=100"]
    with running(command, log := tmp_path / "log") as process:
        until(lambda: "Epoch 2/100" in log.read_text())
        assert "Another process is working on" in fce("resume").err
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    (run,) = fce("runs", "--json").json["runs"]
    assert run["status"] == "interrupted" and "Traceback" not in log.read_text()
    assert f"fce resume {run['run']}" in log.read_text()
    assert len(fce("resume", run["run"], "--json").json["history"]) == 100


@pytest.mark.parametrize("command", ["--help", "runs"])
def test_quick_commands_do_not_import_torch(store, command):
    code = f"import sys; sys.argv[1:] = [{command!r}]; from fce_cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True
    )
    assert done.returncode == 0 and " typer" in done.stderr
    assert not re.search(r"\| +(torch|prefect|sklearn)$", done.stderr, re.MULTILINE)
