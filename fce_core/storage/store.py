"""The database and the artifacts, opened together."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy.dialects import sqlite
from sqlalchemy.orm import Session, sessionmaker

from fce_core.errors import FceError
from fce_core.settings import Settings
from fce_core.storage.artifacts import Artifacts
from fce_core.storage.database import connect
from fce_core.storage.tables import Base


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.scratch = home / "scratch"
        try:
            # The store holds copies of patients' images.
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.scratch.mkdir(exist_ok=True)
            self.engine = connect(home)
        except OSError as error:
            raise FceError(
                f"Cannot keep FCE's files in {home}: {error.strerror}. "
                "Set FCE_HOME to a folder that you can write to."
            ) from error
        self.artifacts = Artifacts(home / "artifacts")
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def session(self) -> AbstractContextManager[Session]:
        """One transaction. Its rows stay readable after it ends."""
        return self._sessions.begin()

    def add_if_new(self, table: type[Base], rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert rows that another process may be inserting too."""
        if values := list(rows):
            with self.session() as session:
                session.execute(sqlite.insert(table).on_conflict_do_nothing(), values)


def open_store() -> Store:
    """The store that the environment names."""
    return _store_at(Settings().home)


_store_at = cache(Store)
