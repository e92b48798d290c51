"""The embedded Prefect server's process. `flows.server` starts it.

It prints its port once it is ready, and stops when its standard input closes, so it cannot outlive
the command that started it, even one that is killed.
"""

import asyncio
import os
import socket
import sys
import threading

import uvicorn
from filelock import FileLock

from fce_core.settings import Settings


async def serve(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    # By default any web page that the user opens may call the API.
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port}"
    os.environ["PREFECT_SERVER_CSRF_PROTECTION_ENABLED"] = "true"
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    # Two servers that migrate one new database at once break it.
    with FileLock(Settings().home / "prefect.lock"):
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.02)
    if server.started:
        print(f"port {port}", flush=True)
    await serving


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
