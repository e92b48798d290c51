"""Telling that a source is as it was, without reading it."""

import time
from importlib.metadata import version
from pathlib import Path

from fce_core.data.files import walk
from fce_core.data.sources import SourceOptions
from fce_core.runtime.digests import fingerprint

# A file that is written twice within its file system's tick has the same times after both.
_COARSEST_TICK = 2.5e9


def signature(source: Path, options: SourceOptions) -> str | None:
    """The same while no file changes. None if one has changed too lately to be sure.

    It holds each file's time of last status change, which no program can set back.
    """
    named = (Path(text).expanduser() for text in (options.labels, options.fold_files) if text)
    roots = [source, *(path for path in named if path.exists())]
    files = [str(file) for root in roots for file in (walk(root) if root.is_dir() else [root])]
    now = time.time_ns()
    facts = []
    for file in files:
        try:
            stat = Path(file).stat()
        except OSError:
            return None
        if now - max(stat.st_mtime_ns, stat.st_ctime_ns) < _COARSEST_TICK:
            return None
        facts.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return fingerprint(ascii(files), facts, options, version("fce"))
