"""Recipes from names, YAML files and `key=value` settings."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from fce_core.data.names import printable
from fce_core.encoders.presets import PRESETS, find_preset
from fce_core.recipes.limits import check_recipe
from fce_core.recipes.recipe import FIELDS, SECTIONS, Recipe, flatten, with_preset_defaults
from fce_core.recipes.yaml_files import read_yaml
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import suggest

Model = TypeVar("Model", bound=BaseModel)

_SHIPPED = Path(__file__).parent
MAX_BASES = 100

# A value in a message, cut short if an alias has made it long.
_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxstring = 2, 200


def load_recipe(name: str | Path = "default", /, **settings: Any) -> Recipe:
    """A shipped recipe, an encoder preset or a recipe file, with `settings` over it."""
    return as_recipe(*_layers(name), settings)


def as_recipe(*layers: Mapping[str, Any]) -> Recipe:
    """A recipe from values as a user types them. Each layer goes over those before it."""
    fields: dict[str, Any] = {}
    for layer in layers:
        try:
            fields |= with_preset_defaults(flatten(layer))
        except ValueError as error:
            raise FceError(f"The recipe cannot be used: {error}.") from error
    typed = {key: _unset_if_null(key, value) for key, value in fields.items()}
    recipe = validated(Recipe, typed, "The recipe")
    check_recipe(recipe)
    return recipe


def parse_settings(settings: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise FceError(f"--set takes key=value, as in --set epochs=5, not '{setting}'.")
        pairs |= flatten({key.strip().replace("-", "_"): value.strip()})
    return pairs


def find_yaml(name: str | Path, shipped: Path, kind: str, others: Iterable[str] = ()) -> Path:
    """`others` are further names that a mistyped one may have meant."""
    files = {path.stem: path for path in sorted(shipped.glob("*.yaml"))}
    path = files.get(str(name).lower(), Path(name).expanduser())
    if not path.is_file():
        shown = printable(str(name))
        hint = suggest(shown, [*files, *others])
        raise FceError(f"There is no {kind} or file named '{shown}'. {hint}")
    return path


def validated(model: type[Model], fields: Mapping[str, Any], subject: str) -> Model:
    """`fields` as a `model`, or one message that names every fault."""
    known = FIELDS if model is Recipe else model.model_fields
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = _key_of(model, fault["loc"])
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
            given = _brief.repr(fault["input"])
            if fault["type"] == "extra_forbidden":
                faults.append(f"there is no field '{key}'. {suggest(key, known)}")
            elif fault["type"] == "missing":
                faults.append(f"'{key}' is missing.")
            elif fault["type"] == "literal_error":
                valid = re.findall("'(.*?)'", fault["ctx"]["expected"])
                faults.append(f"{key} is {given}. {suggest(str(fault['input']), valid)}")
            else:
                sentence = cause if cause.endswith("?") else f"{cause}."
                is_whole = not key or (key in SECTIONS and isinstance(fault["input"], dict))
                faults.append(sentence if is_whole else f"{key} is {given}: {sentence}")
        message = f"{subject} cannot be used: {' Also, '.join(faults)}"
        raise FceError(printable(message)) from error


def _key_of(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    """A recipe's field goes by its flat name."""
    if model is Recipe and len(location) > 1:
        return str(location[1])
    return ".".join(map(str, location))


def _layers(first: str | Path) -> list[dict[str, Any]]:
    """The fields of the recipe's furthest base, then those of each that builds on it."""
    layers: list[dict[str, Any]] = []
    name, seen = first, set[Path]()
    while len(seen) <= MAX_BASES:
        if not Path(name).is_file() and (preset := find_preset(str(name))):
            return [{"name": preset.name, "model": preset.name}, *layers]
        path = find_yaml(name, _SHIPPED, "recipe", PRESETS)
        if path.resolve() in seen:
            raise FceError(f"The recipe {path} is its own base.")
        seen.add(path.resolve())
        fields = {"name": path.stem} | read_yaml(path)
        base = fields.pop("base", "")
        layers.insert(0, fields)
        if not base:
            return layers
        if not isinstance(base, str):
            raise FceError(f"The base in {path} should be one recipe's name or file.")
        beside = path.parent / base
        name = beside if beside.is_file() else base
    raise FceError(f"The recipe {first} is over the limit of {MAX_BASES} bases, one on another.")


def _unset_if_null(key: str, value: Any) -> Any:
    field = FIELDS.get(key)
    is_null = isinstance(value, str) and value.lower() in ("", "null", "none", "~")
    return None if is_null and field and NoneType in get_args(field.annotation) else value
