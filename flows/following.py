"""Showing a run's step, progress and epochs in a flow run, wherever the run is computed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context

import httpx

from fce_core.runtime.errors import FceError
from fce_core.storage import runs
from fce_core.storage.progress import progress_of
from fce_core.storage.store import open_store
from flows.showing import ProgressBar, note, show_link

_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_FOR_THE_LAST_LOOK = 10


@contextmanager
def following(run_id: str) -> Iterator[None]:
    """In a thread, so that the work never waits for Prefect."""
    show_link(f"Run {run_id} in the dashboard", "run", run=run_id)
    follower, ended = _Follower(run_id), threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = ended.is_set()
            with suppress(FceError, httpx.HTTPError):  # a service is away; the next look catches up
                follower.look()
            ended.wait(_SECONDS_BETWEEN_LOOKS)

    thread = threading.Thread(target=copy_context().run, args=[follow], daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_SECONDS_FOR_THE_LAST_LOOK)


class _Follower:
    def __init__(self, run_id: str) -> None:
        self._run_id, self._store = run_id, open_store()
        self._bar = ProgressBar("queued")
        self._reached = "", 0
        self._shown = {(e.fold, e.epoch) for e in runs.load_epochs(self._store, run_id)}

    def look(self) -> None:
        run = runs.find_run(self._store, self._run_id)
        progress = progress_of(self._store, run.id)
        if progress.epochs > len(self._shown):
            for epoch in runs.load_epochs(self._store, run.id):
                if (epoch.fold, epoch.epoch) not in self._shown:
                    self._shown.add((epoch.fold, epoch.epoch))
                    fold = f"Fold {epoch.fold}, epoch" if run.recipe.split.folds > 1 else "Epoch"
                    note(f"{fold} {epoch.epoch}/{run.recipe.training.epochs}: {epoch}")
        # The log is the tab that Prefect opens on, so it too gets each step and each tenth.
        if (reached := (progress.headline, int(10 * progress.fraction))) != self._reached:
            self._reached = reached
            note(f"Run {progress.headline} ({progress.fraction:.0%}). {run.error or ''}".strip())
        self._bar.update(progress.fraction, progress.doing)
