import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netlet.data.shards import MAX_CACHED_SHARD_COUNT, DiskShards, Shard
from netlet.distributed.context import ExecutionContext
from netlet.errors import InputError


def make_numbered_rows(row_count):
    y = np.arange(row_count, dtype=float)
    return Shard(np.column_stack([y, -y]).astype(np.float32), y, None, (y % 3 > 0)[:, None])


def write_shards(directory, dataset, count, block_boundaries=(), seed=0):
    directory.mkdir(exist_ok=True)
    blocks = [
        dataset.take_rows(rows) for rows in np.split(np.arange(len(dataset.y)), sorted(block_boundaries))
    ]
    return DiskShards.write(blocks, directory, count, seed)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.integers(1, 9), st.lists(st.integers(0, 300), max_size=5))
def test_each_row_is_written_to_one_shard_for_any_block_boundaries(
    tmp_path_factory, row_count, count, block_boundaries
):
    dataset = make_numbered_rows(row_count)
    shards, single_block_shards = (
        write_shards(tmp_path_factory.mktemp("shards"), dataset, count, boundaries)
        for boundaries in (block_boundaries, ())
    )
    loaded_shards = [shards.get_shard(index, None) for index in range(count)]
    assert sorted(np.concatenate([shard.y for shard in loaded_shards])) == list(range(row_count))
    assert np.ptp([len(shard.y) for shard in loaded_shards]) <= 1
    for index, shard in enumerate(loaded_shards):
        assert np.array_equal(shard.X, dataset.X[shard.y.astype(int)])
        assert np.array_equal(shard.training_mask, dataset.training_mask[shard.y.astype(int)])
        assert np.array_equal(shard.y, single_block_shards.get_shard(index, None).y)
    assert (shards.row_count, shards.training_row_counts[0], shards.fingerprint_values) == (
        row_count,
        dataset.training_mask.sum(),
        single_block_shards.fingerprint_values,
    )


def test_shards_of_sorted_or_periodic_table_are_uniform_samples(tmp_path):
    shards = write_shards(tmp_path, make_numbered_rows(80_000), 8)
    for index in range(8):
        y = shards.get_shard(index, None).y
        assert abs(y.mean() - 40_000) < 10
        assert np.allclose(np.bincount(y.astype(int) % 8) / len(y), 1 / 8, atol=0.015)


def test_next_shard_is_prefetched_and_cache_is_bounded(tmp_path):
    shards = write_shards(tmp_path, make_numbered_rows(100), 10)
    for index in range(9):
        shards.get_shard(index, index + 1)
        assert index + 1 in shards._cache
        assert len(shards._cache) <= MAX_CACHED_SHARD_COUNT
    assert not pickle.loads(pickle.dumps(shards))._cache


def test_missing_or_truncated_shard_raises_input_error_with_path(tmp_path):
    shards = write_shards(tmp_path, make_numbered_rows(100), 2)
    (tmp_path / "0.rows").unlink()
    (tmp_path / "1.rows").write_bytes(b"")
    with pytest.raises(InputError, match=r"cannot read .*0\.rows"):
        shards.get_shard(0, None)
    with pytest.raises(InputError, match=r"1\.rows is truncated"):
        shards.get_shard(1, None)


def test_shards_fit_memory_limit_and_are_removed_after_error(tmp_path):
    dataset = make_numbered_rows(100_000)
    sizes = []

    def write_and_raise():
        with ExecutionContext(2**21, tmp_path) as context:
            shards = context.write_shards([dataset], 100_000, dataset.record_dtype.itemsize, 1, 0)
            sizes.extend(path.stat().st_size for path in shards.directory.iterdir())
            raise KeyError

    with pytest.raises(KeyError):
        write_and_raise()
    assert 2**21 / 20 < max(sizes) <= 2**21 / 16
    assert not list(tmp_path.iterdir())
