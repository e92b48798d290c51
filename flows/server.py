"""Finding a Prefect server for the flows, or starting one for as long as they run."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fce_core.errors import FceError
from fce_core.settings import Settings


@contextmanager
def prefect_server() -> Iterator[None]:
    """Inside the block, flows report to `PREFECT_API_URL` or else to a server on loopback."""
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    home = Settings().home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    log = home / "prefect.log"
    with log.open("a") as errors:
        process = subprocess.Popen(
            # -P keeps a `flows.py` in the user's folder from hiding this package.
            [sys.executable, "-P", "-m", "flows.serve", "0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,  # so that after Ctrl-C it can still record the interruption
        )
    assert process.stdin and process.stdout
    try:
        # These take about as long to import as the server takes to start.
        from prefect.settings import PREFECT_API_URL, temporary_settings

        import flows.pipeline  # noqa: F401

        port = next((line.split()[1] for line in process.stdout if line.startswith("port ")), None)
        if port is None:
            raise FceError(f"The embedded Prefect server did not start. {log} says why.")
        with temporary_settings({PREFECT_API_URL: f"http://127.0.0.1:{port}/api"}):
            yield
            _flush_reports()
    finally:
        process.stdin.close()
        process.wait()


def _flush_reports() -> None:
    """Logs and task states are sent in the background, and the server is about to stop."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)
