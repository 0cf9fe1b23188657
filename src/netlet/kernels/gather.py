"""Copy rows between the caller's arrays and a program's buffers.

`row_indices` is (1, rows), and holds the index in the caller's data of each row of the pass.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, get_prefetch_queue, partition_rows
from netlet.kernels.gemm import QUEUE_HEADER_SIZE, QUEUE_LENGTH, QUEUE_ROW_BYTES
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, SourceMatrix
from netlet.kernels.random import SHUFFLE_LANE_COUNT, derive_key, evaluate_permutation
from netlet.kernels.vectors import sum_lanes

_MAX_PENDING_PREFETCHES = 16


@kernel
def repartition_rows(context: KernelContext, split: int) -> None:
    """Set the task's row range according to `split`, for the subsequent kernels of the phase."""
    start, stop = partition_rows(split, context.row_count, 1, context.rank, context.thread_count)
    context.row_start, context.row_stop = start, stop


@kernel
def select_rows(
    context: KernelContext, subset: Int64Matrix, row_indices: Int64Matrix, passes_ahead: int
) -> None:
    """Compute `row_indices` for the pass that is `passes_ahead` passes after the current one.

    If `subset` has columns, the indices are taken from it. The shuffle is computed on demand, so it needs no
    memory and no synchronization.
    """
    size = context.epoch_row_count
    position = context.position + passes_ahead * context.row_count
    start, stop = context.row_start, context.row_stop
    if context.shuffle:
        key = derive_key(~context.seed, context.epoch)
        low_bit_count = 2
        while 4 << 2 * low_bit_count < size:
            low_bit_count += 1
        for i in range(start, stop, SHUFFLE_LANE_COUNT):
            row_indices[:, :stop].store_masked(
                0, i, evaluate_permutation(key, position + i, size, low_bit_count)
            )
    for i in range(start, stop):
        row = row_indices[0, i] if context.shuffle else min(position + i, size - 1)
        row_indices[0, i] = subset[0, row] if subset.column_count else row


@kernel
def gather_rows(
    context: KernelContext,
    row_indices: Int64Matrix,
    source: SourceMatrix,
    out: Matrix,
    check_finite: int,
    first_column: int,
) -> None:
    """Copy the selected rows of `source`, from `first_column` on, to `out` in the network's dtype.

    If `check_finite`, a NaN or an infinity sets `context.has_nonfinite_input`.
    """
    source = source[:, first_column : first_column + out.column_count]
    nan_check = out.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        source.prefetch(row_indices[0, i], 0)
        source.prefetch(row_indices[0, i], source.column_count - 1)
    for i in range(context.row_start, context.row_stop):
        row = row_indices[0, i]
        prefetch_row = row_indices[0, min(i + 2, context.row_stop - 1)]
        if source.column_stride != 1:
            for j in range(source.column_count):
                out[i, j] = source[row, j]
        for j in range(0, source.column_count, out.lane_count):
            source.prefetch(prefetch_row, j)
            if source.column_stride == 1:
                x = source.load_masked(row, j, nan_check)
            else:
                x = out.load_masked(i, j, nan_check)
            out.store(i, j, x)
            nan_check += x - x  # 0 if x is finite, and otherwise NaN
    if check_finite and sum_lanes(nan_check) != 0.0:
        context.has_nonfinite_input = 1


@kernel
def prefetch_rows(
    context: KernelContext,
    row_indices: Int64Matrix,
    source: SourceMatrix,
    first_column: int,
    column_count: int,
) -> None:
    """Start prefetching the selected rows, so that the next pass gathers them without cache misses.

    A core supports only a few outstanding cache misses. So `column_count` columns of each row, from
    `first_column` on, are added to the queue that `gemm.matmul_with_prefetch` consumes.
    """
    for i in range(context.row_start, min(context.row_stop, context.row_start + _MAX_PENDING_PREFETCHES)):
        source.prefetch(row_indices[0, i], first_column)
    if column_count and source.column_stride == 1:
        queue = get_prefetch_queue(context.queue_address)
        length = queue[0, QUEUE_LENGTH] if first_column else 0  # keeps the entries for the earlier columns
        for i in range(context.row_start, context.row_stop):
            address = source.get_address(row_indices[0, i], first_column)
            queue[0, QUEUE_HEADER_SIZE + length + i - context.row_start] = address
        queue[0, QUEUE_LENGTH] = length + context.row_stop - context.row_start
        queue[0, QUEUE_ROW_BYTES] = source.get_address(0, column_count) - source.get_address(0, 0)


@kernel
def gather_column(context: KernelContext, row_indices: Int64Matrix, source: Matrix, out: Matrix) -> None:
    """Copy the selected elements of a column, such as labels or sample weights, to out (1, rows)."""
    for i in range(context.row_start, context.row_stop):
        out[0, i] = source[row_indices[0, i], 0]


@kernel
def write_outputs(context: KernelContext, y: Matrix, out: SourceMatrix, scaling: Float64Matrix) -> None:
    """Copy the outputs y of this pass to their rows in the caller's array `out`.

    If `scaling` has rows, they are a center and a factor, and y / factor + center is written.
    """
    destination = out[context.position :, :]
    like_float64 = scaling.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        if scaling.row_count:
            for j in range(0, y.column_count, scaling.lane_count):
                unscaled = y.load_masked(i, j, like_float64) / scaling.load(1, j) + scaling.load(0, j)
                destination.store_masked(i, j, unscaled)
        else:
            for j in range(0, y.column_count, y.lane_count):
                destination.store_masked(i, j, y.load(i, j))
