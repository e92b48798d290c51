import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fce_core.embeddings.bags import Bags
from fce_core.embeddings.shards import Shard, read_bags


def as_bags(arrays):
    return Bags.concatenate([Bags(array, np.array([0, len(array)])) for array in arrays])


@given(st.lists(st.integers(1, 5), min_size=1, max_size=8), st.data())
def test_taking_and_pooling_agree_with_a_list_of_arrays(sizes, data):
    arrays = [np.random.default_rng(i).normal(size=(size, 3)) for i, size in enumerate(sizes)]
    rows = data.draw(st.lists(st.integers(0, len(sizes) - 1), min_size=1))
    taken = as_bags(arrays).take(np.array(rows))
    np.testing.assert_array_equal(taken.vectors, np.concatenate([arrays[row] for row in rows]))
    np.testing.assert_allclose(taken.means(), [arrays[row].mean(axis=0) for row in rows])


def test_a_shard_keeps_bags_of_many(tmp_path):
    bags = as_bags([np.ones((3, 2), np.float32), np.zeros((1, 2), np.float32)])
    (file := tmp_path / "shard").write_bytes(Shard(["a", "b"], bags).to_bytes())
    assert read_bags(file).means().tolist() == [[1, 1], [0, 0]]
