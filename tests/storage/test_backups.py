import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fce_core import FceError, load_model
from fce_core.pipeline.encoders import make_encoder
from fce_core.pipeline.summaries import summarise
from fce_core.runtime.settings import Settings
from fce_core.storage import activity, datasets, keys, registry, runs
from fce_core.storage.backups import back_up, restore
from fce_core.storage.encoders import load_encoder
from fce_core.storage.store import Store, open_store
from tests.making import tissue
from tests.running import finish, finished, started

embedded = pytest.mark.parametrize("environment", ["embedded"], indirect=True)

NAMED_FILES = [
    "datasets/*.parquet",
    "images/*/*",
    "splits/*.parquet",
    "runs/*/predictions-*.parquet",
    "runs/*/bundle/bundle.json",
    "runs/*/bundle/*.safetensors",
    "runs/*/bundle/*.skops",
]


def test_a_backup_restores_into_a_new_store_that_goes_on_working(
    fce, store, environment, drawn, tmp_path, monkeypatch, request
):
    run, unfinished = finished(store, drawn), started(store, drawn, seed=1)
    backup = tmp_path / "backup"
    expected = load_model(run.run).predict(tissue())
    with activity.working_on(store, unfinished, then="trained"):
        assert fce("backup", backup, "--json").json["runs"] == 2
    assert "not empty" in fce("backup", backup).err
    assert "already holds data" in fce("restore", backup).err
    shutil.rmtree(store.home)

    # Each set-up's backup goes into the other.
    for name in environment:
        monkeypatch.delenv(name)
    other = {} if environment else request.getfixturevalue("servers")()
    for name, value in (other | {"FCE_HOME": str(tmp_path / "new")}).items():
        monkeypatch.setenv(name, value)
    assert fce("restore", backup, "--json").json["runs"] == 2

    restored, places = open_store(), {"bundle", "report"}
    assert summarise(restored, run.run).model_dump(exclude=places) == run.model_dump(exclude=places)
    assert fce("gc").code == 0 and load_model("drawn@champion").predict(tissue()) == expected
    assert finish(restored, unfinished).model == "drawn@2"
    assert finished(restored, drawn, seed=2).model == "drawn@3"
    assert registry.find_model(restored, "drawn").aliases == {"champion": 1}
    restored.engine.dispose()


@embedded
def test_damage_stops_a_backup_or_a_restore_and_leaves_nothing_that_looks_whole(
    fce, store, drawn, tmp_path, monkeypatch
):
    finished(store, drawn, epochs=1)
    backup = tmp_path / "backups" / "first"
    assert fce("backup", backup).code == 0
    for home in (store.home, backup):
        next(home.glob("artifacts/images/*/*")).write_bytes(b"rot")
    assert "is damaged" in fce("backup", backup.with_name("second")).err
    assert list(backup.parent.iterdir()) == [backup]

    monkeypatch.setenv("FCE_HOME", str(tmp_path / "new"))
    assert "is damaged" in fce("restore", backup).err
    assert fce("runs", "--json").json["runs"] == []
    assert "is not a backup" in fce("restore", tmp_path).err


@pytest.fixture
def old_backup(tmp_path):
    """A backup that 0.1.0 made, which has no inventory."""
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/version-1.zip", tmp_path / "old")
    return tmp_path / "old/store"


@pytest.fixture
def filled(store, old_backup):
    restore(store, old_backup)
    store.artifacts.write("batches/0123456789ab.csv", b"path,label\n")
    return store


@pytest.fixture
def empty(tmp_path):
    return Store(Settings(home=tmp_path / "empty", database_url=None, s3_endpoint=None))


def named_keys(backup):
    """One image, and every other file that a row or a manifest names."""
    root = backup / "artifacts"
    for pattern in NAMED_FILES:
        files = sorted(root.glob(pattern))
        assert files, pattern
        for file in files[:1] if pattern.startswith("images") else files:
            yield file.relative_to(root).as_posix()


def refusal(action, store, folder):
    with pytest.raises(FceError) as caught:
        action(store, folder)
    return str(caught.value)


def test_a_backup_names_any_file_that_the_store_has_lost(filled, old_backup, tmp_path):
    backup = tmp_path / "backups/june"
    for key in named_keys(old_backup):
        content = filled.artifacts.path(key).read_bytes()
        filled.artifacts.delete(key)
        for cached in filled.home.glob("cache/*"):  # a verified copy, which would do as well
            cached.unlink()
        assert f"missing 1 file: {filled.artifacts.address(key)}." in refusal(
            back_up, filled, backup
        )
        assert list(backup.parent.iterdir()) == []
        filled.artifacts.write(key, content)
    assert back_up(filled, backup).runs == 1


