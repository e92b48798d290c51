"""What keeps a dataset of many tiles within memory."""

import tracemalloc
from dataclasses import replace

from fce_core.data import scanning
from fce_core.data.groups import with_groups
from fce_core.data.samples import Sample
from fce_core.data.splits.assignment import class_counts
from tests.making import tissue


def test_a_scan_reads_only_a_little_ahead_of_its_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "_FILES_PER_BATCH", 4)
    tissue().save(file := tmp_path / "tile.png")
    asked = []

    class Paths(dict):
        def __getitem__(self, name):
            asked.append(name)
            return file

    results = scanning.scan(Paths.fromkeys(map(str, range(500))), {}, lambda *_: None)
    assert next(results).width == 96
    results.close()
    assert len(asked) <= 8


def test_a_chain_of_duplicates_is_one_group_whose_long_name_is_not_copied_for_each_image():
    tiles = [
        Sample(f"{patient}-{i}.png", "a", patient=f"p{patient:04}", pixels=str(patient + i))
        for patient in range(2000)
        for i in range(2)
    ]
    groups = [s.group for s in with_groups([*tiles, replace(tiles[0], patient="q", pixels="q")])]
    assert set(groups) == {" + ".join(f"p{patient:04}" for patient in range(2000)), "q"}
    tracemalloc.start()
    _, counts = class_counts(groups, ["a"] * len(groups))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert counts.tolist() == [[4000], [1]] and peak < 2**20
