"""The database and the artifacts, opened together."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any

from sqlalchemy.orm import Session, sessionmaker

from fce_core.runtime.retries import repeated_if_cut_off
from fce_core.runtime.settings import Settings, read_settings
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
        with self.lock("the tables", fenced=False):
            if not database.is_current(self.engine):
                database.migrate(self.engine)

    @cached_property
    def artifacts(self) -> Artifacts:
        artifacts = open_artifacts(self.settings)
        if not artifacts.exists(self.owner_key):
            artifacts.write(self.owner_key, database.address(self.engine).encode())
        artifacts.before_change = partial(repeated_if_cut_off, self._require_locks)
        return artifacts

    @cached_property
    def owner_key(self) -> str:
        """The artifact by which this database marks a folder or a bucket as one that it uses."""
        with self.session() as session:
            if row := session.get(IdentityRow, 1):
                return f"owners/{row.id}"
        self.add_if_new(IdentityRow, [{"row": 1, "id": uuid.uuid4().hex}])
        return self.owner_key

    @contextmanager
    def session(self) -> Iterator[Session]:
        """One transaction, which fails if a lock was lost. Its rows stay readable after it ends."""
        with self._sessions.begin() as session:
            locks.require_held(self.engine, session)
            yield session

    def require_artifacts(self) -> None:
        """Raises now if the object store is away, and not once work has begun."""
        self.artifacts.exists(self.owner_key)

    def lock(
        self, name: str, wait: bool = True, fenced: bool = True
    ) -> AbstractContextManager[None]:
        """Without `wait`, raises `Busy` if another process holds it."""
        return locks.lock(self.engine, self.home / "locks", name, wait, fenced)

    def is_locked(self, name: str) -> bool:
        """By any process, this one included."""

        def try_it() -> bool:
            try:
                with self.lock(name, wait=False, fenced=False):
                    return False
            except locks.Busy:
                return True

        return Context().run(try_it)

    def add_if_new(self, table: type[Base], rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert rows that another process may be inserting too."""
        insert = import_module(f"sqlalchemy.dialects.{self.engine.name}").insert
        if values := list(rows):
            with self.session() as session:
                session.execute(insert(table).on_conflict_do_nothing(), values)

    def _require_locks(self) -> None:
        with self._sessions.begin() as session:
            locks.require_held(self.engine, session)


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
