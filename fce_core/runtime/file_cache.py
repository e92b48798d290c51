"""A worker's local copies of artifacts, by digest and within a size.

No library does this: diskcache, cachelib and joblib unpickle what they find in the folder, and
fsspec's file cache has no size limit.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

# A file is opened just after it is asked for, perhaps by another process, so it stays this long.
_SPARED_SECONDS = 10


class Cache:
    def __init__(self, folder: Path, limit: float) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._limit = limit
        self._added = limit  # bytes since the last sweep; at first, enough to cause one
        self._sweeping = threading.Lock()

    def find(self, digest: str) -> Path | None:
        path = self._folder / digest
        with suppress(OSError):  # a read-only cache cannot note the use, and still serves
            os.utime(path)
        return path if path.exists() else None

    def add(self, digest: str, draft: Path) -> Path:
        self._added += draft.stat().st_size
        os.utime(path := draft.replace(self._folder / digest))
        if self._added > self._limit / 20:
            with self._sweeping:
                self._added = 0
                self._sweep()
        return path

    def _sweep(self) -> None:
        """Remove the files used longest ago, down to where the next sweep is due at the limit."""
        files = []
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):
                files.append(((stat := entry.stat()).st_mtime, stat.st_size, entry.path))
        excess = sum(size for _, size, _ in files) - self._limit * 19 / 20
        for used, size, path in sorted(files):
            if excess <= 0 or time.time() - used < _SPARED_SECONDS:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size
