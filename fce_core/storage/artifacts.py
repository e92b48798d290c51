"""Files by key. A key is either absent or whole: nothing half-written can be read."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Artifacts:
    """Keys are made of ids and digests only, never of a name that a user chose."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, key: str) -> Path:
        """A local file to read."""
        return self._root / key

    def address(self, key: str) -> str:
        """Where to tell a user that it is."""
        return str(self._root / key)

    def exists(self, key: str) -> bool:
        return self.path(key).exists()

    def put(self, key: str, file: Path) -> None:
        """Move a finished file into the store."""
        with self.writing(key) as draft:
            shutil.move(file, draft)

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """A path to write to, which becomes `key` if the block ends well."""
        target = self.path(key)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def write(self, key: str, data: bytes) -> None:
        with self.writing(key) as draft:
            draft.write_bytes(data)

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)
