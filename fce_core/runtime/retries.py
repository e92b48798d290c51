"""Waiting for a service that has gone away in the middle of work."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from fce_core.runtime.errors import ConnectionLost, Unreachable

Result = TypeVar("Result")

MINUTES = 10
_MOST_REPEATS = 3

# Of the whole process, as images are fetched in many threads. A page or a listing never waits.
_is_retrying = False


def set_retrying(wanted: bool) -> None:
    global _is_retrying
    _is_retrying = wanted


@contextmanager
def retrying(wanted: bool = True) -> Iterator[None]:
    before = _is_retrying
    set_retrying(wanted)
    try:
        yield
    finally:
        set_retrying(before)


def repeated_if_cut_off(work: Callable[[], Result], *also: type[Exception]) -> Result:
    """For work that is safe to repeat, and that a restart of the database may break in two."""
    for _ in range(_MOST_REPEATS):
        with suppress(ConnectionLost, *also):
            return work()
    return work()


class Service:
    """One that has never answered is not waited for, so that a wrong address is named at once."""

    def __init__(self, has_answered: bool = False) -> None:
        self._has_answered = has_answered
        self._is_away = False

    def ask(self, request: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + 60 * MINUTES
        while True:
            try:
                answer = request()
            except Unreachable as error:
                if not (_is_retrying and self._has_answered and time.monotonic() < deadline):
                    raise
                if not self._is_away:
                    self._is_away = True
                    print(f"{error}\nWaiting up to {MINUTES} minutes for it.", file=sys.stderr)
                time.sleep(1)
            else:
                self._has_answered, self._is_away = True, False
                return answer
