"""Recording, finding and updating runs."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any

from sqlalchemy import func, select, update

from fce_core.data.names import check_name
from fce_core.evaluation.gate import Gate
from fce_core.recipes import Recipe
from fce_core.runtime.errors import FceError
from fce_core.storage import registry
from fce_core.storage.keys import bundle_manifest_key
from fce_core.storage.store import Store
from fce_core.storage.tables import EpochRow, ModelVersionRow, RunEncoderRow, RunRow, now
from fce_core.text.phrases import listing
from fce_core.training.history import Epoch

_NO_MODEL = re.compile(r"latest|r[0-9a-f]{8}")
_NEWEST_FIRST = select(RunRow).order_by(RunRow.created_at.desc())


@dataclass(frozen=True)
class Run:
    """`RunRow` says what each field is."""

    id: str
    status: str
    recipe: Recipe
    gate: Gate
    owner: str | None
    study: str | None
    model: str | None
    networks_from: str | None
    preparation_id: int
    dataset_id: str
    dataset_name: str
    synthetic: bool
    split_id: str
    protocol_note: str
    error: str | None = None
    cut_short: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    parameters: int | None = None
    multiply_adds: int | None = None
    embedded: int | None = None
    head: str | None = None
    head_reason: str | None = None
    threshold: float | None = None
    threshold_reason: str | None = None
    seconds: float = 0
    created_at: datetime = field(default_factory=now)

    @property
    def folds(self) -> range:
        return range(1, self.recipe.split.folds + 1)

    @property
    def has_bundle(self) -> bool:
        return self.head is not None


def as_run(row: RunRow) -> Run:
    values = {column.name: getattr(row, column.name) for column in fields(Run)}
    values.update(recipe=Recipe(**row.recipe), gate=Gate(**row.gate))
    return Run(**values)


def add_run(store: Store, run: Run) -> None:
    with store.session() as session:
        session.add(RunRow(**_as_columns(vars(run))))


def update_run(store: Store, run: str, **values: Any) -> None:
    with store.session() as session:
        session.execute(update(RunRow).filter_by(id=run).values(**_as_columns(values)))


def count_embedded(store: Store, run: str, images: int) -> None:
    """Adds to the count, as several workers may be embedding for one run."""
    update_run(store, run, embedded=func.coalesce(RunRow.embedded, 0) + images)


def get_run(store: Store, run: str) -> Run | None:
    with store.session() as session:
        row = session.get(RunRow, run)
    return as_run(row) if row else None


def find_run(store: Store, reference: str, at: datetime | None = None) -> Run:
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
    return as_run(found[0])


def default_run(store: Store, at: datetime | None = None) -> Run:
    """The champion of the default model."""
    return find_run(store, registry.default_model(store, at).run())


def latest_like(
    store: Store, split_id: str, recipe: Recipe, model: str | None = None
) -> Run | None:
    """The run of this split and recipe that got furthest: a finished one if there is one.

    With `model`, only its versions count, and the runs that are yet to become one. Recipes are
    compared as they are read today, so a field that was added since does not tell them apart.
    """
    query = select(RunRow).filter_by(split_id=split_id)
    if model:
        versions = select(ModelVersionRow.run_id).filter_by(name=model)
        is_due = (RunRow.model == model) & (RunRow.status != "finished")
        query = query.where(RunRow.id.in_(versions) | is_due)
    order = RunRow.status != "finished", RunRow.created_at.desc()
    with store.session() as session:
        rows = session.scalars(query.order_by(*order)).all()
    wanted = recipe.identity()
    return next((run for run in map(as_run, rows) if run.recipe.identity() == wanted), None)


def first_due_for(store: Store, model: str) -> Run | None:
    """The oldest run that is on its way to becoming a version of this model."""
    due = select(RunRow).filter_by(model=model).where(RunRow.status.not_in(["finished", "failed"]))
    with store.session() as session:
        row = session.scalar(due.order_by(RunRow.created_at).limit(1))
    return as_run(row) if row else None


def has_trained_on(store: Store, model: str, dataset: str) -> bool:
    with store.session() as session:
        query = select(RunRow.id).filter_by(model=model, dataset_id=dataset)
        return session.scalar(query.limit(1)) is not None


def has_encoders(store: Store, run: Run) -> bool:
    with store.session() as session:
        count = session.scalar(select(func.count()).where(RunEncoderRow.run_id == run.id))
    return count == len(run.folds)


def require_trained(store: Store, run: Run) -> None:
    # A run of format 1 has no rows for its encoders, and got a manifest as soon as it was trained.
    if not (has_encoders(store, run) or store.artifacts.exists(bundle_manifest_key(run.id))):
        raise FceError(f"Run {run.id} has no model: its status is '{run.status}'.")


def save_epochs(store: Store, run: str, epochs: Iterable[Epoch]) -> None:
    """They also show that the run is alive, if it was given up while it was cut off."""
    given_up = (RunRow.id == run) & (RunRow.status == "interrupted")
    with store.session() as session:
        for epoch in epochs:
            session.merge(EpochRow(run_id=run, **asdict(epoch)))
        session.execute(update(RunRow).where(given_up).values(status="running", error=None))


def load_epochs(store: Store, run: str) -> list[Epoch]:
    columns = (getattr(EpochRow, column.name) for column in fields(Epoch))
    query = select(*columns).filter_by(run_id=run).order_by(EpochRow.fold, EpochRow.epoch)
    with store.session() as session:
        return [Epoch(*row) for row in session.execute(query)]


def _as_columns(values: dict[str, Any]) -> dict[str, Any]:
    columns = dict(values)
    if "recipe" in values:
        columns["recipe"] = values["recipe"].flat()
    if "gate" in values:
        columns["gate"] = values["gate"].model_dump()
    return columns
