"""Markdown in which a user's text stays text."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"[\\|*`<>\[\]$~#&]|\b_|_\b|:(?=\S)|^[-+](?= )|(?<=www)\.")


def plain(text: str) -> str:
    """On one line, with nothing that a renderer would read as markup, a link or an icon."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
