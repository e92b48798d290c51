"""Fields that hold several values in one line of text."""

import ast
import re
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def split_numbers(text: str) -> list[str]:
    """From '0.5, 0.5, 0.5', with or without brackets or commas."""
    return re.findall(r"[^\s,;()\[\]]+", text)


def parse_arguments(text: str) -> dict[str, Any]:
    """From 'init_values=1e-5 act_layer=SiLU', with or without commas between the pairs."""
    before, *parts = re.split(r"(?:^|[\s,]+)([A-Za-z_]\w*)\s*=\s*", text.strip())
    names, values = parts[::2], [value.rstrip(", ") for value in parts[1::2]]
    if before or not all(values):
        raise ValueError("should be pairs such as init_values=1e-5 reg_tokens=4")
    if len(set(names)) < len(names):
        raise ValueError("should give each argument once")
    return dict(zip(names, map(_value, values), strict=True))


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[A-Za-z_][\w.]*", text):
        return text
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        value = None
    items = value if isinstance(value, tuple | list) else [value]
    if not all(isinstance(item, int | float | str) for item in items):
        raise ValueError(f"'{text}' should be a number, a word or a list of numbers")
    return list(value) if isinstance(value, tuple) else value
