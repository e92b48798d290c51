"""Keeping two runs off one GPU."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import torch
from filelock import FileLock, Timeout

from fce_core.runtime.devices import choose_device
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console
from fce_core.runtime.settings import read_settings


@contextmanager
def reserved(name: str, count: int = 1) -> Iterator[list[torch.device]]:
    """`count` devices of the kind that `name` asks for, once that many are free.

    CPUs are shared, so they are not locked.
    """
    first = choose_device(name)
    if first.type == "cpu":
        yield [first] * count
        return
    devices = {first.type: first}
    if first.type == "cuda":
        indices = range(torch.cuda.device_count()) if first.index is None else [first.index]
        # By UUID, because CUDA_VISIBLE_DEVICES may number one GPU differently in each process.
        devices = {
            str(torch.cuda.get_device_properties(i).uuid): torch.device("cuda", i) for i in indices
        }
    if count > len(devices):
        raise FceError(f"processes={count} needs as many GPUs, and '{name}' has {len(devices)}.")
    with claimed(list(devices), count) as names:
        try:
            yield [devices[name] for name in names]
        finally:
            torch.get_device_module(first).empty_cache()


@contextmanager
def claimed(names: Sequence[str], count: int) -> Iterator[list[str]]:
    """Lock any `count` of `names`. None is held while waiting, so two claims cannot deadlock."""
    folder = read_settings().device_locks
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o1777)  # other users' runs share the GPUs too
    waited = False
    while True:
        with ExitStack() as stack:
            held: list[str] = []
            for name in names:
                with suppress(Timeout):
                    if len(held) < count:
                        stack.enter_context(FileLock(folder / name, blocking=False, mode=0o666))
                        held.append(name)
            if len(held) == count:
                yield held
                return
        if not waited:
            console.print("Waiting for a free GPU.")
        waited = True
        time.sleep(0.5 + os.getpid() % 10 / 20)  # unevenly, so that two claims fall out of step
