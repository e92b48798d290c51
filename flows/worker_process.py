"""A worker: it takes flow runs from both pools, each in a process of its own."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from contextvars import copy_context
from typing import Any, ClassVar

import httpx
from prefect.client.schemas.objects import FlowRun
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.workers.process import ProcessWorker, ProcessWorkerResult

from fce_core.runtime.errors import FceError
from fce_core.runtime.processes import when_orphaned
from fce_core.runtime.retries import retrying
from fce_core.storage import activity
from fce_core.storage.store import open_store
from flows.deployments import create_pools
from flows.dispatch import COMPUTE_POOL, CONTROL_POOL
from flows.watchdog import end_flow_runs, watch_for_deaths

_WAITING_FLOWS = 8
_STOPPED = "Its worker was stopped."


class _Worker(ProcessWorker):
    """Notes the flow runs that its own stop cuts off, which Prefect would leave as Running."""

    cut_off: ClassVar[list[FlowRun]] = []

    @classmethod
    def __dispatch_key__(cls) -> str:
        return "fce-process"  # so that it does not displace its parent in Prefect's registry

    async def run(self, flow_run: FlowRun, *arguments: Any, **options: Any) -> ProcessWorkerResult:
        try:
            return await super().run(flow_run, *arguments, **options)
        except asyncio.CancelledError:
            self.cut_off.append(flow_run)
            raise


def work(limit: int | None, name: str | None = None) -> None:
    """Until SIGINT or SIGTERM, compute at most `limit` runs at once.

    The limit is this worker's own. One on the pool or its queue would count across all workers.
    """
    create_pools()
    limit = limit or _gpus() or 1
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    threading.Thread(target=copy_context().run, args=[watch_for_deaths], daemon=True).start()
    with suppress(asyncio.CancelledError):
        asyncio.run(_work({COMPUTE_POOL: limit, CONTROL_POOL: _WAITING_FLOWS}, name))
    _record_stop(_Worker.cut_off)


def _gpus() -> int:
    """Counted in another process, as a worker lives long and has no other use for torch."""
    code = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([sys.executable, "-P", "-c", code]))


async def _work(limits: dict[str, int], name: str) -> None:
    workers = [_Worker(pool, name=name, limit=limit) for pool, limit in limits.items()]
    working = asyncio.gather(*(worker.start(printer=lambda _: None) for worker in workers))
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, working.cancel)
    await working


def _record_stop(flow_runs: list[FlowRun]) -> None:
    """A service that is away is not waited for. The watchdog of the next worker sees to it."""
    with retrying(False), suppress(FceError):
        store = open_store()
        cut_off = activity.owned_by(store, [str(flow_run.id) for flow_run in flow_runs])
        cut_off += [job.parameters["run"] for job in flow_runs if "run" in job.parameters]
        activity.mark_stopped(store, cut_off, "interrupted", _STOPPED)
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), suppress(httpx.HTTPError):
        message = f"{_STOPPED} Retry continues where it stopped."
        end_flow_runs([flow_run.id for flow_run in flow_runs], message)


if __name__ == "__main__":
    when_orphaned(lambda: os.kill(os.getpid(), signal.SIGTERM))
    work(int(sys.argv[1]))
