"""The resources of one training run: its memory limit, its scratch directory and its workers."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from netlet.data.shards import DiskShards, InMemoryShards, Shard, Shards
from netlet.distributed.shard_trainer import ShardTrainer
from netlet.distributed.strategies import (
    LocalSGD,
    Strategy,
    TaskBackend,
    ThreadStrategy,
    choose_replica_count,
)
from netlet.errors import InputError
from netlet.training.checkpoint import pin_value
from netlet.utils.atomic_write import StrPath
from netlet.utils.memory import resolve_memory_limit

TARGET_SHARD_BYTES = 2**25  # larger shards would not shuffle the rows any better
SHARD_MEMORY_DIVISOR = 16  # a shard takes at most the memory limit divided by this
MAX_SHARD_COUNT = 1024  # beyond this, shards get larger instead, if the memory limit allows
MIN_SHARD_ROW_COUNT = 2048
MIN_REPLICA_ROW_COUNT = 25_000  # with fewer rows, a replica overfits them between two averaging steps
WRITE_BLOCK_BYTES = 2**24  # of an in-memory table, written to the shards at a time


@dataclass
class ExecutionContext(ExitStack):
    """The resources of a run. Leaving the `with` block deletes its scratch directories."""

    memory_limit: int  # the limit, in bytes
    scratch: StrPath | None = None
    prefix: str = "netlet-parts-"
    backend: TaskBackend | None = None

    def __post_init__(self) -> None:
        super().__init__()

    def create_directory(self) -> Path:
        """Create an empty directory in `scratch`, which is deleted when this context closes."""
        try:
            directory = Path(tempfile.mkdtemp(prefix=self.prefix, dir=self.scratch)).absolute()
        except OSError as error:
            raise InputError(f"cannot write shards to {self.scratch}: {error.strerror}") from error
        self.callback(shutil.rmtree, directory, ignore_errors=True)
        return directory

    def attach_client(self, client: Any) -> None:
        """Train on the workers of a Dask `client`."""
        from netlet.distributed.dask_backend import DaskBackend

        self.backend = DaskBackend(client, self.create_directory())
        # The model depends on the worker count, so a resumed run keeps the original one.
        self.backend.worker_count = pin_value(self.backend.worker_count)

    def write_shards(
        self, blocks: Iterable[Shard], row_count: int, row_bytes: int, network_count: int, seed: int
    ) -> DiskShards:
        """Write `blocks`, of about `row_count` rows in total, to shards for `network_count` networks."""
        worker_count = self.backend.worker_count if self.backend else 1
        replica_count = choose_replica_count(worker_count, network_count, row_count // MIN_REPLICA_ROW_COUNT)
        shard_bytes = max(TARGET_SHARD_BYTES, row_count * row_bytes / MAX_SHARD_COUNT)
        shard_bytes = min(shard_bytes, self.memory_limit / SHARD_MEMORY_DIVISOR)
        shard_row_count = max(shard_bytes / row_bytes, MIN_SHARD_ROW_COUNT)
        shard_count = replica_count * math.ceil(row_count / shard_row_count / replica_count)
        shards = DiskShards.write(blocks, self.create_directory(), shard_count, seed)
        return replace(shards, replica_count=replica_count, worker_count=worker_count)


class DataSource(NamedTuple):
    """Where a trainer gets its rows. If `shards` is set, the arrays in memory are only a sample."""

    context: ExecutionContext | None = None
    shards: DiskShards | None = None
    network_index: int = 0  # for a single network, its column in the training mask of the shards

    @property
    def backend(self) -> TaskBackend | None:
        return self.context.backend if self.context else None

    @property
    def is_in_memory(self) -> bool:
        return not (self.shards or self.backend)

    def prepare_shards(self, table: Shard, seed: int) -> Shards:
        """Return the existing shards, or else `table` as shards: on disk for workers, otherwise in memory."""
        if self.shards or not (self.context and self.backend):
            return self.shards or InMemoryShards(table)
        row_count, row_bytes = len(table.y), table.record_dtype.itemsize
        step = max(WRITE_BLOCK_BYTES // row_bytes, 1)
        blocks = (table.take_rows(slice(start, start + step)) for start in range(0, row_count, step))
        return self.context.write_shards(blocks, row_count, row_bytes, table.training_mask.shape[1], seed)

    def create_strategy(self, trainers: Sequence[ShardTrainer], thread_count: int) -> Strategy:
        """Return local SGD on the backend if there is one, and otherwise training on threads."""
        return LocalSGD(trainers, self.backend) if self.backend else ThreadStrategy(trainers, thread_count)


IN_MEMORY = DataSource()


@contextmanager
def open_data_source(client: Any, scratch: StrPath | None) -> Iterator[DataSource]:
    """Yield the data source for the `client` and `scratch` arguments of an estimator's `fit`."""
    if client is None:
        yield IN_MEMORY
        return
    with ExecutionContext(resolve_memory_limit(None), scratch) as context:
        context.attach_client(client)
        yield DataSource(context)
