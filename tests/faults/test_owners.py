"""A run's status is true, and only its lock's holder writes it."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest
from sqlalchemy import text

from fce_core.data.signature import signature
from fce_core.data.sources import SourceOptions
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.summaries import summarise
from fce_core.storage import activity, cleaning, database, datasets, keys, requests, runs
from fce_core.storage.locks import Busy, LockLost
from fce_core.storage.store import open_store
from tests.faults.test_kills import killed
from tests.running import finish, started
from tests.services import program, until

only_embedded = pytest.mark.parametrize("environment", ["embedded"], indirect=True)
only_service = pytest.mark.parametrize("environment", ["service"], indirect=True)


@pytest.fixture
def store(environment):
    yield (store := open_store())
    store.engine.dispose()


@only_embedded
@pytest.mark.parametrize(
    "function",
    [
        "flows.following.show_link",  # while it is queued
        "fce_core.pipeline.heads.fit_heads",  # between embedding and the heads
        "fce_core.storage.registry.register",  # scored, and not yet registered
    ],
)
def test_a_run_killed_between_steps_is_interrupted_and_resumes(fce, drawn, frozen, function):
    killed(function, 1, "run", drawn, *frozen)
    run = fce("show", "--json").json
    assert run["status"] == "interrupted" and f"fce resume {run['run']}" in run["error"]
    assert "memory" not in run["error"]
    assert fce("resume", "--json").json["model"] == "drawn@1"


def test_a_queued_run_lives_and_cannot_be_deleted_while_its_request_does(store, drawn):
    until(lambda: not database.has_just_started(store.engine))
    with requests.serving(store, "mine"):
        run = started(store, drawn, owner="mine")
        assert summarise(store, run).status == "queued"
        with pytest.raises(Busy):
            cleaning.delete_run(store, run)
    assert summarise(store, run).status == "interrupted"
    cleaning.delete_run(store, run)


def cut_off_locks(store):
    own = "SELECT oid FROM pg_database WHERE datname = current_database()"
    holders = f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND database = ({own})"
    with store.engine.connect() as connection:
        connection.execute(text(f"SELECT pg_terminate_backend(pid, 5000) FROM ({holders}) AS h"))


@only_service
def test_a_worker_whose_lock_was_taken_over_writes_nothing_more(store, drawn):
    run, key = started(store, drawn, epochs=1), "late.json"
    with pytest.raises(LockLost, match=run), activity.working_on(store, run, then="trained"):
        cut_off_locks(store)
        with ThreadPoolExecutor() as other:  # which finishes, and lets go of the lock again
            other.submit(Context().run, finish, store, run).result()
        for write in (
            lambda: store.artifacts.write(keys.run_key(run, key), b"{}"),
            lambda: store.artifacts.delete(keys.bundle_manifest_key(run)),
        ):
            with pytest.raises(LockLost):
                write()
        runs.update_run(store, run, head="stale")
    after = summarise(store, run)
    assert (after.status, after.head, after.error) == ("finished", "network", None)
    assert store.artifacts.exists(keys.bundle_manifest_key(run))
    assert not store.artifacts.exists(keys.run_key(run, key))


@only_service
def test_a_worker_that_was_cut_off_and_not_replaced_goes_on(store, drawn):
    run = started(store, drawn, epochs=1)
    with activity.working_on(store, run, then="finished"):
        cut_off_locks(store)
        activity.notice_deaths(store)
        finish(store, run)
    assert summarise(store, run).model == "drawn@1"


@only_service
def test_prepare_outlasts_a_restart_of_postgres(store, servers, shared_data):
    command = [program("fce"), "prepare", shared_data / "idc-sample", "--layout", "folders"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, env=os.environ) as process:
        until(lambda: store.artifacts.sizes("images/00/"))
        with servers.postgres.away():
            assert process.poll() is None
            threading.Event().wait(3)
        _, errors = process.communicate(timeout=300)
    assert process.returncode == 0 and "Traceback" not in errors, errors
    assert datasets.find_preparation(store, "idc-sample").audit.images > 7000


def test_preparing_again_repairs_damaged_copies(store, environment, drawn, tmp_path):
    source = shutil.copytree(drawn, tmp_path / "lab")

    def is_signed():
        return datasets.preparation_signed(store, signature(source, SourceOptions()) or "")

    for _ in range(2):  # as it is first read, and as it is once it is known to be unchanged
        version = prepare(store, str(source)).dataset_id
        key = min(store.artifacts.sizes("images/"))
        right = store.artifacts.path(key).read_bytes()
        (rot := tmp_path / "rot").write_bytes(bytes(len(right)))
        store.artifacts._commit(key, rot, "0" * 64)
        assert not datasets.is_whole(store, version)

        assert prepare(store, str(source)).dataset_id == version
        assert store.artifacts.is_intact(key) and store.artifacts.path(key).read_bytes() == right
        until(lambda: prepare(store, str(source)) and is_signed())
