"""The worker processes of data-parallel training. The calling process is rank 0, the leader.

loky runs them, because `multiprocessing`'s spawn would run the user's script again in each.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fce_core.runtime.devices import choose_device
from fce_core.runtime.errors import FceError, describe_error
from fce_core.runtime.faults import explained
from fce_core.runtime.progress import console
from fce_core.training.process_group import ALONE, ProcessGroup, rendezvous

Work = Callable[[ProcessGroup, torch.device], None]

# A worker's sockets close a moment before its failure is reported.
_SECONDS_TO_REPORT = 2


@contextmanager
def process_group(
    work: Work, devices: Sequence[torch.device], scratch: Path
) -> Iterator[ProcessGroup]:
    """Run `work` in a new process on each device but the first, which is the caller's.

    `work` must be picklable. Leaving the block waits for the workers, or ends them if it is left
    by an exception. A worker's failure is raised as an `FceError`.
    """
    if len(devices) == 1:
        yield ALONE
        return
    from loky import ProcessPoolExecutor

    leader, *others = (ProcessGroup(rank, len(devices)) for rank in range(len(devices)))
    with ExitStack() as stack:
        file = Path(stack.enter_context(TemporaryDirectory(dir=scratch)), "rendezvous")
        pool = ProcessPoolExecutor(
            len(others),
            initializer=_start_worker,
            initargs=[os.getpid()],
            env={"PYTHONSAFEPATH": "1"},  # or a file in the user's folder could hide a package
        )
        stack.callback(pool.shutdown, kill_workers=True)
        # The rendezvous would wait for a worker that cannot start.
        _raise_failure([pool.submit(_check, work, device) for device in devices[1:]])
        workers = [pool.submit(_run, work, group, devices[group.rank], file) for group in others]
        with rendezvous(leader, devices[0], file):
            try:
                yield leader
            except RuntimeError:  # as which a worker's failure reaches the leader
                _raise_failure(workers, _SECONDS_TO_REPORT)
                raise
        _raise_failure(workers)


def _raise_failure(workers: list[Future[None]], seconds: float | None = None) -> None:
    ended, _ = wait(workers, seconds)
    if errors := [error for worker in ended if (error := worker.exception())]:
        # The others fail with a RuntimeError too, once the first has broken the connection.
        cause = min(errors, key=lambda error: type(error) is RuntimeError)
        raise FceError(f"A training process failed: {describe_error(cause)}") from cause


def _start_worker(leader: int) -> None:
    def exit_with_leader() -> None:
        while os.getppid() == leader:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=exit_with_leader, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the leader's to handle
    console.quiet = True
    warnings.simplefilter("ignore")  # the leader runs the same code, and shows them once
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # standard output may be the leader's JSON


def _check(_work: Work, device: torch.device) -> None:
    """Receiving the work has imported all that it needs."""
    choose_device(str(device))


def _run(work: Work, group: ProcessGroup, device: torch.device, file: Path) -> None:
    with explained(), rendezvous(group, device, file):
        work(group, device)
