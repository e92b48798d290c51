"""A model as its history leaves it.

The history is the only record: an alias points wherever its promotions and rollbacks leave it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fce_core.runtime.errors import FceError
from fce_core.storage.tables import ModelEventRow, ModelVersionRow
from fce_core.text.phrases import suggest

CHAMPION = "champion"


@dataclass(frozen=True)
class Version:
    version: int
    run: str | None  # None once the run is deleted
    aliases: list[str]
    waiting: bool  # for a person to decide, as the gate could not
    created_at: datetime


@dataclass(frozen=True)
class Event:
    action: str  # registered, promoted, waiting, refused or rolled back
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
    is_chosen_default: bool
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

    def decision(self, version: int) -> Event | None:
        """The last word on whether the version should be champion."""
        return _decisions(self.history).get(version)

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


def model_from(
    name: str, rows: list[ModelVersionRow], events: list[ModelEventRow], is_chosen_default: bool
) -> Model:
    history = [Event(e.action, e.version, e.alias, e.reason, e.gate, e.created_at) for e in events]
    aliases = {alias: stack[-1] for alias, stack in _holders(history).items()}
    decisions = _decisions(history)
    versions = []
    for row in rows:
        decision = decisions.get(row.version)
        versions.append(
            Version(
                version=row.version,
                run=row.run_id,
                aliases=[alias for alias, holder in aliases.items() if holder == row.version],
                waiting=bool(row.run_id and decision and decision.action == "waiting"),
                created_at=row.created_at,
            )
        )
    return Model(
        name=name,
        versions=versions,
        aliases=aliases,
        history=history,
        is_chosen_default=is_chosen_default,
        held_out_reads=sum(event.gate is not None for event in history),
    )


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


def _decisions(history: Sequence[Event]) -> dict[int, Event]:
    """By version, the last event that concerns the champion's alias."""
    return {event.version: event for event in history if event.alias == CHAMPION}
