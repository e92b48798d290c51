"""Samples as Parquet, with any further columns beside them."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fce_core.data.samples import Sample

_FIELDS = [field.name for field in fields(Sample)]


def write_samples(path: Path, samples: Sequence[Sample], **columns: Any) -> None:
    """Each further column is a list or an Arrow array."""
    annotations = {name: [getattr(sample, name) for sample in samples] for name in _FIELDS}
    pq.write_table(pa.table(annotations | columns), path, compression="zstd")


def read_samples(path: Path) -> tuple[list[Sample], dict[str, list[Any]]]:
    """The samples, and the further columns by name."""
    samples, columns = read_samples_and_table(path)
    return samples, columns.to_pydict()


def read_samples_and_table(path: Path) -> tuple[list[Sample], pa.Table]:
    """The samples, and the further columns without a Python object for each value."""
    table = pq.ParquetFile(path).read()
    columns = table.select(_FIELDS).to_pydict()
    columns["official"] = list(map(tuple, columns["official"]))
    rows = zip(*(columns[name] for name in _FIELDS), strict=True)
    return [Sample(*row) for row in rows], table.drop_columns(_FIELDS)
