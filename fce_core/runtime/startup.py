"""Shortening the seconds that a process spends on imports, and on exiting."""

import atexit
import gc
from importlib import import_module


def collect_garbage_seldom() -> None:
    """Importing torch and Prefect makes a million objects, none of which is garbage."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def import_training() -> None:
    # skops searches every module that is imported before it, which takes seconds with those two.
    for module in ("skops.io", "fce_core.pipeline.train"):
        import_module(module)
