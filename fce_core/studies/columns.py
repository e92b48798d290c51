"""Keeping a table's columns apart, since a user may give an axis any name."""

from collections.abc import Container


def unused(name: str, taken: Container[str], prefix: str) -> str:
    """`name`, with `prefix` before it if that is taken."""
    while name in taken:
        name = prefix + name
    return name


def numbered(names: list[str]) -> list[str]:
    """The names, with a number after each one that an earlier one already has."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in distinct:
            number += 1
            candidate = f"{name} ({number})"
        distinct[candidate] = None
    return list(distinct)
