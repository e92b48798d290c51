"""Reading files on every core, a bounded number at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_batches(
    work: Callable[[Item], Result], items: Sequence[Item], size: int
) -> Iterator[list[Result]]:
    """The results in order. Each batch is worked on while the caller has the one before it."""
    if len(items) == 1:
        yield [work(items[0])]
        return
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        coming = pool.map(work, items[:size])
        for start in range(size, len(items) + size, size):
            batch, coming = coming, pool.map(work, items[start : start + size])
            yield list(batch)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the next batch
