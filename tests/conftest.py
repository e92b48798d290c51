import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from fce_core.runtime.startup import collect_garbage_seldom
from tests import services

collect_garbage_seldom()

# Before anything reads them, so that no test touches the developer's own stores or servers.
for name in [name for name in os.environ if name.startswith(("FCE_", "PREFECT_"))]:
    del os.environ[name]
_home = tempfile.TemporaryDirectory(prefix="fce-tests-")
os.environ["FCE_HOME"] = _home.name

# A shell starts a background job with Ctrl-C ignored, which our commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
FCE = str(Path(sys.executable).with_name("fce"))


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that neither process is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("service", "dashboard", "install"))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        services.lacking(f"the folder of real images, {SHARED_DATA},")
    return SHARED_DATA


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty store, which the commands and flows of this test use too."""
    from fce_core.storage.store import open_store

    monkeypatch.setenv("FCE_HOME", str(tmp_path / "home"))
    return open_store()


@pytest.fixture(scope="session")
def compose(tmp_path_factory):
    """The compose file's services, with secrets made as `make up` makes them."""
    secrets = tmp_path_factory.mktemp("compose") / ".env"
    subprocess.run([sys.executable, services.ROOT / "infra/write_secrets.py", secrets], check=True)
    done = services.compose_config(secrets)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="session")
def servers(compose):
    """Postgres and MinIO. Calling it gives the variables of a new, empty store on them."""
    password, objects = compose["postgres"]["environment"]["POSTGRES_PASSWORD"], compose["objects"]
    with services.postgres(password) as rows, services.minio(objects["environment"]) as files:
        database, s3 = rows.port, files.port

        def new_store(name=None):
            name = name or f"t{uuid.uuid4().hex}"
            services.execute(database, password, f"CREATE DATABASE {name}")
            return {
                "FCE_DATABASE_URL": f"postgresql://fce:{password}@127.0.0.1:{database}/{name}",
                "FCE_S3_ENDPOINT": f"http://127.0.0.1:{s3}",
                "FCE_S3_ACCESS_KEY": objects["environment"]["MINIO_ROOT_USER"],
                "FCE_S3_SECRET_KEY": objects["environment"]["MINIO_ROOT_PASSWORD"],
                "FCE_S3_BUCKET": name,
            }

        new_store.postgres, new_store.minio = rows, files
        new_store.ports = {"postgres:5432": database, "objects:9000": s3}
        new_store.execute = lambda statement: services.execute(database, password, statement)
        yield new_store


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """20 synthetic patients with 6 images each, and a label sheet."""
    from fce_core.data.synthetic import draw_dataset

    return draw_dataset(tmp_path_factory.mktemp("data") / "drawn", 20, 6, (72, 48))


@pytest.fixture(scope="session")
def prefect_url():
    """One real Prefect server for the whole session."""
    from flows.server import prefect_server

    with prefect_server() as url:
        yield url


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def fce(store, prefect_url, monkeypatch):
    """Runs the command in this process, which spares importing torch each time."""
    from fce_cli.main import main

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    # The command sets this itself, and it would outlast the test and quieten later workers.
    monkeypatch.setenv("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fce", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main()
        code = stop.value.code
        if isinstance(code, str):
            return Result(1, out.getvalue(), err.getvalue() + code)
        return Result(code or 0, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def fce_process(store):
    """Runs the installed command in a new process."""

    def run(*arguments, cwd=None, **environment):
        command = [FCE, *map(str, arguments)]
        env = os.environ | environment
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def tiny():
    """The command-line form of a recipe that trains in a moment."""
    from tests.making import TINY

    return [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture(scope="session")
def frozen():
    """The command-line form of a recipe whose frozen backbone needs no download."""
    from tests.making import FROZEN

    return ["--recipe", "probe", *(f"--set={key}={value}" for key, value in FROZEN.items())]


@pytest.fixture(params=["embedded", "service"])
def environment(request, tmp_path, monkeypatch):
    """The variables of an empty store, on each set-up in turn."""
    variables = request.getfixturevalue("servers")() if request.param == "service" else {}
    for name, value in (variables | {"FCE_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    return variables
