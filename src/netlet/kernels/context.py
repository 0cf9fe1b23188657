"""The per-thread execution context that kernels receive, and the partitioning of work between threads.

An optimizer step consumes one batch of rows. A pass is one execution of a program, on as many rows of the
batch as its buffers hold. A pass is a sequence of phases with a barrier after each, and a phase has one task
for each thread.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from netlet.kernels.matrix import Int64Matrix, Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, cast_address, clamp_max, clamp_min, select


class TrainingCursor(NamedTuple):
    """The iteration order of the rows and the current position, which `interpreter.run_program` advances."""

    epoch_row_count: int
    batch_size: int
    shuffle: int = 0
    seed: int = 0
    epoch: int = 0
    step: int = 0
    optimizer_step: int = 0  # steps since the optimizer state was initialized
    position: int = 0  # rows of the epoch that precede this pass
    batch_offset: int = 0  # rows of the batch that precede this pass


class OptimizerParameters(NamedTuple):
    """The optimizer's hyperparameters, in the form that kernels read."""

    update_rule: int  # PLAIN_SGD, MOMENTUM, NESTEROV or ADAM, from `optimizers`
    momentum: float = 0.0  # for Adam, β₁
    second_moment_decay: float = 0.0  # Adam's β₂
    epsilon: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float = 0.0
    epsilon_before_correction: float = 0.0  # 1: Adam adds epsilon before bias correction, like scikit-learn


class KernelContext:
    """The record that a program passes as the first argument of each kernel. Flags are 0 or 1.

    It has the fields of `TrainingCursor` and `OptimizerParameters`, followed by those below.
    """

    has_nonfinite_input: int  # a NaN or an infinity has been gathered

    # Constant for a program.
    training: int  # dropout is active, and batch normalization uses the batch statistics
    online: int  # each row of a pass is a separate step
    updates_statistics: int  # batch normalization updates its running statistics
    loss_parameter: float  # such as the delta of the Huber loss; unused if the loss has no parameter
    capacity: int  # the rows that the buffers hold; a larger batch takes several passes
    buffer_stride: int  # elements from a weight to its gradient, from there to its first moment, and so on
    thread_index: int
    thread_count: int
    queue_address: int  # of this thread's prefetch queue, which lists the rows of the next pass

    # Scheduler state.
    phase_index: int  # phases started in this run
    is_stealing: int  # the last task that this thread waited for had not been started

    # The current pass.
    pass_index: int  # passes completed in this run
    run_step: int  # steps completed in this run
    ends_run: int
    row_count: int
    batch_row_count: int  # the rows of the batch that the pass belongs to
    is_first_pass: int  # of the batch
    is_last_pass: int  # of the batch
    learning_rate: float
    l2_penalty: float  # coupled L2: l2_penalty * weight is added to the gradient of each decayed weight
    rate_correction: float  # Adam's bias correction, as factors of the learning rate and of epsilon
    epsilon_correction: float
    clip_factor: float  # multiplies the gradient

    # The current task, which owns the rows row_start:row_stop of the pass.
    rank: int  # from 0 to thread_count - 1; differs from thread_index if the task was stolen
    row_start: int
    row_stop: int

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...


_FIELDS = TrainingCursor.__annotations__ | OptimizerParameters.__annotations__ | KernelContext.__annotations__
# The size is a multiple of the cache line, which prevents false sharing between the threads' records.
CONTEXT_DTYPE = np.dtype({"names": [*_FIELDS], "formats": [*_FIELDS.values()], "itemsize": 512})

# How a matrix product is partitioned between threads.
SPLIT_ROWS = 0
SPLIT_COLUMNS = 1
# By rows, between one half of the threads. A single thread takes all the rows of both halves.
SPLIT_FIRST_HALF = 2
SPLIT_SECOND_HALF = 3
# The two phases of a weight gradient that is summed by halves of the batch: see `dense.compute_gradients`.
SPLIT_STORE_PARTIAL = 4
SPLIT_ADD_PARTIAL = 5


@formula
def get_context(address: Scalar) -> Any:
    """Return the `KernelContext` at `address`. Passing the record itself from Python takes microseconds."""
    return cast_address(address, from_dtype(CONTEXT_DTYPE))


@formula
def get_prefetch_queue(address: Scalar) -> Int64Matrix:
    """Return the prefetch queue at `address`, as one row of unbounded length. `gemm` defines its layout."""
    return Matrix(cast_address(address, types.CPointer(types.int64)), 1, 1 << 62, 0, 1)


@formula
def partition_range(
    size: Scalar, alignment: Scalar, rank: Scalar, rank_count: Scalar
) -> tuple[Scalar, Scalar]:
    """Split range(size) into `rank_count` partitions, and return the (start, stop) of partition `rank`.

    Partitions meet at multiples of `alignment`, and may be empty.
    """
    block_count = (size + alignment - 1) // alignment
    start_block, stop_block = ((block_count * r + rank_count - 1) // rank_count for r in (rank, rank + 1))
    return clamp_max(start_block * alignment, size), clamp_max(stop_block * alignment, size)


@formula
def partition_rows(
    split: Scalar, size: Scalar, alignment: Scalar, rank: Scalar, rank_count: Scalar
) -> tuple[Scalar, ...]:
    """Return the (start, stop) rows of `rank` under `split`. For SPLIT_ROWS, this is `partition_range`.

    For SPLIT_FIRST_HALF and SPLIT_SECOND_HALF, two consecutive copies of range(size) are partitioned, and
    the result is the intersection of the partition with the first or the second copy.
    """
    padded_size = (size + alignment - 1) // alignment * alignment
    bounds = partition_range(select(split == SPLIT_ROWS, size, 2 * padded_size), alignment, rank, rank_count)
    return tuple(
        clamp_max(clamp_min(bound - select(split == SPLIT_SECOND_HALF, padded_size, 0), 0), size)
        for bound in bounds
    )
