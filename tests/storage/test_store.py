import hashlib
import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from fce_core import FceError, load_model
from fce_core.pipeline.prepare import prepare
from fce_core.runtime import file_cache as cache
from fce_core.runtime.settings import read_settings
from fce_core.storage.locks import Busy
from fce_core.storage.s3 import S3
from fce_core.storage.store import Store, open_store
from fce_core.storage.tables import Base
from tests.making import tissue
from tests.running import finished
from tests.services import free_port, until

only_service = pytest.mark.parametrize("environment", ["service"], indirect=True)


def upload(store, key, data, **options):
    where = {"bucket_name": store.settings.s3_bucket, "object_name": key}
    S3(store.settings).ask(
        lambda client: client.put_object(
            **where, data=io.BytesIO(data), length=len(data), **options
        )
    )


def test_the_migrations_give_the_tables(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_several_processes_may_start_on_an_empty_store(environment):
    code = (
        "from fce_core.storage.store import open_store; open_store().artifacts.write('a/b', b'c')"
    )
    starting = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [process.wait() for process in starting] == [0] * 4
    assert open_store().artifacts.path("a/b").read_bytes() == b"c"


def test_a_database_from_a_newer_version_is_refused(store):
    with store.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(FceError, match="newer FCE"):
        Store(store.settings)


def test_artifacts_are_written_replaced_listed_and_deleted(store):
    artifacts = store.artifacts
    for data in (b"first", b"second"):
        artifacts.write("runs/a/file.json", data)
        assert artifacts.path("runs/a/file.json").read_bytes() == data
    artifacts.write("runs/ab/other", b"")
    assert artifacts.sizes("runs/a/") == {"runs/a/file.json": 6}
    artifacts.delete("runs/a/file.json")
    assert not artifacts.exists("runs/a/file.json")
    with pytest.raises(FceError, match="is missing"):
        artifacts.path("runs/a/file.json")


def test_a_write_that_fails_changes_nothing(store):
    store.artifacts.write("a/old", b"whole")
    for key in ("a/old", "a/new"):
        with pytest.raises(OSError), store.artifacts.writing(key) as draft:
            draft.write_bytes(b"half")
            raise OSError
    assert store.artifacts.sizes("a/") == {"a/old": 5}
    assert store.artifacts.path("a/old").read_bytes() == b"whole"


@pytest.mark.parametrize("key", ["a/file", f"images/ab/{hashlib.sha256(b'right').hexdigest()}"])
def test_damage_is_caught_by_the_checksum(store, environment, key):
    store.artifacts.write(key, b"right")
    store.artifacts.path(key).write_bytes(b"wrong")
    if environment:
        # That was only the cached copy, which is fetched again.
        assert store.artifacts.path(key).read_bytes() == b"right"
        store.artifacts.path(key).unlink()
        upload(store, key, b"wrong", metadata={"sha256": hashlib.sha256(b"right").hexdigest()})
    with pytest.raises(FceError, match="is damaged"):
        store.artifacts.path(key)


def test_a_lock_keeps_others_out_and_ends_with_its_holder(store):
    def take():
        with store.lock("it", wait=False), store.lock("it", wait=False):
            return True

    code = (
        "from fce_core.storage.store import open_store\n"
        "with open_store().lock('it'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(Busy):
            take()
        holder.kill()
    with store.lock("it"), ThreadPoolExecutor() as threads, pytest.raises(Busy):
        threads.submit(take).result()
    assert take()


@only_service
def test_another_home_trains_and_predicts_within_a_small_cache(store, drawn, tmp_path, monkeypatch):
    source = shutil.copytree(drawn, tmp_path / "lab")
    prepare(store, str(source))
    size = sum(path.stat().st_size for path in source.iterdir())
    shutil.rmtree(source)
    shutil.rmtree(store.home)
    monkeypatch.setenv("FCE_HOME", str(tmp_path / "elsewhere"))
    run = finished(open_store(), "lab")

    monkeypatch.setenv("FCE_HOME", str(tmp_path / "third"))
    monkeypatch.setenv("FCE_CACHE_GB", str(size / 4 / 1e9))
    monkeypatch.setattr(cache, "_SPARED_SECONDS", 0)
    small = open_store()
    for key in small.artifacts.sizes("images/"):
        assert small.artifacts.path(key).exists()
        assert sum(file.stat().st_size for file in os.scandir(small.home / "cache")) <= size / 4
    assert run.bundle.startswith("s3://")


@only_service
def test_a_model_loads_from_the_store_into_an_empty_home(store, drawn, tmp_path, monkeypatch):
    expected = load_model(finished(store, drawn).run).predict(tissue())
    monkeypatch.setenv("FCE_HOME", str(tmp_path / "elsewhere"))
    assert load_model("drawn@champion").predict(tissue()) == expected


@only_service
def test_a_prefix_or_an_archive_in_a_bucket_is_a_source(store, drawn, tmp_path):
    expected = prepare(store, str(drawn)).dataset_id
    for path in drawn.iterdir():
        upload(store, f"scans/lab 1/{path.name}", path.read_bytes())
    upload(store, "scans/lab 10/labels.csv", b"another lab's")
    with open(shutil.make_archive(tmp_path / "all", "zip", drawn), "rb") as archive:  # noqa: PTH123
        upload(store, "scans/all.zip", archive.read())
    root = f"s3://{store.settings.s3_bucket}/scans"
    for source, name in (
        (f"{root}/lab 1", "lab 1"),
        (f"{root}/lab 1/", "lab 1"),
        (f"{root}/all.zip", "all"),
    ):
        found = prepare(store, source)
        assert (found.dataset_id, found.name, found.source) == (expected, name, source)
    with pytest.raises(FceError, match="nothing at"):
        prepare(store, f"{root}/lab")


@only_service
@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        (
            "FCE_DATABASE_URL",
            "postgresql://fce:hunter2@127.0.0.1:{port}/fce",
            "Cannot reach Postgres",
        ),
        ("FCE_DATABASE_URL", "postgresql://fce:a@hunter2@127.0.0.1/fce", "%40"),
        ("FCE_DATABASE_URL", "hunter2", "should read postgresql://"),
        ("FCE_S3_ENDPOINT", "127.0.0.1:{port}", "Cannot reach the object store"),
        ("FCE_S3_SECRET_KEY", "hunter2hunter2", "Check its name, FCE_S3_ACCESS_KEY"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(
    environment, monkeypatch, variable, value, message
):
    monkeypatch.setenv(variable, value.format(port=free_port()))
    with pytest.raises(FceError, match=message) as error:
        Store(read_settings()).artifacts.exists("a")
    assert "hunter2" not in str(error.value)


@only_service
def test_a_lock_is_taken_back_after_postgres_restarts(store, servers):
    def is_held():
        with store.engine.connect() as connection:
            own = "SELECT oid FROM pg_database WHERE datname = current_database()"
            where = f"locktype = 'advisory' AND database = ({own})"
            return connection.scalar(text(f"SELECT count(*) FROM pg_locks WHERE {where}"))

    with store.lock("it"):
        with servers.postgres.away():
            pass
        assert until(is_held) == 1
    assert not is_held()
