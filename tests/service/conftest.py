"""The compose file's own commands and variables, run as processes on loopback."""

import os
import subprocess
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import httpx
import pytest

from fce_core.runtime.settings import Settings
from fce_core.storage.store import Store
from tests import services
from tests.service.prefect_api import PrefectApi


@pytest.fixture(scope="package")
def stack(compose, servers, tmp_path_factory):
    root = tmp_path_factory.mktemp("stack")
    prefect, dashboard = services.free_port(), services.free_port()
    stores = servers("fce")
    servers.execute((services.ROOT / "infra/databases.sql").read_text())
    places = {name: f"127.0.0.1:{port}" for name, port in servers.ports.items()}
    places |= {"prefect:4200": "127.0.0.1:4200", "0.0.0.0": "127.0.0.1"}

    def settings(service, home):
        def local(text):
            for name, place in places.items():
                text = text.replace(name, place)
            for port, free in (("4200", prefect), ("8501", dashboard)):
                text = str(free) if text == port else text.replace(f".1:{port}", f".1:{free}")
            return text.replace("/home/fce", str(root / home))

        name, *arguments = map(local, compose[service]["command"])
        variables = {key: local(value) for key, value in compose[service]["environment"].items()}
        variables |= {"FCE_HOME": str(root / home), "PREFECT_HOME": str(root / home / "prefect")}
        (root / home).mkdir(exist_ok=True)
        return [services.program(name), *arguments], os.environ | variables | {
            "OMP_NUM_THREADS": "1"
        }

    with ExitStack() as processes:

        def start(service, home, *more):
            command, variables = settings(service, home)
            log = root / f"{home}.log"
            return processes.enter_context(
                services.running([*command, *more], log, env=variables, cwd=root)
            )

        start("dashboard", "dashboard")
        url, (command, variables) = f"http://127.0.0.1:{prefect}", settings("prefect", "server")
        is_ready = partial(services.answers, f"{url}/api/health")
        server = processes.enter_context(
            services.Server(
                prefect, is_ready, command, root / "server.log", env=variables, cwd=root
            )
        )
        command, variables = settings("deploy", "deploy")
        subprocess.run(command, env=variables, check=True, capture_output=True)
        workers = [
            start("worker", name, "--name", name, "--limit", "1") for name in ("north", "south")
        ]

        _, client = settings("worker", "client")
        login = client["PREFECT_API_AUTH_STRING"]
        api = httpx.Client(base_url=f"{url}/api", auth=tuple(login.split(":")), timeout=60)
        fields = {name.removeprefix("FCE_").lower(): value for name, value in stores.items()}

        def fce(*arguments):
            command = [services.program("fce"), *map(str, arguments)]
            return subprocess.run(command, env=client, capture_output=True, text=True, timeout=600)

        yield SimpleNamespace(
            root=root,
            url=url,
            server=server,
            dashboard=f"http://127.0.0.1:{dashboard}",
            login=login,
            api=PrefectApi(api),
            fce=fce,
            workers=workers,
            store=Store(Settings(home=root / "client", **fields)),
        )
