"""Finding and updating runs, and the keys of their artifacts."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from fce_core.errors import FceError
from fce_core.phrases import listing
from fce_core.storage import registry
from fce_core.storage.store import Store
from fce_core.storage.tables import EpochRow, RunRow
from fce_core.training.history import Epoch

REPORT = "report.html"

_NEWEST_FIRST = select(RunRow).order_by(RunRow.created_at.desc())


def find_run(store: Store, reference: str) -> RunRow:
    """By its id or the start of that, or 'latest', or `model@alias`, or `model@version`."""
    if "@" in reference:
        name, _, wanted = reference.rpartition("@")
        reference = registry.find_model(store, name).run(wanted)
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
    """The champion of the model that changed last. One trained on synthetic images comes last."""
    models = (model for model in registry.list_models(store) if registry.CHAMPION in model.aliases)
    if not (champions := [find_run(store, model.run()) for model in models]):
        raise FceError("There is no trained model yet. Run `fce run DATA`, or try `fce demo`.")
    return min(champions, key=lambda run: run.synthetic)


def latest_like(store: Store, fingerprint: str) -> RunRow | None:
    """The run of this recipe and split that got furthest: a finished one if there is one."""
    order = RunRow.status != "finished", RunRow.created_at.desc()
    with store.session() as session:
        query = select(RunRow).filter_by(fingerprint=fingerprint).order_by(*order)
        return session.scalar(query.limit(1))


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


def bundle_file(store: Store, run: str, name: str) -> Path:
    return store.artifacts.path(bundle_key(run, name))
