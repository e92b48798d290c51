"""A worker: it takes flow runs from both pools, each in a process of its own."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from prefect.workers.process import ProcessWorker

from fce_core.processes import when_orphaned
from flows.deployments import create_pools
from flows.watchdog import watch_our_records
from flows.workers import COMPUTE_POOL, CONTROL_POOL

_WAITING_FLOWS = 8


def work(limit: int | None, name: str | None = None) -> None:
    """Until SIGINT or SIGTERM, compute at most `limit` runs at once.

    The limit is this worker's own. One on the pool or its queue would count across all workers.
    """
    create_pools()
    limit = limit or _gpus() or 1
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    threading.Thread(target=watch_our_records, daemon=True).start()
    with suppress(asyncio.CancelledError):
        asyncio.run(_work({COMPUTE_POOL: limit, CONTROL_POOL: _WAITING_FLOWS}, name))


def _gpus() -> int:
    """Counted in another process, as a worker lives long and has no other use for torch."""
    code = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([sys.executable, "-P", "-c", code]))


async def _work(limits: dict[str, int], name: str) -> None:
    workers = [ProcessWorker(pool, name=name, limit=limit) for pool, limit in limits.items()]
    working = asyncio.gather(*(worker.start(printer=lambda _: None) for worker in workers))
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, working.cancel)
    await working


if __name__ == "__main__":
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    work(int(sys.argv[1]))
