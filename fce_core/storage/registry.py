"""Named models, their versions, and the history of their aliases.

The history is the only record: an alias points wherever its promotions and rollbacks leave it.
"""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import delete, func, select

from fce_core.errors import FceError
from fce_core.phrases import suggest
from fce_core.storage.store import Store
from fce_core.storage.tables import ModelEventRow, ModelVersionRow

if TYPE_CHECKING:
    from fce_core.storage.listing import ListedRun

CHAMPION = "champion"


@dataclass(frozen=True)
class Version:
    version: int
    run: str | None  # None once the run is deleted
    aliases: list[str]
    created_at: datetime


@dataclass(frozen=True)
class Event:
    action: str  # registered, promoted, refused or rolled back
    version: int
    alias: str | None
    reason: str
    gate: dict[str, Any] | None  # the held-out scores, if the gate read any
    created_at: datetime


@dataclass(frozen=True)
class Model:
    name: str
    versions: list[Version]
    aliases: dict[str, int]
    history: list[Event]
    held_out_reads: int  # the more often the gate has looked, the more its winner is flattered

    def version(self, wanted: str) -> Version:
        """By alias or by number."""
        number = self.aliases.get(wanted) or wanted.removeprefix("v")
        for version in self.versions:
            if str(version.version) == str(number):
                return version
        known = [*self.aliases, *(str(version.version) for version in self.versions)]
        raise FceError(f"{self.name} has no version or alias '{wanted}'. {suggest(wanted, known)}")

    def previous(self, alias: str = CHAMPION) -> int | None:
        """The version that had the alias before, passing over any that are deleted."""
        living = {version.version for version in self.versions if version.run}
        holders = reversed(_holders(self.history).get(alias, []))
        return next((v for v in holders if v != self.aliases[alias] and v in living), None)

    def history_table(self) -> list[list[str]]:
        rows = [
            [f"{e.created_at:%Y-%m-%d %H:%M}", str(e.version), e.action, e.alias or "", e.reason]
            for e in reversed(self.history)
        ]
        return [["When (UTC)", "Version", "Event", "Alias", "Reason"], *rows]

    def run(self, wanted: str = CHAMPION) -> str:
        if (run := self.version(wanted).run) is None:
            raise FceError(f"The run of {self.name}@{wanted} has been deleted.")
        return run


def locked(store: Store) -> AbstractContextManager[None]:
    """Held from reading an alias to moving it, and while a run is deleted."""
    return store.lock("the registry")


def list_models(store: Store) -> list[Model]:
    """The most recently changed first."""
    with store.session() as session:
        versions = session.scalars(select(ModelVersionRow).order_by(ModelVersionRow.version)).all()
        events = session.scalars(select(ModelEventRow).order_by(ModelEventRow.id)).all()
    names = dict.fromkeys(event.name for event in reversed(events))
    return [
        _model(name, [v for v in versions if v.name == name], [e for e in events if e.name == name])
        for name in names
    ]


def find_model(store: Store, name: str) -> Model:
    models = {model.name: model for model in list_models(store)}
    if name not in models:
        raise FceError(f"There is no model named '{name}'. {suggest(name, models)}".strip())
    return models[name]


def version_of(store: Store, run: str) -> ModelVersionRow | None:
    with store.session() as session:
        return session.scalar(select(ModelVersionRow).filter_by(run_id=run))


def register(store: Store, name: str, run: str) -> ModelVersionRow:
    """Make the run the model's next version, unless it is a version already."""
    with locked(store):
        if known := version_of(store, run):
            return known
        with store.session() as session:
            last = session.scalar(select(func.max(ModelVersionRow.version)).filter_by(name=name))
            row = ModelVersionRow(name=name, version=(last or 0) + 1, run_id=run)
            event = ModelEventRow(
                name=name, version=row.version, action="registered", reason=f"run {run}"
            )
            session.add_all([row, event])
        return row


def record(
    store: Store,
    name: str,
    version: int,
    action: str,
    reason: str,
    alias: str = CHAMPION,
    gate: dict[str, Any] | None = None,
) -> None:
    with store.session() as session:
        session.add(
            ModelEventRow(
                name=name, version=version, action=action, alias=alias, reason=reason, gate=gate
            )
        )


def promote(store: Store, name: str, version: int, reason: str, alias: str = CHAMPION) -> None:
    if not re.fullmatch(r"(?!v\d+$)[^\W\d][\w-]*", alias):
        raise FceError(f"An alias is one word, such as '{CHAMPION}', and '{alias}' is not.")
    with locked(store):
        model = find_model(store, name)
        model.run(str(version))
        if model.aliases.get(alias) != version:
            record(store, name, version, "promoted", reason, alias)


def roll_back(store: Store, name: str, reason: str, alias: str = CHAMPION) -> int:
    """Give the alias back to the version that had it before."""
    with locked(store):
        model = find_model(store, name)
        model.version(alias)
        if (version := model.previous(alias)) is None:
            raise FceError(f"{name} has no earlier {alias} to go back to.")
        record(store, name, version, "rolled back", reason, alias)
        return version


def remove_model(store: Store, name: str) -> None:
    """Forget the model's versions, aliases and history. Its runs stay."""
    with locked(store), store.session() as session:
        for table in (ModelVersionRow, ModelEventRow):
            session.execute(delete(table).filter_by(name=name))


def version_table(models: Sequence[Model], runs: Sequence["ListedRun"]) -> list[list[str]]:
    by_id = {run.run: [run.run, run.recipe, run.score_text, run.protocol_note] for run in runs}
    rows = [["Version", "Alias", "Run", "Recipe", "Balanced accuracy", "Protocol"]]
    for model in models:
        for version in reversed(model.versions):
            about = by_id.get(version.run or "", ["deleted", "", "", ""])
            rows.append([f"{model.name}@{version.version}", ", ".join(version.aliases), *about])
    return rows


def _holders(history: Sequence[Event]) -> dict[str, list[int]]:
    """For each alias, the versions that it can go back through, with the present one last."""
    stacks: dict[str, list[int]] = {}
    for event in history:
        if event.alias and event.action == "promoted":
            stacks.setdefault(event.alias, []).append(event.version)
        elif event.alias and event.action == "rolled back":
            while stacks[event.alias][-1] != event.version:
                stacks[event.alias].pop()
    return stacks


def _model(name: str, versions: list[ModelVersionRow], events: list[ModelEventRow]) -> Model:
    history = [Event(e.action, e.version, e.alias, e.reason, e.gate, e.created_at) for e in events]
    aliases = {alias: stack[-1] for alias, stack in _holders(history).items()}
    return Model(
        name=name,
        versions=[
            Version(
                v.version, v.run_id, [a for a in aliases if aliases[a] == v.version], v.created_at
            )
            for v in versions
        ],
        aliases=aliases,
        history=history,
        held_out_reads=sum(event.gate is not None for event in history),
    )
