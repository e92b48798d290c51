"""Finding a Prefect server for the flows, or starting one for as long as they run."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from filelock import FileLock, Timeout

from fce_core.runtime.errors import FceError, Unreachable
from fce_core.runtime.processes import child
from fce_core.runtime.retries import retrying
from fce_core.runtime.settings import read_settings

# On every flow run of FCE's, to tell them from others' on a shared server.
TAG = "fce"


def running_api() -> str | None:
    """`PREFECT_API_URL`, or else the server of a running `fce up`."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    address = read_settings().home / "prefect.url"
    if not address.exists():
        return None
    try:
        # The address alone could be left over from a process that was killed.
        with FileLock(address.with_suffix(".up"), blocking=False):
            return None
    except Timeout:
        return address.read_text()


@contextmanager
def announced(url: str) -> Iterator[None]:
    """Have other commands with this home use the server at `url`."""
    address = read_settings().home / "prefect.url"
    with FileLock(address.with_suffix(".up")):
        address.write_text(url)
        try:
            yield
        finally:
            address.unlink()


@contextmanager
def prefect_server(temporary: bool = True, to_train: bool = False) -> Iterator[str]:
    """Inside the block, flows report to the running server, or to a temporary one on loopback."""
    with ExitStack() as stack:
        if (url := running_api()) is None:
            if not temporary:
                raise FceError(
                    "No Prefect server is running. Run `fce up`, or set PREFECT_API_URL."
                )
            url = stack.enter_context(embedded_server(to_train=to_train))
        yield stack.enter_context(using(url))


@contextmanager
def using(url: str) -> Iterator[str]:
    from prefect import tags
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: url}), retrying(), tags(TAG):
        _require_answer(url)
        try:
            yield url
        finally:
            # Logs and task states are sent in the background, and the server may be about to stop.
            EventsWorker.drain_all(timeout=10)
            APILogWorker.drain_all(timeout=10)


@contextmanager
def embedded_server(port: int = 0, lasting: bool = False, to_train: bool = False) -> Iterator[str]:
    """Yields the API's address. What is needed `to_train` is imported while the server starts."""
    home = read_settings().writable_home()
    with (
        (log := home / "prefect.log").open("a") as errors,
        child(
            "flows.server_process", port, lasting, stdout=subprocess.PIPE, stderr=errors
        ) as server,
    ):
        if to_train:
            import_training()
        import_module("prefect.flow_engine")
        lines = (line.split()[1] for line in server.stdout or () if line.startswith("port "))
        if (bound := next(lines, None)) is None:
            raise FceError(f"The embedded Prefect server did not start. {log} says why.")
        yield f"http://127.0.0.1:{bound}/api"


def import_training() -> None:
    """Seconds of imports, for a caller that is waiting for something else meanwhile."""
    for module in ("skops.io", "fce_core.pipeline.heads"):
        import_module(module)


def ui_url(api: str) -> str:
    return (read_settings().prefect_ui_url or api.rstrip("/").removesuffix("/api")).rstrip("/")


def _require_answer(url: str) -> None:
    """Prefect's own client would retry for minutes."""
    import httpx
    from prefect.settings import get_current_settings

    api = get_current_settings().api
    user, _, password = (api.auth_string.get_secret_value() if api.auth_string else "").partition(
        ":"
    )
    try:
        response = httpx.get(f"{url.rstrip('/')}/admin/version", auth=(user, password), timeout=5)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise Unreachable(f"Cannot reach Prefect at {url} (PREFECT_API_URL): {error}") from None
    if response.status_code == 401 and not api.key:
        raise FceError(
            f"Prefect at {url} refused us. Set PREFECT_API_AUTH_STRING to its USER:PASSWORD."
        )
    if "text/html" in response.headers.get("content-type", ""):
        raise FceError(f"{url} is not Prefect's API. PREFECT_API_URL should end in /api.")
