"""Files by key. A key is either absent or whole, and is checked against its SHA-256 when read."""

import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fce_core.runtime.digests import file_digest
from fce_core.runtime.errors import FceError


class Damaged(FceError):
    """An artifact is missing, or is not what was stored."""


class Artifacts(ABC):
    """Keys are made of ids and digests only, never of a name that a user chose."""

    def __init__(self) -> None:
        # The store sets this, to stop a writer that has lost its lock.
        self.before_change: Callable[[], None] = lambda: None

    @abstractmethod
    def path(self, key: str) -> Path:
        """A local file to read straight away."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def is_intact(self, key: str) -> bool:
        """Reads the stored bytes themselves, not a cached copy."""

    @abstractmethod
    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The bytes under each key in a folder."""

    @abstractmethod
    def address(self, key: str) -> str:
        """Where to tell a user that it is."""

    @abstractmethod
    def _draft_folder(self, key: str) -> Path: ...

    @abstractmethod
    def _commit(self, key: str, draft: Path, digest: str) -> None: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...

    def delete(self, key: str) -> None:
        self.before_change()
        self._delete(key)

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """A path to write to, which becomes `key` if the block ends well."""
        with self._draft(key) as draft:
            yield draft
            digest = digest_in(key) or file_digest(draft)
            self.before_change()
            self._commit(key, draft, digest)

    def write(self, key: str, data: bytes) -> None:
        with self.writing(key) as draft:
            draft.write_bytes(data)

    def put(self, key: str, file: Path) -> None:
        """Move a finished file into the store."""
        with self.writing(key) as draft:
            shutil.move(file, draft)

    @contextmanager
    def _draft(self, key: str) -> Iterator[Path]:
        (folder := self._draft_folder(key)).mkdir(parents=True, exist_ok=True)
        draft = folder / f".{uuid.uuid4().hex}{Path(key).suffix}"
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def _faulty(self, key: str, fault: str) -> Damaged:
        is_data = key.startswith(("images/", "datasets/"))
        again = "prepare its source again" if is_data else "make it again"
        return Damaged(f"{self.address(key)} is {fault}. Restore it from a backup, or {again}.")


class FolderArtifacts(Artifacts):
    """Unless a key is its own digest, that is in a hidden file beside it."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    def path(self, key: str) -> Path:
        path = self._root / key
        try:
            actual = file_digest(path)
            accepted = digest_in(key) or self._sidecar(key).read_text()
        except FileNotFoundError:
            raise self._faulty(key, "missing") from None
        if actual not in accepted:
            raise self._faulty(key, "damaged")
        return path

    def exists(self, key: str) -> bool:
        return (self._root / key).exists()

    def is_intact(self, key: str) -> bool:
        try:
            self.path(key)
        except Damaged:
            return False
        return True

    def _delete(self, key: str) -> None:
        path = self._root / key
        path.unlink(missing_ok=True)
        self._sidecar(key).unlink(missing_ok=True)
        if key.startswith(("runs/", "features/", "embeddings/")):
            with suppress(OSError):  # it stops at the first folder that is not empty
                os.removedirs(path.parent)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """Drafts that a killed process left behind are listed too, for `fce gc` to remove."""
        found = {}
        for folder, _, names in os.walk(self._root / prefix):
            keys = Path(folder).relative_to(self._root).as_posix() + "/"
            for name in (name for name in names if not name.endswith(".sha256")):
                with suppress(FileNotFoundError):
                    found[keys.removeprefix("./") + name] = Path(folder, name).stat().st_size
        return found

    def address(self, key: str) -> str:
        return str(self._root / key)

    def _draft_folder(self, key: str) -> Path:
        return (self._root / key).parent

    def _commit(self, key: str, draft: Path, digest: str) -> None:
        if not digest_in(key):
            # Appended first, so that a crash between these two steps leaves the old file valid.
            with self._sidecar(key).open("a") as sidecar:
                sidecar.write(f"{digest}\n")
        if not key.startswith("images/"):  # of which there are thousands at a time
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(self._root / key)

    def _sidecar(self, key: str) -> Path:
        return (self._root / key).with_name(f".{Path(key).name}.sha256")


def digest_in(key: str) -> str | None:
    """The SHA-256 that an image, weights, a shard or a bundle's file is named by."""
    match = re.search(r"(?:^|/)([0-9a-f]{64})(\.\w+)?$", key)
    return match[1] if match else None
