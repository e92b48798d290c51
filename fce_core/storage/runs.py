"""Finding and updating runs, and the keys of their artifacts."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from fce_core.errors import FceError, describe_error
from fce_core.phrases import listing
from fce_core.storage.store import Store
from fce_core.storage.tables import EpochRow, RunRow
from fce_core.training.history import Epoch

REPORT = "report.html"

_NEWEST_FIRST = select(RunRow).order_by(RunRow.created_at.desc())


def find_run(store: Store, reference: str) -> RunRow:
    """The run with this id, or the start of one, or 'latest'."""
    with store.session() as session:
        if reference == "latest":
            found = session.scalars(_NEWEST_FIRST.limit(1)).all()
        else:
            starts = RunRow.id.startswith(reference, autoescape=True)
            found = session.scalars(_NEWEST_FIRST.where(starts)).all()
    if len(found) > 1:
        raise FceError(f"'{reference}' could be any of {listing(run.id for run in found)}.")
    if not found:
        raise FceError(f"There is no run '{reference}'. See `fce runs`.")
    return found[0]


def default_run(store: Store) -> RunRow:
    """The newest finished run. Demo runs and the cells of studies come last."""
    order = RunRow.synthetic, RunRow.study.is_not(None), RunRow.created_at.desc()
    with store.session() as session:
        run = session.scalar(select(RunRow).filter_by(status="finished").order_by(*order).limit(1))
    if run is None:
        raise FceError("There is no trained model yet. Run `fce run DATA`, or try `fce demo`.")
    return run


def latest_like(store: Store, fingerprint: str) -> RunRow | None:
    """The run of this recipe and split that got furthest: a finished one if there is one."""
    order = RunRow.status != "finished", RunRow.created_at.desc()
    with store.session() as session:
        query = select(RunRow).filter_by(fingerprint=fingerprint).order_by(*order)
        return session.scalar(query.limit(1))


def update_run(store: Store, run: str, **values: Any) -> None:
    with store.session() as session:
        session.execute(update(RunRow).filter_by(id=run).values(**values))


@contextmanager
def working_on(store: Store, run: str, then: str) -> Iterator[None]:
    """Mark the run as running and, after the block, as `then`, failed or interrupted."""
    update_run(store, run, status="running", error=None)
    outcome: dict[str, Any] = {"status": "interrupted"}
    start = time.monotonic()
    try:
        yield
        outcome = {"status": then}
    except Exception as error:
        outcome = {"status": "failed", "error": describe_error(error)}
        raise
    finally:
        if outcome["status"] == "interrupted":
            print(f"\nInterrupted. Continue with: fce resume {run}", file=sys.stderr)
        update_run(store, run, seconds=RunRow.seconds + (time.monotonic() - start), **outcome)


def save_epochs(store: Store, run: str, epochs: Iterable[Epoch]) -> None:
    with store.session() as session:
        for epoch in epochs:
            session.merge(EpochRow(run_id=run, **asdict(epoch)))


def load_epochs(store: Store, run: str) -> list[Epoch]:
    columns = (getattr(EpochRow, field.name) for field in fields(Epoch))
    query = select(*columns).filter_by(run_id=run).order_by(EpochRow.fold, EpochRow.epoch)
    with store.session() as session:
        return [Epoch(*row) for row in session.execute(query)]


def run_key(run: str, name: str) -> str:
    return f"runs/{run}/{name}"


def bundle_key(run: str, name: str) -> str:
    return run_key(run, f"bundle/{name}")


def bundle_file(store: Store, run: str, name: str) -> Path:
    return store.artifacts.path(bundle_key(run, name))
