"""Finding named models, registering their versions, and moving their aliases."""

import re
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, select, update

from fce_core.data.names import printable
from fce_core.runtime.errors import FceError
from fce_core.storage.model_history import CHAMPION, Model, model_from
from fce_core.storage.store import Store
from fce_core.storage.tables import DefaultModelRow, ModelEventRow, ModelVersionRow, RunRow
from fce_core.text.phrases import listing, suggest


@dataclass(frozen=True)
class Verdict:
    """An event that is yet to be recorded."""

    action: str
    reason: str
    gate: dict[str, Any] | None = None


@dataclass(frozen=True)
class VersionName:
    name: str
    version: int


def locked(store: Store) -> AbstractContextManager[None]:
    """Held from reading an alias to moving it, and while a run is deleted."""
    return store.lock("the registry")


def list_models(store: Store, at: datetime | None = None) -> list[Model]:
    """The most recently changed first, with their aliases as they were `at` a time, or else now."""
    history = select(ModelEventRow).order_by(ModelEventRow.id)
    if at:
        history = history.where(ModelEventRow.created_at <= at)
    with store.session() as session:
        events = session.scalars(history).all()
        versions = session.scalars(select(ModelVersionRow).order_by(ModelVersionRow.version)).all()
        default = session.scalar(select(DefaultModelRow.name))
    return [
        model_from(
            name,
            [version for version in versions if version.name == name],
            [event for event in events if event.name == name],
            is_chosen_default=name == default,
        )
        for name in dict.fromkeys(event.name for event in reversed(events))
    ]


def find_model(store: Store, name: str, at: datetime | None = None) -> Model:
    models = {model.name: model for model in list_models(store, at)}
    if name not in models:
        raise FceError(f"There is no model named '{name}'. {suggest(name, models)}".strip())
    return models[name]


def is_model(store: Store, name: str) -> bool:
    with store.session() as session:
        return session.scalar(select(ModelEventRow.id).filter_by(name=name).limit(1)) is not None


def champion_of(store: Store, name: str) -> str | None:
    """Its run, or None if there is no such model or it has no champion."""
    if is_model(store, name) and CHAMPION in (model := find_model(store, name)).aliases:
        return model.run()
    return None


def default_model(store: Store, at: datetime | None = None) -> Model:
    """The one that was chosen, else the only one trained on real images, else the latest demo."""
    models = [model for model in list_models(store, at) if CHAMPION in model.aliases]
    if not models:
        raise FceError("There is no trained model yet. Run `fce run DATA`, or try `fce demo`.")
    for model in models:
        if model.is_chosen_default:
            return model
    champions = RunRow.id.in_([model.run() for model in models])
    with store.session() as session:
        real_runs = set(session.scalars(select(RunRow.id).where(champions, ~RunRow.synthetic)))
    real = [model for model in models if model.run() in real_runs]
    if len(real) > 1:
        raise FceError(
            f"There are several models: {listing(sorted(model.name for model in real))}. "
            "Name one, or choose the default with `fce default NAME`."
        )
    return (real or models)[0]


def choose_default(store: Store, name: str) -> None:
    with locked(store):
        find_model(store, name).run()
        with store.session() as session:
            session.merge(DefaultModelRow(row=1, name=name))


def version_of(store: Store, run: str) -> VersionName | None:
    with store.session() as session:
        row = session.scalar(select(ModelVersionRow).filter_by(run_id=run))
    return VersionName(row.name, row.version) if row else None


def register(store: Store, name: str, run: str, verdict: Verdict | None = None) -> VersionName:
    """Make the run the model's next version, unless it is a version already.

    In one transaction, so that no version lacks its verdict or belongs to an unfinished run.
    """
    with locked(store):
        if known := version_of(store, run):
            return known
        with store.session() as session:
            last = session.scalar(select(func.max(ModelVersionRow.version)).filter_by(name=name))
            session.add(row := ModelVersionRow(name=name, version=(last or 0) + 1, run_id=run))
            session.add(_event(name, row.version, Verdict("registered", f"run {run}"), None))
            if verdict:
                session.add(_event(name, row.version, verdict, CHAMPION))
            session.execute(update(RunRow).filter_by(id=run).values(status="finished", error=None))
        return VersionName(name, row.version)


def record(store: Store, name: str, version: int, verdict: Verdict, alias: str = CHAMPION) -> None:
    with store.session() as session:
        session.add(_event(name, version, verdict, alias))


def promote(store: Store, name: str, version: int, reason: str, alias: str = CHAMPION) -> None:
    if not re.fullmatch(r"(?!v\d+$)[^\W\d][\w-]*", alias):
        raise FceError(f"An alias is one word, such as '{CHAMPION}', and '{alias}' is not.")
    with locked(store):
        model = find_model(store, name)
        model.run(str(version))
        if model.aliases.get(alias) != version:
            record(store, name, version, Verdict("promoted", reason), alias)


def refuse(store: Store, name: str, version: int, reason: str) -> None:
    """Decide against a version that is waiting."""
    with locked(store):
        if not find_model(store, name).version(str(version)).waiting:
            raise FceError(f"{name}@{version} is not waiting for a decision.")
        record(store, name, version, Verdict("refused", reason))


def roll_back(store: Store, name: str, reason: str, alias: str = CHAMPION) -> int:
    """Give the alias back to the version that had it before."""
    with locked(store):
        model = find_model(store, name)
        model.version(alias)
        if (version := model.previous(alias)) is None:
            raise FceError(f"{name} has no earlier {alias} to go back to.")
        record(store, name, version, Verdict("rolled back", reason), alias)
        return version


def remove_model(store: Store, name: str) -> None:
    """Forget the model's versions, aliases and history. Its runs stay."""
    with locked(store), store.session() as session:
        for table in (ModelVersionRow, ModelEventRow, DefaultModelRow):
            session.execute(delete(table).filter_by(name=name))


def _event(name: str, version: int, verdict: Verdict, alias: str | None) -> ModelEventRow:
    verdict = replace(verdict, reason=printable(verdict.reason))
    return ModelEventRow(name=name, version=version, alias=alias, **asdict(verdict))
