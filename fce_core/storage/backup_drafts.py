"""The folder that a backup is written in until it is whole.

It holds patients' images and may outlive a killed process. So it is private, its name says what it
is, and the next backup beside it removes it.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

_PREFIX = "unfinished-fce-backup-"
_NOTICE = "UNFINISHED.txt"
_NOTICE_TEXT = """\
This FCE backup is still running, or was killed. It cannot be restored, and it may hold patients'
images. If it was killed, delete this folder, or the next backup beside it will.
"""

# The drafts of 0.1.0 are hidden and have no lock, so only time tells that one is abandoned.
_OLD_PREFIX = ".unfinished-backup-"
_OLD_IDLE_SECONDS = 3600


@contextmanager
def draft_in(parent: Path) -> Iterator[Path]:
    """An empty folder, which is removed afterwards unless the block has moved it."""
    _remove_abandoned(parent)
    holder = Path(mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with FileLock(holder / "lock"):
            # After the lock is taken, since other backups remove only what has the notice.
            (holder / _NOTICE).write_text(_NOTICE_TEXT)
            (draft := holder / "backup").mkdir(mode=0o700)
            yield draft
    finally:
        _remove(holder)


def is_draft(folder: Path) -> bool:
    return any((place / _NOTICE).is_file() for place in (folder, folder.resolve().parent))


def _remove_abandoned(parent: Path) -> None:
    for notice in list(parent.glob(f"{_PREFIX}*/{_NOTICE}")):
        # A running backup holds its lock. Another user's draft cannot be opened.
        with suppress(Timeout, OSError), FileLock(notice.with_name("lock"), blocking=False):
            _remove(notice.parent)
    for holder in list(parent.glob(f"{_OLD_PREFIX}*")):
        with suppress(OSError):
            changed = max(path.lstat().st_mtime for path in (holder, *holder.rglob("*")))
            if time.time() - changed > _OLD_IDLE_SECONDS:
                _remove(holder)


def _remove(holder: Path) -> None:
    """The images go before the notice, so that a removal that is killed is taken up again."""
    shutil.rmtree(holder / "backup", ignore_errors=True)
    shutil.rmtree(holder, ignore_errors=True)
