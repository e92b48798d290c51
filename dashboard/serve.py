"""Starting the dashboard's server."""

import os
import signal
import sys
from pathlib import Path

from dashboard.access import require_password_beyond_loopback
from fce_core.processes import when_orphaned


def serve(host: str, port: int) -> None:
    from streamlit.web import cli

    require_password_beyond_loopback(host)
    app = Path(__file__).with_name("app.py")
    cli.main(["run", str(app), f"--server.address={host}", f"--server.port={port}"])


if __name__ == "__main__":
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    serve("127.0.0.1", int(sys.argv[1]))
