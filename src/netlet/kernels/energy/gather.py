"""Copy data into the Markov chains of a sampler, and accumulate their states."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.energy.sparse_gemm import get_replica_range
from netlet.kernels.matrix import Int64Matrix, Matrix, SourceMatrix
from netlet.kernels.vectors import select


@kernel
def gather_sparse_rows(
    context: KernelContext,
    row_indices: Int64Matrix,
    row_starts: Int64Matrix,
    column_indices: Int64Matrix,
    values: SourceMatrix,
    first_column: int,
    out: Matrix,
) -> None:
    """Densify the selected rows of a CSR matrix, from `first_column` on. Its three arrays are (1, n)."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, out.column_count, out.lane_count):
            out.store(i, j, out.splat(0.0))
        for k in range(row_starts[0, row_indices[0, i]], row_starts[0, row_indices[0, i] + 1]):
            if 0 <= column_indices[0, k] - first_column < out.column_count:
                out[i, column_indices[0, k] - first_column] = values[0, k]


@kernel
def clamp_observed(context: KernelContext, observed: Matrix, states: Matrix) -> None:
    """Copy the values of each row of `observed` that are not NaN to the states of all that row's replicas."""
    start, stop = get_replica_range(states, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        row = i // (states.row_count // context.capacity)
        for j in range(0, states.column_count, states.lane_count):
            value = observed.load(row, j)
            states.store(i, j, select(value == value, value, states.load(i, j)))


@kernel
def accumulate_states(context: KernelContext, x: Matrix, sums: Matrix, burn_in_steps: int) -> None:
    """Add x to `sums`, except in the first `burn_in_steps` steps."""
    for i in range(context.row_start, context.row_stop * (context.optimizer_step >= burn_in_steps)):
        for j in range(0, x.column_count, x.lane_count):
            sums.store(i, j, sums.load(i, j) + x.load(i, j))
