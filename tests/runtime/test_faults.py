import errno
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy
import torch

from fce_core.runtime.errors import FceError
from fce_core.runtime.faults import explained


def execute(file, *statements):
    with sqlalchemy.create_engine(f"sqlite:///{file}").begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_a_full_disk_is_known_by_its_number_in_any_language():
    with pytest.raises(FceError, match="The disk is full"), explained():
        raise OSError(errno.ENOSPC, "Auf dem Gerät ist kein Speicherplatz mehr verfügbar")


def test_sqlites_faults_are_known_by_their_codes(tmp_path):
    with pytest.raises(FceError, match="The disk is full"), explained():
        execute(tmp_path / "a.db", "PRAGMA max_page_count = 1", "CREATE TABLE runs (id)")
    (tmp_path / "b.db").write_bytes(b"overwritten" * 1000)
    with pytest.raises(FceError, match="is damaged"), explained():
        execute(tmp_path / "b.db", "CREATE TABLE runs (id)")


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_a_lack_of_memory_is_named(allocate):
    with pytest.raises(FceError, match="Memory ran out"), explained():
        allocate(2**55)


def test_a_file_name_is_not_taken_for_a_fault(tmp_path):
    with pytest.raises(FileNotFoundError), explained():
        Path(tmp_path, "out of memory.png").read_bytes()
