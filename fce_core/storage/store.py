"""The database and the artifacts, opened together."""

import uuid
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from sqlalchemy.orm import Session, sessionmaker

from fce_core.settings import Settings, read_settings
from fce_core.storage import database, locks
from fce_core.storage.artifacts import Artifacts, FolderArtifacts
from fce_core.storage.tables import Base, IdentityRow


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.writable_home()
        self.scratch = settings.home / "scratch"
        self.engine = database.connect(settings)
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        with self.lock("the tables"):
            if not database.is_current(self.engine):
                database.migrate(self.engine)

    @cached_property
    def artifacts(self) -> Artifacts:
        artifacts = open_artifacts(self.settings)
        if not artifacts.exists(self.owner_key):
            artifacts.write(self.owner_key, database.address(self.engine).encode())
        return artifacts

    @cached_property
    def owner_key(self) -> str:
        """The artifact by which this database marks a folder or a bucket as one that it uses."""
        with self.session() as session:
            if row := session.get(IdentityRow, 1):
                return f"owners/{row.id}"
        self.add_if_new(IdentityRow, [{"row": 1, "id": uuid.uuid4().hex}])
        return self.owner_key

    def session(self) -> AbstractContextManager[Session]:
        """One transaction. Its rows stay readable after it ends."""
        return self._sessions.begin()

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[None]:
        """Without `wait`, raises `Busy` if another process holds it."""
        return locks.lock(self.engine, self.home / "locks", name, wait)

    def add_if_new(self, table: type[Base], rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert rows that another process may be inserting too."""
        insert = import_module(f"sqlalchemy.dialects.{self.engine.name}").insert
        if values := list(rows):
            with self.session() as session:
                session.execute(insert(table).on_conflict_do_nothing(), values)


def open_store() -> Store:
    """The store that the environment names."""
    return _store_for(read_settings())


def open_artifacts(settings: Settings) -> Artifacts:
    home = settings.writable_home()
    if settings.s3_endpoint is None:
        return FolderArtifacts(home / "artifacts")
    from fce_core.storage.s3 import S3Artifacts

    return S3Artifacts(settings)


_store_for = cache(Store)
