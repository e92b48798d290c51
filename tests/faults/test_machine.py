"""A machine that runs out of room, and commands that share one."""

import csv
import io
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from fce_core import FceError
from fce_core.runtime.faults import explained
from fce_core.storage import registry
from tests.making import tissue
from tests.services import program


def shell(script, *around):
    command = [*around, "bash", "-c", script.replace("fce ", f"{program('fce')} ")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture
def on_small_disk(fce, tmp_path, monkeypatch):
    """Runs a script whose FCE_HOME is on a file system of 3 MB that only it sees."""
    private = "unshare", "--user", "--map-root-user", "--mount"
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setenv("FCE_HOME", str(disk / "home"))
    mount = f"mount -t tmpfs -o size=3m none {disk}"
    if subprocess.run(f"{shlex.join(private)} {mount}", shell=True).returncode:
        pytest.skip("this system lets no user mount a file system")
    return lambda script: shell(f"{mount}; {script.replace('DISK', str(disk))}", *private)


def test_a_full_disk_is_named_and_the_run_resumes_when_there_is_room(on_small_disk, drawn, tiny):
    done = on_small_disk(
        f"fce run {drawn} {shlex.join(tiny)}; mount -o remount,size=200m DISK; fce resume --json"
    )
    assert re.search(r"^Error: The disk is full.*fce gc.*FCE_HOME", done.stderr, re.MULTILINE)
    assert json.loads(done.stdout)["status"] == "finished"


def test_a_read_only_home_is_named(on_small_disk):
    done = on_small_disk("fce runs; mount -o remount,ro DISK; fce runs")
    assert done.returncode == 1 and "Read-only file system. Set FCE_HOME" in done.stderr


def test_running_out_of_memory_is_named_and_recorded(fce, drawn, tiny):
    huge = "--set image_size=256 --set repeats=100 --set batch_size=8400"
    done = shell(f"ulimit -d 4000000; fce run {drawn} {shlex.join(tiny)} {huge}")
    assert re.search(r"Error: Memory ran out.*batch_size", done.stderr)
    (run,) = fce("runs", "--json").json["runs"]
    assert run["status"] == "failed" and "Memory ran out" in run["error"]
    with pytest.raises(FceError, match="Memory ran out"), explained():
        torch.empty(2**55)


def test_a_damaged_database_is_named(fce, tmp_path, monkeypatch):
    monkeypatch.setenv("FCE_HOME", str(tmp_path))
    (tmp_path / "fce.db").write_bytes(b"overwritten" * 1000)
    assert "fce.db is damaged. Use `fce restore`" in fce("runs").err


def test_a_mistyped_model_is_refused_before_any_work(fce, store, drawn):
    assert "Did you mean 'resnet18'" in fce("run", drawn, "--set", "companion=resnet_18").err
    assert fce("runs", "--json").json["runs"] == [] and not store.artifacts.sizes("images/")


def test_four_commands_at_once_on_a_new_home(fce_process, drawn, tiny, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_HOME", raising=False)
    monkeypatch.setenv("FCE_HOME", str(tmp_path / "new"))
    run = ["run", drawn, *tiny]
    commands = [run, [*run, "--seed", "1"], ["prepare", drawn], ["gc"]]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda own: fce_process(*own, "--json").json, commands))
    assert {own["model"] for own in results[:2]} == {"drawn@1", "drawn@2"}
    assert len({own["dataset"] for own in results[:3]}) == 1
    assert sum("the first version" in own["registry"] for own in results[:2]) == 1


def test_any_name_stays_text(fce, store, tiny, tmp_path, monkeypatch):
    name = """=../../<img src=x onerror='a'> "b"; DROP TABLE runs; --"""
    (lab := tmp_path / "a" / "lab").mkdir(parents=True)
    with (lab / "labels.csv").open("w", newline="") as file:
        (sheet := csv.writer(file)).writerow(["image", "label", "patient", "site"])
        for index in range(40):
            tissue(index, atypia=index % 2).save(lab / (image := f"={index} '<b>.png"))
            sheet.writerow([image, f"{name}{index % 2}", f"{name}{index % 20}", name])
    (work := tmp_path / "b" / "c" / "d").mkdir(parents=True)
    monkeypatch.chdir(work)
    named = "--name", name, "--model", name, "--set", f"name={name}"
    run = fce("run", lab, *tiny, *named, "--json").json

    assert registry.find_model(store, name).run() == run["run"]
    assert name in fce("runs").out and name in fce("models").out
    assert all(re.fullmatch(r"[\w/-]+(\.\w+)?", key) for key in store.artifacts.sizes())
    report = Path(run["report"]).read_text()
    assert "&lt;img src=x" in report and "<img src=x" not in report and "<b>.png" not in report
    champion = f"{name}@champion"
    for arguments in (
        ["show", champion, "--split"],
        ["show", champion, "--predictions"],
        ["predict", lab, "--model", champion, "--csv", "--heat-maps", "maps"],
    ):
        cells = [cell for row in csv.reader(io.StringIO(fce(*arguments).out)) for cell in row]
        assert f"'{name}0" in cells and not any(cell.startswith("=") for cell in cells)
    assert fce("report", champion).code == fce("export", champion, "--no-onnx").code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "home"}
    assert [*tmp_path.glob("b/*"), *tmp_path.glob("b/c/*")] == [work.parent, work]
