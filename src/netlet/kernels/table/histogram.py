"""Weighted histograms of all the columns of a binned table."""

from __future__ import annotations

from netlet.kernels.compiler import entry_point
from netlet.kernels.matrix import Matrix, SourceMatrix


@entry_point
def accumulate_histograms(bins: SourceMatrix, values: Matrix, sums: Matrix, max_bin_count: int) -> None:
    """Add values[i] to sums[max_bin_count * column + bins[i, column]], for each row i and each column.

    The rows of `values` and `sums` must be padded.
    """
    for column in range(bins.column_count):
        for i in range(bins.row_count):
            row = max_bin_count * column + bins[i, column]
            for j in range(0, values.column_count, values.lane_count):
                sums.store(row, j, sums.load(row, j) + values.load(i, j))
