"""The embedded Prefect server's process. `flows.server` starts it, and reads its port."""

import asyncio
import os
import socket
import sys

import uvicorn
from filelock import FileLock
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fce_core.runtime.processes import when_orphaned
from fce_core.runtime.settings import read_settings
from fce_core.runtime.startup import collect_garbage_seldom
from flows.replaying import ReplayWhenBusy


async def serve(port: int, lasting: bool) -> None:
    """A lasting server also has the UI and the scheduler."""
    home = read_settings().home
    listener = socket.create_server(("127.0.0.1", port))
    # asyncio sets this only on sockets of its own making. Without it each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    # The API starts processes, and by default any web page that the user opens may call it.
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port}"
    os.environ["PREFECT_SERVER_CSRF_PROTECTION_ENABLED"] = "true"
    os.environ["PREFECT_SERVER_UI_API_URL"] = "/api"
    os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(home / "prefect" / "ui")
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not lasting, final=True)
    guarded = TrustedHostMiddleware(ReplayWhenBusy(app), ["127.0.0.1", "localhost"])
    server = uvicorn.Server(uvicorn.Config(guarded, log_level="error", timeout_graceful_shutdown=2))
    when_orphaned(lambda: setattr(server, "should_exit", True))
    # Two servers that migrate one new database at once break it.
    with FileLock(home / "prefect.lock"):
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.02)
    if server.started:
        print(f"port {port}", flush=True)
    await serving


if __name__ == "__main__":
    collect_garbage_seldom()
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2] == "True"))
