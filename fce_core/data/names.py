"""Control characters in names: refusing them in new ones, and showing them in stored ones."""

import re

from fce_core.runtime.errors import FceError

# Postgres rejects NUL, and a terminal obeys ESC. XML, and so a chart, allows neither, nor U+FFFE
# and U+FFFF. A surrogate stands for a byte that was not UTF-8, and cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    r"""`text` with each control character written as its escape, such as \x1b."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def check_name(name: str | None, subject: str) -> None:
    """Refuse a name with a control character. `subject` starts the message: 'The model name'."""
    if name and (match := _UNPRINTABLE.search(name)):
        raise FceError(
            f"{printable(subject)} '{printable(name)}' has a control character or a byte that is "
            f"not text ({printable(match[0])}). Write it without."
        )
