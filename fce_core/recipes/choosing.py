"""The recipe that a command or a form asks for, under a name that tells it from its base."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

from fce_core.data.splits import SplitPlan
from fce_core.encoders.presets import find_preset
from fce_core.recipes.files import as_recipe, load_recipe, parse_settings
from fce_core.recipes.recipe import Recipe, with_preset_defaults

ShippedRecipe = Literal["default", "probe", "fce-paper", "ecsanet-paper"]
RecipeChoice = str | Recipe  # a shipped recipe's name, a file, or every field

# These say what is asked, or where, and not how it is answered. They leave a recipe its name.
_NO_EDITS = {*SplitPlan.model_fields, "positive_class", "name", "device", "processes"}
_EDITS_IN_A_NAME = 3
_LONGEST_VALUE = 40


def choose_recipe(choice: RecipeChoice, settings: Mapping[str, Any]) -> Recipe:
    """A shipped recipe, a file or a whole recipe, with `settings` over it."""
    if isinstance(choice, str):
        base, recipe = load_recipe(choice), load_recipe(choice, **settings)
    else:
        base, recipe = choice, as_recipe(choice.flat(exclude_unset=True), settings)
    if "name" in settings:
        return recipe
    if is_shipped(stem := base_name(base.name)):
        base = load_recipe(stem)
    return recipe.model_copy(update={"name": _name_after(base, recipe)})


def settings_from(pairs: Iterable[str] | None, **options: Any) -> dict[str, Any]:
    """The options that were given, and over them the `key=value` pairs of --set."""
    given = {key: value for key, value in options.items() if value is not None}
    return given | parse_settings(pairs or [])


def is_shipped(choice: RecipeChoice) -> bool:
    if not isinstance(choice, str):
        return False
    return choice.lower() in get_args(ShippedRecipe) or find_preset(choice) is not None


def base_name(name: str) -> str:
    """'probe' for 'probe (epochs=3)'."""
    return name.partition(" (")[0]


def _name_after(base: Recipe, recipe: Recipe) -> str:
    before, after = base.flat(), recipe.flat()
    if after["model"] != before["model"]:  # what a preset brings with it is no further edit
        before |= with_preset_defaults({"model": after["model"]}) | {"model": before["model"]}
    edits = [
        _edit(key, value)
        for key, value in after.items()
        if key not in _NO_EDITS and value != before[key]
    ]
    if len(edits) > _EDITS_IN_A_NAME:
        return f"{base.name} ({len(edits)} fields changed)"
    return f"{base.name} ({', '.join(edits)})" if edits else base.name


def _edit(key: str, value: object) -> str:
    text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
    return f"{key}={text}" if len(text) <= _LONGEST_VALUE else f"other {key}"
