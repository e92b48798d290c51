"""The commands that run FCE as a service: `up`, `deploy`, `worker`, `watch` and `dashboard`."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Option

from fce_cli import options
from fce_cli.output import print_facts, print_json, say
from fce_core.runtime.errors import FceError

Limit = Annotated[
    int | None, Option(min=1, help="Most runs to compute at once. By default, one for each GPU.")
]


def up(
    prefect_port: Annotated[int, Option(min=1, max=65535)] = 4200,
    dashboard_port: Annotated[int, Option(min=1, max=65535)] = 8501,
    limit: Limit = None,
) -> None:
    """Start a Prefect server, the deployments, a worker and the dashboard, on loopback."""
    from fce_core.runtime.processes import child
    from fce_core.storage.store import open_store
    from flows import server

    home, url = open_store().home, os.environ.get("PREFECT_API_URL")
    if not url and (running := server.running_api()):
        raise FceError(f"`fce up` is already running for {home}, at {server.ui_url(running)}.")
    if not url:
        _require_free(prefect_port, "--prefect-port")
    _require_free(dashboard_port, "--dashboard-port")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dashboard_url = f"http://127.0.0.1:{dashboard_port}"

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        say("Starting.", sys.stderr)
        if not url:
            url = stack.enter_context(server.embedded_server(prefect_port, lasting=True))
            stack.enter_context(server.announced(url))
        stack.enter_context(server.using(url))
        from flows.deployments import deploy

        log = stack.enter_context((home / "services.log").open("a"))
        environment = os.environ | {"PREFECT_API_URL": url, "FCE_DASHBOARD_URL": dashboard_url}
        shared = {"env": environment, "stdout": log, "stderr": subprocess.STDOUT}
        children = {
            "dashboard": stack.enter_context(child("dashboard.serve", dashboard_port, **shared)),
            "worker": stack.enter_context(child("flows.worker_process", limit or 0, **shared)),
        }
        deploy()
        ready = False
        while not (ended := [name for name, child in children.items() if child.poll() is not None]):
            if not ready and (ready := _answers(dashboard_port)):
                say("FCE is up. Ctrl-C stops it.")
                print_facts(
                    [
                        ("Dashboard", dashboard_url),
                        ("Prefect", server.ui_url(url)),
                        ("Log", log.name),
                    ]
                )
                sys.stdout.flush()
            time.sleep(0.3)
        raise FceError(f"The {ended[0]} has stopped. {log.name} says why.")
    say("Stopped.", sys.stderr)


def deploy(json: options.Json = False) -> None:
    """Register the flows as deployments on the Prefect server."""
    from flows.server import prefect_server, ui_url

    with prefect_server(temporary=False) as url:
        from flows.deployments import deploy

        pages = {
            name: f"{ui_url(url)}/deployments/deployment/{deployment}"
            for name, deployment in deploy().items()
        }
    if json:
        print_json({"deployments": pages})
    else:
        say("Registered. Each needs a running `fce worker`.")
        print_facts(list(pages.items()))


def worker(
    limit: Limit = None,
    name: Annotated[str | None, Option(help="What Prefect lists it as.")] = None,
) -> None:
    """Join the work pools, and run what the server hands out."""
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    open_store().require_artifacts()
    with prefect_server(temporary=False):
        from flows.worker_process import work

        work(limit, name)


def watch(
    model: options.Model = None,
    data: Annotated[
        str | None, Option(help="A folder or s3:// prefix. By default, the champion's.")
    ] = None,
    minutes: Annotated[float, Option(min=0.1, help="Time between looks.")] = 60,
    off: Annotated[bool, Option("--off", help="Stop watching.")] = False,
) -> None:
    """Retrain a model whenever its source has changed."""
    from fce_core.pipeline.retrain import find_champion
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    if not (off and model):  # a model may have been deleted while it was watched
        model = find_champion(open_store(), model).model
    if data and Path(data).expanduser().exists():
        data = str(Path(data).expanduser().resolve())
    with prefect_server(temporary=False):
        from flows import deployments

        if off:
            deployments.stop_watching(model)
            say(f"The data of {model} is not watched.")
        else:
            deployments.watch(model, data, timedelta(minutes=minutes))
            say(f"Looking at the data of {model} every {minutes:g} minutes. Stop with --off.")


def dashboard(
    port: Annotated[int, Option(min=1, max=65535)] = 8501,
    host: Annotated[str, Option(help="Beyond loopback, it asks for a password.")] = "127.0.0.1",
    open_browser: Annotated[bool, Option("--open", help="Open it in a browser.")] = False,
) -> None:
    """Serve the dashboard alone."""
    from dashboard.serve import serve

    _require_free(port, "--port")
    serve(host, port, open_browser)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _require_free(port: int, option: str) -> None:
    if _answers(port):
        raise FceError(f"Port {port} is in use. Choose another with {option}.")
