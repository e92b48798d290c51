"""Printing tables, facts and JSON. Every value is printed as the text that it is."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", file: TextIO | None = None) -> None:
    """Print, without the control codes by which a file's name could drive the terminal."""
    print(_CONTROL.sub("?", text), file=file)


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2, inf_nan_mode="null", ensure_ascii=True).decode())


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    from fce_core.text.csv_text import to_csv

    write_text(to_csv(rows))


def write_text(text: str) -> None:
    """A file or a pipe gets it exactly, and a terminal without control codes."""
    sys.stdout.write(_CONTROL.sub("?", text) if sys.stdout.isatty() else text)


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """A header and rows in columns. No cell is cut or folded, so ids and paths can be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def print_facts(facts: Sequence[tuple[str, str]], file: TextIO | None = None) -> None:
    width = max(len(title) for title, _ in facts)
    for title, text in facts:
        print_wrapped(text, f"  {title:<{width}}  ", file)


def print_wrapped(text: str, lead: str = "", file: TextIO | None = None) -> None:
    """Fold between words at a terminal's edge. A pipe gets one line, for grep."""
    columns = shutil.get_terminal_size().columns if (file or sys.stdout).isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(
        columns, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    say(wrapper.fill(text), file)
