"""Finding and updating runs, and the keys of their artifacts."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from fce_core.data.names import check_name
from fce_core.runtime.errors import FceError
from fce_core.storage import registry
from fce_core.storage.store import Store
from fce_core.storage.tables import EpochRow, ModelVersionRow, RunRow
from fce_core.text.phrases import listing
from fce_core.training.history import Epoch

REPORT = "report.html"

_NO_MODEL = re.compile(r"latest|r[0-9a-f]{8}")
_NEWEST_FIRST = select(RunRow).order_by(RunRow.created_at.desc())


def find_run(store: Store, reference: str, at: datetime | None = None) -> RunRow:
    """By its id or the start of that, or 'latest', or `model@alias`, or `model@version`.

    A model's name alone means its champion. Names mean what they did `at` a time, or else now.
    """
    check_name(reference, "The run")
    if "@" in reference:
        name, _, wanted = reference.rpartition("@")
        reference = registry.find_model(store, name, at).run(wanted)
    elif not _NO_MODEL.fullmatch(reference) and registry.is_model(store, reference):
        reference = registry.find_model(store, reference, at).run()
    with store.session() as session:
        if reference == "latest":
            earlier = _NEWEST_FIRST.where(RunRow.created_at <= at) if at else _NEWEST_FIRST
            found = session.scalars(earlier.limit(1)).all()
        else:
            starts = RunRow.id.startswith(reference, autoescape=True)
            found = session.scalars(_NEWEST_FIRST.where(starts)).all()
    if len(found) > 1:
        raise FceError(f"'{reference}' could be any of {listing(run.id for run in found)}.")
    if not found:
        raise FceError(f"There is no run '{reference}'. See `fce runs`.")
    return found[0]


def default_run(store: Store, at: datetime | None = None) -> RunRow:
    """The champion of the default model."""
    return find_run(store, registry.default_model(store, at).run())


def latest_like(store: Store, fingerprint: str, model: str | None = None) -> RunRow | None:
    """The run of this recipe and split that got furthest: a finished one if there is one.

    With `model`, only its versions count, and the runs that are yet to become one.
    """
    query = select(RunRow).filter_by(fingerprint=fingerprint)
    if model:
        versions = select(ModelVersionRow.run_id).filter_by(name=model)
        is_due = (RunRow.model == model) & (RunRow.status != "finished")
        query = query.where(RunRow.id.in_(versions) | is_due)
    order = RunRow.status != "finished", RunRow.created_at.desc()
    with store.session() as session:
        return session.scalar(query.order_by(*order).limit(1))


def has_trained_on(store: Store, model: str, dataset: str) -> bool:
    with store.session() as session:
        query = select(RunRow.id).filter_by(model=model, dataset_id=dataset)
        return session.scalar(query.limit(1)) is not None


def update_run(store: Store, run: str, **values: Any) -> None:
    with store.session() as session:
        session.execute(update(RunRow).filter_by(id=run).values(**values))


def save_epochs(store: Store, run: str, epochs: Iterable[Epoch]) -> None:
    """They also show that the run is alive, if it was given up while it was cut off."""
    given_up = (RunRow.id == run) & (RunRow.status == "interrupted")
    with store.session() as session:
        for epoch in epochs:
            session.merge(EpochRow(run_id=run, **asdict(epoch)))
        session.execute(update(RunRow).where(given_up).values(status="running", error=None))


def load_epochs(store: Store, run: str) -> list[Epoch]:
    columns = (getattr(EpochRow, field.name) for field in fields(Epoch))
    query = select(*columns).filter_by(run_id=run).order_by(EpochRow.fold, EpochRow.epoch)
    with store.session() as session:
        return [Epoch(*row) for row in session.execute(query)]


def run_key(run: str, name: str) -> str:
    return f"runs/{run}/{name}"


def bundle_key(run: str, name: str) -> str:
    return run_key(run, f"bundle/{name}")


def manifest_key(run: str) -> str:
    return bundle_key(run, "bundle.json")


def has_model(store: Store, run: str) -> bool:
    return store.artifacts.exists(manifest_key(run))


def require_model(store: Store, run: str) -> None:
    if not has_model(store, run):
        raise FceError(f"Run {run} has no model: its status is '{find_run(store, run).status}'.")


def has_heads(store: Store, run: str) -> bool:
    if not has_model(store, run):
        return False
    manifest = json.loads(store.artifacts.path(manifest_key(run)).read_bytes())
    return all(member["heads"] for member in manifest["members"])


def bundle_file(store: Store, run: str, name: str) -> Path:
    return store.artifacts.path(bundle_key(run, name))
