"""Waiting for a service that has gone away in the middle of work.

tenacity is imported on first use, as `fce --help` imports this module.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from fce_core.runtime.errors import ConnectionLost, Unreachable

if TYPE_CHECKING:
    from tenacity import RetryCallState

Result = TypeVar("Result")

MINUTES = 10
_SECONDS_BETWEEN_ATTEMPTS = 1
_ATTEMPTS_IF_CUT_OFF = 4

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
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

    with_retries = Retrying(
        retry=retry_if_exception_type((ConnectionLost, *also)),
        stop=stop_after_attempt(_ATTEMPTS_IF_CUT_OFF),
        reraise=True,
    )
    return with_retries(work)


class Service:
    """One that has never answered is not waited for, so that a wrong address is named at once."""

    def __init__(self, has_answered: bool = False) -> None:
        self._has_answered = has_answered
        self._is_away = False

    def ask(self, request: Callable[[], Result]) -> Result:
        from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

        # One for each call, since a request may itself ask this service and needs its own deadline.
        with_retries = Retrying(
            retry=retry_if_exception(self._is_worth_retrying),
            stop=stop_after_delay(60 * MINUTES),
            wait=wait_fixed(_SECONDS_BETWEEN_ATTEMPTS),
            before_sleep=self._announce_outage,
            reraise=True,
        )
        response = with_retries(request)
        self._has_answered, self._is_away = True, False
        return response

    def _is_worth_retrying(self, error: BaseException) -> bool:
        return isinstance(error, Unreachable) and _is_retrying and self._has_answered

    def _announce_outage(self, attempt: "RetryCallState") -> None:
        """Once for each outage, however many threads wait."""
        if attempt.outcome and not self._is_away:
            self._is_away = True
            error = attempt.outcome.exception()
            print(f"{error}\nWaiting up to {MINUTES} minutes for it.", file=sys.stderr)
