"""Starting the dashboard's server."""

import os
import secrets
import signal
import sys
import threading
import webbrowser
from importlib import import_module
from pathlib import Path

from fce_core.runtime.allocator import keep_freed_memory
from fce_core.runtime.processes import when_orphaned
from fce_core.runtime.settings import read_settings
from fce_core.runtime.startup import collect_garbage_seldom

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(host: str, port: int, open_browser: bool = False) -> None:
    from streamlit.web import cli

    from dashboard.navigation import TITLES

    options = [f"--server.address={host}", f"--server.port={port}"]
    if host not in LOOPBACK and not read_settings().dashboard_password:
        os.environ["FCE_DASHBOARD_PASSWORD"] = _generated_password()
    if read_settings().dashboard_password:
        options.append("--server.allowedHosts=*")  # the password guards it under any name
    # Seconds of imports are better spent before the address answers than on someone's first visit.
    for module in (
        "skops.io",
        "pandas",
        *(f"dashboard.views.{name}" for name in TITLES),
        "fce_core.pipeline.loading",
        "fce_core.storage.bundles",
        "fce_core.encoders.engine",
        "fce_core.encoders.factory",
    ):
        import_module(module)
    if open_browser:
        threading.Timer(2, webbrowser.open, [f"http://{host}:{port}"]).start()
    cli.main(["run", str(Path(__file__).with_name("app.py")), *options])


def _generated_password() -> str:
    """Kept in a file and not printed, since what a service prints ends up in logs."""
    file = read_settings().writable_home() / "dashboard-password"
    file.touch(mode=0o600)
    if not file.read_text().strip():
        file.write_text(secrets.token_urlsafe(16))
    print(f"The dashboard's password is in {file}", file=sys.stderr)
    return file.read_text().strip()


if __name__ == "__main__":
    keep_freed_memory()
    collect_garbage_seldom()
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    serve("127.0.0.1", int(sys.argv[1]))
