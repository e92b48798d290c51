"""Recipes from names, YAML files and `key=value` settings."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from fce_core.data.names import printable
from fce_core.recipes.limits import check_recipe
from fce_core.recipes.recipe import Recipe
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
    """A shipped recipe or a recipe file, with `settings` over it."""
    return as_recipe(_fields(find_yaml(name, _SHIPPED, "recipe")) | settings)


def as_recipe(fields: Mapping[str, Any]) -> Recipe:
    """A recipe from values as a user types them."""
    recipe = validated(Recipe, {k: _unset_if_null(k, v) for k, v in fields.items()}, "The recipe")
    check_recipe(recipe)
    return recipe


def parse_settings(settings: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise FceError(f"--set takes key=value, as in --set epochs=5, not '{setting}'.")
        pairs[key.strip().replace("-", "_")] = value.strip()
    return pairs


def find_yaml(name: str | Path, shipped: Path, kind: str) -> Path:
    files = {path.stem: path for path in sorted(shipped.glob("*.yaml"))}
    path = files.get(str(name).lower(), Path(name).expanduser())
    if not path.is_file():
        shown = printable(str(name))
        raise FceError(f"There is no {kind} or file named '{shown}'. {suggest(shown, files)}")
    return path


def validated(model: type[Model], fields: Mapping[str, Any], subject: str) -> Model:
    """`fields` as a `model`, or one message that names every fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
            given = _brief.repr(fault["input"])
            if fault["type"] == "extra_forbidden":
                faults.append(f"there is no field '{key}'. {suggest(key, model.model_fields)}")
            elif fault["type"] == "missing":
                faults.append(f"'{key}' is missing.")
            elif fault["type"] == "literal_error":
                valid = re.findall("'(.*?)'", fault["ctx"]["expected"])
                faults.append(f"{key} is {given}. {suggest(str(fault['input']), valid)}")
            else:
                faults.append(f"{key} is {given}: {cause}." if key else f"{cause}.")
        message = f"{subject} cannot be used: {' Also, '.join(faults)}"
        raise FceError(printable(message)) from error


def _fields(first: Path) -> dict[str, Any]:
    """The file's fields, over those of its base, and of that one's base."""
    fields: dict[str, Any] = {}
    path, seen = first, set[Path]()
    while len(seen) <= MAX_BASES:
        if path.resolve() in seen:
            raise FceError(f"The recipe {path} is its own base.")
        seen.add(path.resolve())
        own = {"name": path.stem} | read_yaml(path)
        base = own.pop("base", "")
        fields = own | fields
        if not base:
            return fields
        if not isinstance(base, str):
            raise FceError(f"The base in {path} should be one recipe's name or file.")
        beside = path.parent / base
        path = find_yaml(beside if beside.is_file() else base, _SHIPPED, "recipe")
    raise FceError(f"The recipe {first} is over the limit of {MAX_BASES} bases, one on another.")


def _unset_if_null(key: str, value: Any) -> Any:
    field = Recipe.model_fields.get(key)
    is_null = isinstance(value, str) and value.lower() in ("", "null", "none", "~")
    return None if is_null and field and NoneType in get_args(field.annotation) else value
