import shutil

import pytest

from fce_core import load_model
from fce_core.pipeline.summaries import summarise
from fce_core.storage import activity, registry
from fce_core.storage.store import open_store
from tests.making import tissue
from tests.running import finish, finished, started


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


@pytest.mark.parametrize("environment", ["embedded"], indirect=True)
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
