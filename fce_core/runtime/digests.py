"""Content addresses for records and files."""

import hashlib
from pathlib import Path

from pydantic_core import to_json


def fingerprint(*parts: object) -> str:
    """A short id that depends only on the JSON form of `parts`."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
