"""Keeping a fold's epochs and its checkpoint as it trains, and going on from them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch

from fce_core.runtime.background_writer import BackgroundWriter
from fce_core.runtime.progress import console
from fce_core.runtime.retries import Service
from fce_core.storage import runs
from fce_core.storage.artifacts import Damaged
from fce_core.storage.keys import run_key
from fce_core.storage.store import Store
from fce_core.training.loop import Trainer


class Checkpoint:
    def __init__(self, store: Store, run: str, fold: int) -> None:
        self._store, self._run, self._fold = store, run, fold
        self._key = run_key(run, f"checkpoint-{fold}.pt")

    def restore(self, trainer: Trainer) -> None:
        artifacts = self._store.artifacts
        if not artifacts.exists(self._key):
            return
        try:
            path = artifacts.path(self._key)
        except Damaged:
            console.print(
                f"The checkpoint {artifacts.address(self._key)} is damaged, so fold {self._fold} "
                "starts again from its first epoch."
            )
            return
        trainer.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
        if trainer.group.rank == 0:  # the rows may not have been delivered before the process ended
            runs.save_epochs(self._store, self._run, trainer.history)

    def delete(self) -> None:
        self._store.artifacts.delete(self._key)

    @contextmanager
    def recording(self) -> Iterator[Callable[[Trainer], None]]:
        """Yields what to call after each epoch. While a service is away, only the rows queue up."""
        database = Service(has_answered=True)
        with BackgroundWriter() as rows, BackgroundWriter() as files:

            def record(trainer: Trainer) -> None:
                # After the last epoch the weights themselves are stored, at a quarter of the size.
                if not (trainer.is_done() or files.is_behind):
                    with ExitStack() as writing:
                        draft = writing.enter_context(self._store.artifacts.writing(self._key))
                        with draft.open("wb") as file:
                            torch.save(trainer.state_dict(), file)
                        files.send(writing.pop_all().close)
                save = partial(runs.save_epochs, self._store, self._run, trainer.history[-1:])
                rows.send(partial(database.ask, save))

            yield record
