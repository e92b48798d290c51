"""Batch predictions, each a CSV file."""

import re
import uuid
from pathlib import Path, PurePosixPath

from fce_core.runtime.errors import FceError
from fce_core.storage.store import Store


def save_batch(store: Store, csv: str) -> str:
    """Returns its id. The byte order mark makes a spreadsheet read it as UTF-8."""
    store.artifacts.write(_key(batch := uuid.uuid4().hex[:12]), csv.encode("utf-8-sig"))
    return batch


def batch_address(store: Store, batch: str) -> str:
    return store.artifacts.address(_key(batch))


def batch_file(store: Store, reference: str) -> Path:
    """By its id or its address."""
    batch = PurePosixPath(reference).stem
    if not (re.fullmatch(r"[0-9a-f]{12}", batch) and store.artifacts.exists(_key(batch))):
        raise FceError(f"There is no batch '{reference}'. Its flow run in Prefect gives its id.")
    return store.artifacts.path(_key(batch))


def _key(batch: str) -> str:
    return f"batches/{batch}.csv"
