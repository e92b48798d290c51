"""Child processes that cannot outlive their parent, even one that is killed."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def child(module: str, *arguments: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Run a module that calls `when_orphaned`. Leaving the block tells it to stop, and waits."""
    process = subprocess.Popen(
        # -P keeps a `flows.py` in the user's folder from hiding the package of that name.
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        stdin=subprocess.PIPE,
        text=True,
        start_new_session=True,  # Ctrl-C goes to the parent, which stops children in its own order
        **options,
    )
    try:
        yield process
    finally:
        assert process.stdin
        process.stdin.close()
        try:
            process.wait(timeout=40)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def when_orphaned(stop: Callable[[], object]) -> None:
    """Call `stop`, from another thread, when the parent closes standard input or dies."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()
