"""Progress bars and notes, always on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from threading import current_thread, main_thread

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# Markup and emoji codes are off because file, class and patient names are printed as they are.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_LOG_EVERY_SECONDS = 60

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Callable[[float], None]) -> Iterator[None]:
    """`listener` is given the fraction done of each bar inside the block."""
    before = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(before)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far.

    A terminal gets a bar with the time left. A log gets a line a minute instead.
    """
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        # A page's work runs in another thread, and is not for the terminal that serves it.
        disable=not console.is_terminal or current_thread() is not main_thread(),
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
    )
    task = bar.add_task(title, total=total)
    logged = time.monotonic()

    def report(done: float) -> None:
        nonlocal logged
        bar.update(task, completed=done)
        if listener := _listener.get():
            listener(done / total)
        if bar.disable and time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            left = timedelta(seconds=bar.tasks[0].time_remaining or 0)
            console.print(f"{title}: {done / total:.0%}, {left} left")

    if bar.disable:
        yield report
    else:
        with bar:
            yield report
