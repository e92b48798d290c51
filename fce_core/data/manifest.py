"""Samples as Parquet, with any further columns beside them."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fce_core.data.samples import Sample

_FIELDS = [field.name for field in fields(Sample)]


def write_samples(path: Path, samples: Sequence[Sample], **columns: Sequence[Any]) -> None:
    own = {name: [getattr(sample, name) for sample in samples] for name in _FIELDS}
    pq.write_table(pa.table(own | columns), path, compression="zstd")


def read_samples(path: Path) -> tuple[list[Sample], dict[str, list[Any]]]:
    """The samples, and the further columns by name."""
    columns = pq.ParquetFile(path).read().to_pydict()
    columns["official"] = list(map(tuple, columns["official"]))
    rows = zip(*(columns.pop(name) for name in _FIELDS), strict=True)
    return [Sample(*row) for row in rows], columns