@embedded
def test_a_backup_needs_the_weights_of_an_unfinished_runs_folds(store, drawn, tmp_path):
    run = started(store, drawn, epochs=1, folds=2)
    make_encoder(store, runs.find_run(store, run), 1)
    key = keys.weights_key(load_encoder(store, run, 1).spec.weights)
    assert back_up(store, tmp_path / "first").runs == 1
    store.artifacts.delete(key)
    assert key in refusal(back_up, store, tmp_path / "second")


def test_a_backup_of_the_first_release_is_refused_if_half_copied(old_backup, empty, tmp_path):
    for key in named_keys(old_backup):
        aside = (file := old_backup / "artifacts" / key).replace(tmp_path / "aside")
        assert f": artifacts/{key} is missing." in refusal(restore, empty, old_backup)
        aside.replace(file)
    assert empty.artifacts.sizes().keys() == {empty.owner_key}
    assert restore(empty, old_backup).runs == 1


@embedded
def test_a_restore_misses_every_file_of_a_backup(filled, empty, tmp_path):
    copied = back_up(filled, backup := tmp_path / "backup")
    for file in [path for path in backup.rglob("*") if path.is_file()]:
        aside = file.replace(tmp_path / "aside")
        assert file.name.removeprefix(".").removesuffix(".sha256") in refusal(
            restore, empty, backup
        )
        aside.replace(file)
    assert empty.artifacts.sizes().keys() == {empty.owner_key}
    assert restore(empty, backup) == copied
    assert empty.artifacts.path("batches/0123456789ab.csv").read_bytes() == b"path,label\n"


@embedded
def test_a_truncated_database_is_refused(filled, old_backup, empty, tmp_path):
    back_up(filled, tmp_path / "backup")
    for backup in (old_backup, tmp_path / "backup"):
        whole = (backup / "fce.db").read_bytes()
        for size in (0, 50, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 1):
            (backup / "fce.db").write_bytes(whole[:size])
            assert "fce.db is damaged or cut short" in refusal(restore, empty, backup)


@embedded
@pytest.mark.parametrize(("step", "call"), [("_copy", 40), ("write_inventory", 1)])
def test_a_killed_backup_is_plain_to_see_and_the_next_removes_it(
    filled, empty, tmp_path, step, call
):
    parent = tmp_path / "backups"
    dying = [sys.executable, "-m", "tests.dying", f"fce_core.storage.backups.{step}", str(call)]
    assert subprocess.run([*dying, "backup", parent / "june"]).returncode == -signal.SIGKILL
    (left,) = parent.iterdir()
    assert left.name.startswith("unfinished-") and left.stat().st_mode & 0o777 == 0o700
    assert any(left.glob("backup/artifacts/images/*/*"))
    for folder in (left, left / "backup"):
        assert "is an unfinished backup" in refusal(restore, empty, folder)
    moved = shutil.copytree(left / "backup", tmp_path / "moved")
    assert "is not a backup" in refusal(restore, empty, moved)

    back_up(filled, parent / "july")
    assert list(parent.iterdir()) == [parent / "july"]
    assert (parent / "july").stat().st_mode & 0o777 == 0o700


@embedded
def test_a_running_backup_is_left_alone(filled, empty, tmp_path):
    parent = tmp_path / "backups"
    with ThreadPoolExecutor(1) as pool, datasets.locked(filled):
        waiting = pool.submit(back_up, filled, parent / "slow")
        while not (any(parent.glob("*/backup")) or waiting.done()):
            time.sleep(0.01)
        (draft,) = parent.iterdir()
        back_up(empty, parent / "quick")
        assert (draft / "backup").is_dir()
    assert restore(empty, parent / "slow") == waiting.result()


def test_an_idle_hidden_draft_of_the_first_release_is_removed(empty, tmp_path):
    idle, busy = (tmp_path / f"backups/.unfinished-backup-{name}" for name in ("idle", "busy"))
    for draft in (idle, busy):
        (draft / "backup").mkdir(parents=True)
    for path in (idle, idle / "backup", busy):
        os.utime(path, (0, 0))
    back_up(empty, tmp_path / "backups/june")
    assert sorted(path.name for path in busy.parent.iterdir()) == [busy.name, "june"]


def test_backing_up_imports_no_torch():
    code = "import sys, fce_core.storage.backups; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
