"""Recipes: everything that decides a run, as one typed record."""

from fce_core.recipes.files import load_recipe, parse_settings, read_yaml
from fce_core.recipes.recipe import Recipe

__all__ = ["Recipe", "load_recipe", "parse_settings", "read_yaml"]
