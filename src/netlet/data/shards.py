"""Shards of encoded training rows: a single one in memory, or many files with randomly assigned rows."""

import mmap
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from netlet.errors import InputError
from netlet.utils.option_names import format_option
from netlet.utils.parallel import start_task
from netlet.utils.typing import Array

# One shard that a slow network still uses, the current one, and one that is being read.
MAX_CACHED_SHARD_COUNT = 3


class Shard(NamedTuple):
    """Encoded rows with their targets and weights."""

    X: Array
    y: Array
    weights: Array | None
    training_mask: Array  # (row_count, network_count) marks the training rows of each network

    def take_rows(self, rows: Any) -> Shard:
        return Shard._make(None if array is None else array[rows] for array in self)

    @property
    def record_dtype(self) -> np.dtype[Any]:
        """The structured dtype of a row in a shard file."""
        arrays = {name: array for name, array in self._asdict().items() if array is not None}
        return np.dtype([(name, array.dtype, array.shape[1:]) for name, array in arrays.items()], align=True)


class InMemoryShards:
    """A single shard, in memory."""

    shard_count = replica_count = worker_count = 1

    def __init__(self, shard: Shard) -> None:
        self.shard, self.row_count = shard, len(shard.y)
        self.fingerprint_values: tuple[Any, ...] = tuple(shard)
        self.training_row_counts = np.count_nonzero(shard.training_mask, axis=0)

    def get_shard(self, index: int, next_index: int | None) -> Shard:
        return self.shard


@dataclass
class DiskShards:
    """Shard files of equal length. Each is a random sample of the table, whatever the order of its rows."""

    directory: Path
    shard_count: int  # a multiple of `replica_count`
    record_dtype: np.dtype[Any]
    row_count: int
    training_row_counts: Array  # (network_count,) the number of training rows of each network
    checksum: int
    replica_count: int = 1  # the maximum number of copies of each network, which train on disjoint shards
    worker_count: int = 1
    expand_features: Callable[[Array], Array] | None = None  # transforms X after a shard is read

    _cache: dict[int, Callable[[], Shard]] = field(default_factory=dict, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    @classmethod
    def write(cls, blocks: Iterable[Shard], directory: Path, count: int, seed: int) -> DiskShards:
        """Write `blocks` to `count` files, round-robin, with a random start for each run of rows."""
        first_block = next(blocks := iter(blocks))
        shards = cls(
            directory,
            count,
            first_block.record_dtype,
            0,
            np.zeros(first_block.training_mask.shape[1], int),
            0,
        )
        blocks = chain([first_block], blocks)
        del first_block
        try:
            for block in blocks:
                shards._append_block(block, seed)
        except OSError as error:
            raise InputError(
                f"cannot write the table's shards to {directory.parent}: {error.strerror or error}. "
                f"They take {shards.record_dtype.itemsize:,} bytes a row; "
                f"choose another directory with {format_option('scratch')}"
            ) from error
        return shards

    def _append_block(self, block: Shard, seed: int) -> None:
        records = np.zeros(len(block.y), self.record_dtype)
        for name in self.record_dtype.names or ():
            records[name] = getattr(block, name)
        rows = records.view(np.uint8).reshape(len(records), self.record_dtype.itemsize)
        runs, offsets = np.divmod(
            np.arange(self.row_count, self.row_count + len(rows), dtype=np.uint64), self.shard_count
        )
        row_shards = (offsets + hash_integers(runs, seed) % self.shard_count) % self.shard_count
        row_shards = row_shards.astype(np.min_scalar_type(self.shard_count))  # enables radix sort
        order = np.argsort(row_shards, kind="stable")
        ends = np.bincount(row_shards, minlength=self.shard_count).cumsum()
        for index, shard_rows in enumerate(np.split(order, ends[:-1])):
            with self._get_path(index).open("ab") as file:
                file.write(rows.take(shard_rows, axis=0).data)
        self.row_count += len(rows)
        self.training_row_counts += [np.count_nonzero(column) for column in block.training_mask.T]
        self.checksum = zlib.crc32(rows.data, self.checksum)

    @property
    def fingerprint_values(self) -> tuple[Any, ...]:
        """The values that identify the data in a checkpoint."""
        return self.shard_count, self.replica_count, self.worker_count, self.checksum

    def get_shard(self, index: int, next_index: int | None) -> Shard:
        """Return the shard `index`, and prefetch the shard `next_index`. This method is thread-safe."""
        with self._lock:
            wait_for_shard = self._start_read(index)
            if next_index is not None:
                self._start_read(next_index)
        return wait_for_shard()

    def _start_read(self, index: int) -> Callable[[], Shard]:
        if index not in self._cache:
            if len(self._cache) == MAX_CACHED_SHARD_COUNT:
                del self._cache[next(iter(self._cache))]
            self._cache[index] = start_task(partial(self._read_shard, index))
        return self._cache[index]

    def _read_shard(self, index: int) -> Shard:
        # An anonymous mapping is returned to the system at once, whereas malloc would retain many shards.
        memory = mmap.mmap(-1, (self.row_count // self.shard_count + 1) * self.record_dtype.itemsize)
        try:
            with (path := self._get_path(index)).open("rb") as file:
                row_count = file.readinto(memory) // self.record_dtype.itemsize
        except OSError as error:
            raise InputError(f"cannot read the table's shard {path}: {error.strerror or error}") from error
        if row_count < self.row_count // self.shard_count:
            raise InputError(f"the table's shard {path} is truncated")
        records = np.frombuffer(memory, self.record_dtype, row_count)
        shard = Shard._make(
            records[name] if name in (self.record_dtype.names or ()) else None for name in Shard._fields
        )
        return shard if self.expand_features is None else shard._replace(X=self.expand_features(shard.X))

    def _get_path(self, index: int) -> Path:
        return self.directory / f"{index}.rows"

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskShards, tuple(value for name, value in vars(self).items() if not name.startswith("_"))


Shards = InMemoryShards | DiskShards


def hash_integers(keys: Array, seed: int) -> Array:
    """Return a seeded hash of each uint64 in `keys`, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = (keys + np.uint64(seed + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(x ^ x >> np.uint64(31))
