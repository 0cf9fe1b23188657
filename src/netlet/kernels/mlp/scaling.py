"""Accumulate column statistics of the caller's data, and standardize its rows while they are gathered."""

from __future__ import annotations

from numba import float64

from netlet.kernels.compiler import entry_point, kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, SourceMatrix
from netlet.kernels.vectors import select, sum_lanes

CENTER, FACTOR = range(2)  # the rows of `scaling`, which maps x to (x - center) * factor
ORIGIN, SUM, SUM_OF_SQUARES, NONZERO_COUNT = range(4)  # the rows of `statistics`
_BLOCK_ROWS = 16  # rows that are summed in registers


@entry_point
def accumulate_statistics(row_indices: Int64Matrix, source: SourceMatrix, statistics: Float64Matrix) -> None:
    """Add the selected rows to `statistics`. The sums are of x - origin, which avoids cancellation."""
    zero = statistics.splat(0.0)
    last_index = row_indices.column_count - 1
    for block_start in range(0, row_indices.column_count, _BLOCK_ROWS):
        for j in range(0, source.column_count, statistics.lane_count):
            origin = statistics.load_masked(ORIGIN, j, zero)
            sums = statistics.load_masked(SUM, j, zero)
            squares = statistics.load_masked(SUM_OF_SQUARES, j, zero)
            nonzero_count = statistics.load_masked(NONZERO_COUNT, j, zero)
            for i in range(block_start, min(block_start + _BLOCK_ROWS, row_indices.column_count)):
                source.prefetch(row_indices[0, min(i + _BLOCK_ROWS, last_index)], j)
                x = source.load_strided(row_indices[0, i], j, zero)
                sums += x - origin
                squares += (x - origin) * (x - origin)
                nonzero_count += select(x != 0.0, statistics.splat(1.0), zero)
            statistics.store_masked(SUM, j, sums)
            statistics.store_masked(SUM_OF_SQUARES, j, squares)
            statistics.store_masked(NONZERO_COUNT, j, nonzero_count)


@entry_point
def accumulate_sparse_statistics(
    column_indices: SourceMatrix, values: Matrix, statistics: Float64Matrix
) -> None:
    """Add the entries of a sparse matrix, given as two (1, entries) arrays, to `statistics` with origin 0."""
    for k in range(values.column_count):
        j, x = column_indices[0, k], float64(values[0, k])
        statistics[SUM, j] += x
        statistics[SUM_OF_SQUARES, j] += x * x
        statistics[NONZERO_COUNT, j] += x != 0


@kernel
def gather_standardized(
    context: KernelContext,
    row_indices: Int64Matrix,
    source: SourceMatrix,
    scaling: Float64Matrix,
    out: Matrix,
    first_column: int,
) -> None:
    """Gather rows as `gather.gather_rows` does, scaling them in float64 before the conversion to `out`."""
    columns = slice(first_column, first_column + out.column_count)
    like_float64 = scaling.splat(0.0)
    source, scaling = source[:, columns], scaling[:, columns]
    for i in range(context.row_start, context.row_stop):
        source.prefetch(row_indices[0, i], 0)
        source.prefetch(row_indices[0, i], source.column_count - 1)
    for i in range(context.row_start, context.row_stop):
        row = row_indices[0, i]
        prefetch_row = row_indices[0, min(i + 2, context.row_stop - 1)]
        for j in range(0, source.column_count, scaling.lane_count):
            source.prefetch(prefetch_row, j)
            x = source.load_strided(row, j, like_float64)
            centered = x - scaling.load_masked(CENTER, j, like_float64)
            out.store(i, j, centered * scaling.load_masked(FACTOR, j, like_float64))
    nan_check = out.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        for j in range(0, out.column_count, out.lane_count):
            nan_check += out.load(i, j) - out.load(i, j)  # 0 for a finite value, and otherwise NaN
    if sum_lanes(nan_check) != 0.0:
        context.has_nonfinite_input = 1
