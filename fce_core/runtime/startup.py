"""Shortening the seconds that a process spends on imports, and on exiting."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Importing torch and Prefect makes a million objects, none of which is garbage."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
