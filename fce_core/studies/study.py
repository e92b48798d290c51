"""A study's file, and the runs that it asks for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from fce_core.data.names import check_name
from fce_core.evaluation.metrics import METRICS
from fce_core.recipes import Recipe, load_recipe
from fce_core.recipes.files import as_recipe, find_yaml, read_yaml, validated
from fce_core.recipes.recipe import flatten
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import suggest

SHIPPED = Path(__file__).parent
MAX_RUNS = 10_000

# For each of an axis's labels, the recipe fields that it sets.
Axis = dict[str, dict[str, Any]]


class Paper(BaseModel):
    """Published figures, as the paper prints them, by the row's labels joined with ' / '."""

    model_config = ConfigDict(extra="forbid")

    source: str
    columns: list[str] = []
    figures: dict[str, list[str]] = {}
    class_columns: list[str] = []
    class_figures: dict[str, list[str]] = {}


class Study(BaseModel):
    # Prefect passes a study on by its fields' names, and a file says 'set'.
    model_config = ConfigDict(extra="forbid", validate_by_name=True)

    name: str
    description: str = ""
    recipe: str | Recipe = Field(default="default", description="The base recipe.")
    settings: dict[str, Any] = Field(default={}, alias="set")
    axes: dict[str, Axis] = {}
    seeds: list[int] = Field(default=[0, 1, 2], min_length=1)
    metrics: list[str] = Field(default=["balanced_accuracy", "accuracy"], min_length=1)
    each_head: bool = False
    each_class: bool = False
    sizes: bool = False
    intervals: bool = False
    gap_to: str | None = None  # a label of the last axis, from which the others' gap is shown
    paper: Paper | None = None

    @field_validator("settings")
    @classmethod
    def _by_flat_names(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return flatten(settings)

    @field_validator("axes")
    @classmethod
    def _each_by_flat_names(cls, axes: dict[str, Axis]) -> dict[str, Axis]:
        return {
            name: {label: flatten(fields) for label, fields in axis.items()}
            for name, axis in axes.items()
        }

    @field_validator("axes", mode="before")
    @classmethod
    def _lists_set_their_own_field(cls, axes: Any) -> Any:
        if not isinstance(axes, dict):
            return axes
        return {
            name: {str(v): {name: v} for v in values} if isinstance(values, list) else values
            for name, values in axes.items()
        }

    @field_validator("metrics")
    @classmethod
    def _known(cls, metrics: list[str]) -> list[str]:
        for metric in set(metrics) - set(METRICS):
            raise ValueError(
                f"there is no metric '{metric}'. {suggest(metric, METRICS)}".rstrip(".?")
            )
        return metrics

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is given twice, which would understate the standard deviation")
        if not all(self.axes.values()):
            raise ValueError("an axis has no values")
        if "" in self.axes:
            raise ValueError("an axis has no name")
        if "seed" in {*self.settings, *self.varied}:
            raise ValueError("give seeds under 'seeds' or with --seeds")
        if self.gap_to and self.gap_to not in [[], *self.axes.values()][-1]:
            raise ValueError(f"gap_to is '{self.gap_to}', which is no value of the last axis")
        return self

    @property
    def varied(self) -> set[str]:
        return {
            field for axis in self.axes.values() for fields in axis.values() for field in fields
        }

    def cells(self) -> list["Cell"]:
        """Every run, a whole seed at a time, so that a study stopped early has a full table."""
        self._check_names()
        if len(self.seeds) * prod(map(len, self.axes.values())) > MAX_RUNS:
            raise FceError(
                f"The study {self.name} is over the limit of {MAX_RUNS:,} runs, which is its seeds "
                "times the values of each axis. Narrow it with --only or --seeds."
            )
        load = cache(load_recipe)
        base = load(self.recipe) if isinstance(self.recipe, str) else self.recipe
        cells = []
        grid = product(*(axis.items() for axis in self.axes.values()))
        for seed, chosen in product(self.seeds, grid):
            settings = self.settings | {k: v for _, fields in chosen for k, v in fields.items()}
            labels = {axis: label for axis, (label, _) in zip(self.axes, chosen, strict=True)}
            self._check_labels_hold(labels, settings)
            name = " / ".join([self.name, *labels.values()])
            cell_base = load(str(settings.pop("base"))) if "base" in settings else base
            recipe = as_recipe(cell_base.flat(), settings, {"name": name, "seed": seed})
            cells.append(Cell(labels, recipe))
        return cells

    def _check_names(self) -> None:
        check_name(self.name, "The study's name")
        check_name(" ".join(self.description.split()), "The study's description")
        for axis, labels in self.axes.items():
            check_name(axis, "The study's axis")
            for label in labels:
                check_name(label, f"On the study's axis '{axis}', the value")

    def _check_labels_hold(self, labels: dict[str, str], settings: dict[str, Any]) -> None:
        """A row that says lr=0.1 must not have run with the lr of a later axis."""
        for axis, label in labels.items():
            fields = self.axes[axis][label]
            if axis in fields and fields[axis] != settings[axis]:
                raise FceError(
                    f"The study's row '{' / '.join(labels.values())}' would run with "
                    f"{axis}={settings[axis]}, which a later axis sets. Set '{axis}' on one axis."
                )


@dataclass(frozen=True)
class Cell:
    labels: dict[str, str]
    recipe: Recipe


def load_study(
    name: str | Path,
    settings: Mapping[str, Any] | None = None,
    seeds: Iterable[Any] | None = None,
    only: Mapping[str, list[str]] | None = None,
) -> Study:
    """A shipped study or a file. `only` keeps some of an axis's labels."""
    path = find_yaml(name, SHIPPED, "study")
    fields = {"name": path.stem} | read_yaml(path) | ({"seeds": list(seeds)} if seeds else {})
    study = validated(Study, fields, f"The study {path.stem}")
    if isinstance(study.recipe, str) and (beside := path.parent / study.recipe).is_file():
        study.recipe = load_recipe(beside)
    elif isinstance(study.recipe, str):
        study.recipe = load_recipe(study.recipe)

    for key in set(settings or ()) & (study.varied | {"seed"}):
        option = "--seeds" if key == "seed" else "--only AXIS=VALUE"
        raise FceError(f"The study varies '{key}' itself. Narrow it with {option}.")
    study.settings |= settings or {}
    for axis, labels in (only or {}).items():
        if axis not in study.axes:
            raise FceError(f"The study has no axis '{axis}'. {suggest(axis, study.axes)}")
        for label in set(labels) - set(study.axes[axis]):
            raise FceError(f"'{axis}' has no value '{label}'. {suggest(label, study.axes[axis])}")
        study.axes[axis] = {
            label: fields for label, fields in study.axes[axis].items() if label in labels
        }
    if study.gap_to and study.gap_to not in list(study.axes.values())[-1]:
        study.gap_to = None
    study.cells()  # so that a mistake in any cell is refused before the first one starts
    return study
