"""Recording which step a run is at, and how much of it is done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fce_core.runtime.background_writer import BackgroundWriter
from fce_core.runtime.errors import Unreachable
from fce_core.runtime.progress import listening
from fce_core.storage.progress import WHOLE_RUN, Step, save_progress
from fce_core.storage.store import Store

_SECONDS_BETWEEN_RECORDS = 1


@contextmanager
def doing(store: Store, run: str, step: Step, fold: int = WHOLE_RUN) -> Iterator[None]:
    """The progress bars inside the block count as this step's progress."""
    recorded_at, recorded = time.monotonic(), 0.0

    def save(done: float) -> None:
        with suppress(Unreachable):  # progress is no reason to stop the work
            save_progress(store, run, fold, step, done)

    with BackgroundWriter() as writer:

        def record(done: float) -> None:
            nonlocal recorded_at, recorded
            is_due = time.monotonic() - recorded_at > _SECONDS_BETWEEN_RECORDS
            if is_due and done > recorded and not writer.is_behind:
                recorded_at, recorded = time.monotonic(), done
                writer.send(partial(save, done))

        writer.send(partial(save, 0))
        with listening(record):
            yield
        writer.send(partial(save, 1))
