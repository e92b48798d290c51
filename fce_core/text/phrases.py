"""Phrases that messages and tables share."""

import difflib
import shlex
from collections.abc import Iterable


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one, or some valid names."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(names)}." if names else ""


def listing(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and a count of the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(number: int, noun: str) -> str:
    """'1 patient', '1,200 images'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def interval_text(interval: tuple[float, float] | None, unit: str = "patient") -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else f"too few {unit}s"


def threshold_text(threshold: float, positive_class: str | None, basis: str | None) -> str:
    return f"{threshold:.3g} on the probability of {positive_class} ({basis})"


def how_to_decide(version: str) -> str:
    """For a version, as `name@number`, that the gate has left waiting."""
    quoted = shlex.quote(version)
    return f"Decide with `fce promote {quoted}` or `fce refuse {quoted}`, or on the Models page."
