"""Recipes from names, YAML files and `key=value` settings."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from fce_core.errors import FceError
from fce_core.phrases import suggest
from fce_core.recipes.recipe import Recipe

Model = TypeVar("Model", bound=BaseModel)

_SHIPPED = Path(__file__).parent


class _TextLoader(yaml.BaseLoader):
    """Leaves each value as typed, for the field to convert, and refuses a key given twice.

    YAML's own rules would read the site 007 as 7, the class 'no' as false and 1e-4 as text.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' twice", key.start_mark)
        return super().construct_mapping(node, deep)


def load_recipe(name: str | Path = "default", /, **settings: Any) -> Recipe:
    """A shipped recipe or a recipe file, with `settings` over it."""
    return as_recipe(_fields(find_yaml(name, _SHIPPED, "recipe"), ()) | settings)


def as_recipe(fields: Mapping[str, Any]) -> Recipe:
    """A recipe from values as a user types them."""
    return validated(Recipe, {k: _unset_if_null(k, v) for k, v in fields.items()}, "The recipe")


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
        raise FceError(f"There is no {kind} or file named '{name}'. {suggest(str(name), files)}")
    return path


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _TextLoader)
    except yaml.YAMLError as error:
        raise FceError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise FceError(f"{path} should hold lines of 'key: value'.")
    return content


def validated(model: type[Model], fields: Mapping[str, Any], subject: str) -> Model:
    """`fields` as a `model`, or one message that names every fault."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
            if fault["type"] == "extra_forbidden":
                faults.append(f"there is no field '{key}'. {suggest(key, model.model_fields)}")
            elif fault["type"] == "missing":
                faults.append(f"'{key}' is missing.")
            elif fault["type"] == "literal_error":
                valid = re.findall("'(.*?)'", fault["ctx"]["expected"])
                faults.append(f"{key} is {fault['input']!r}. {suggest(str(fault['input']), valid)}")
            else:
                faults.append(f"{key} is {fault['input']!r}: {cause}." if key else f"{cause}.")
        raise FceError(f"{subject} cannot be used: {' Also, '.join(faults)}") from error


def _fields(path: Path, users: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in users:
        raise FceError(f"The recipe {path} is its own base.")
    fields = {"name": path.stem} | read_yaml(path)
    if base := str(fields.pop("base", "")):
        beside = path.parent / base
        found = find_yaml(beside if beside.is_file() else base, _SHIPPED, "recipe")
        return _fields(found, (*users, path.resolve())) | fields
    return fields


def _unset_if_null(key: str, value: Any) -> Any:
    field = Recipe.model_fields.get(key)
    is_null = isinstance(value, str) and value.lower() in ("", "null", "none", "~")
    return None if is_null and field and NoneType in get_args(field.annotation) else value
