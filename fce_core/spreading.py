"""Picking a few items from across a sequence."""

from collections.abc import Sized


def evenly(items: Sized, most: int) -> slice:
    """The slice that takes at most `most` of `items`, at equal steps from the first."""
    return slice(None, None, max(1, -(-len(items) // most)))
