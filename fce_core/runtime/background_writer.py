"""Delivering records in the background, so that training never waits long for a service."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from queue import SimpleQueue
from typing import Self

_SECONDS_TO_WAIT = 5


class BackgroundWriter:
    """Delivers in order. A failure is raised by the next `send`, or on leaving the block."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], object], threading.Event] | None]
        self._queue = SimpleQueue()
        self._last = threading.Event()
        self._last.set()
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        # A daemon, unlike an executor's thread, does not keep a process alive after Ctrl-C.
        threading.Thread(target=copy_context().run, args=[self._deliver], daemon=True).start()
        return self

    def __exit__(self, stopped_by: type[BaseException] | None, *_: object) -> None:
        self._queue.put(None)
        self._last.wait(_SECONDS_TO_WAIT if stopped_by else None)
        if self._failure and not stopped_by:
            raise self._failure

    @property
    def is_behind(self) -> bool:
        return not self._last.is_set()

    def send(self, delivery: Callable[[], object]) -> None:
        """Returns once it is delivered, unless the service is slow or away."""
        was_behind, self._last = self.is_behind, threading.Event()
        self._queue.put((delivery, self._last))
        self._last.wait(0 if was_behind else _SECONDS_TO_WAIT)
        if self._failure:
            raise self._failure

    def _deliver(self) -> None:
        for delivery, done in iter(self._queue.get, None):
            try:
                if not self._failure:
                    delivery()
            except Exception as error:
                self._failure = error
            done.set()
