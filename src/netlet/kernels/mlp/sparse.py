"""The forward pass and the gradients of a dense layer whose input x is a CSR matrix.

The entries of row r are at row_bounds[r, 0]:row_bounds[r, 1] in `column_indices` and `values`, which are
(1, entries). Each value is multiplied by its column's factor in `scaling`.
"""

from __future__ import annotations

from netlet.kernels.activations import IDENTITY, apply_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, PanelMatrix, SourceMatrix
from netlet.kernels.mlp.scaling import FACTOR
from netlet.kernels.optimizers import GRADIENT, apply_update
from netlet.kernels.vectors import fma, reinterpret, sum_lanes

BLOCK_ROWS = 32  # rows of a weight panel that are updated together
NEXT, ROW, COLUMN, VALUE = range(4)  # the columns of `nodes`, which has a linked-list node for each entry


@kernel
def forward(
    context: KernelContext,
    row_indices: Int64Matrix,
    row_bounds: Int64Matrix,
    column_indices: SourceMatrix,
    values: Matrix,
    scaling: Float64Matrix,
    w: PanelMatrix,
    y: Matrix,
) -> None:
    """Compute y = x w, one panel at a time. In a panel of fewer than four vectors, the last is recomputed."""
    j = 0
    while j < w.column_count:
        panel = w.get_panel(j, w.column_count)
        last_vector_start = (panel.column_count - 1) // y.lane_count * y.lane_count
        j1 = min(y.lane_count, last_vector_start)
        j2 = min(2 * y.lane_count, last_vector_start)
        j3 = min(3 * y.lane_count, last_vector_start)
        for i in range(context.row_start, context.row_stop):
            stop = row_bounds[row_indices[0, i], 1]
            sum0 = sum1 = sum2 = sum3 = y.splat(0.0)
            for entry in range(row_bounds[row_indices[0, i], 0], stop):
                k = column_indices[0, entry]
                x = y.splat(values[0, entry] * scaling[FACTOR, k])
                sum0 = fma(x, panel.load(k, 0), sum0)
                sum1 = fma(x, panel.load(k, j1), sum1)
                sum2 = fma(x, panel.load(k, j2), sum2)
                sum3 = fma(x, panel.load(k, j3), sum3)
            y.store(i, j, sum0)
            y.store(i, j + j1, sum1)
            y.store(i, j + j2, sum2)
            y.store(i, j + j3, sum3)
        j += panel.column_count


@kernel
def add_bias_and_activate(
    context: KernelContext, b: Matrix, y: Matrix, derivative: Matrix, activation_code: int
) -> None:
    """Compute y = f(y + b) and the derivative of f."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, y.column_count, y.lane_count):
            y.store(i, j, y.load(i, j) + b.load(0, j))
        if activation_code != IDENTITY:
            apply_activation(y[i : i + 1, :], derivative[i : i + 1, :], activation_code)


@kernel
def build_entry_lists(
    context: KernelContext,
    row_indices: Int64Matrix,
    row_bounds: Int64Matrix,
    column_indices: SourceMatrix,
    values: Matrix,
    scaling: Float64Matrix,
    nodes: Float64Matrix,
    list_heads: Int64Matrix,
) -> None:
    """Group the entries of the pass into one linked list for each block of BLOCK_ROWS input columns.

    A list ends at the index -1. Threads partition the blocks as they do in `compute_weight_gradient`.
    """
    block_start, block_stop = partition_range(list_heads.column_count, 1, context.rank, context.thread_count)
    for block in range(block_start, block_stop):
        list_heads[0, block] = -1
    node = 0
    for i in range(context.row_count):
        for entry in range(row_bounds[row_indices[0, i], 0], row_bounds[row_indices[0, i], 1]):
            k = column_indices[0, entry]
            block = k // BLOCK_ROWS
            if block_start <= block < block_stop:
                nodes[node, NEXT], nodes[node, ROW], nodes[node, COLUMN] = (
                    list_heads[0, block],
                    i,
                    k % BLOCK_ROWS,
                )
                nodes[node, VALUE] = values[0, entry] * scaling[FACTOR, k]
                list_heads[0, block] = node
            node += 1


@kernel
def compute_weight_gradient(
    context: KernelContext,
    nodes: Float64Matrix,
    list_heads: Int64Matrix,
    grad_preactivation: Matrix,
    w: PanelMatrix,
    scratch: Matrix,
    penalty_sums: Float64Matrix,
) -> None:
    """Compute xᵀ grad_preactivation by blocks. If `scratch` has rows, update w and store no gradient.

    Momentum and the L2 penalty change every weight, so the time is dominated by the memory traffic of the
    weights and their moments. Each block's penalty is added to `penalty_sums` (1, blocks) in the same loop.
    """
    block_start, block_stop = partition_range(list_heads.column_count, 1, context.rank, context.thread_count)
    zero, lane_count = grad_preactivation.splat(0.0), grad_preactivation.lane_count
    for panel_start in range(0, w.column_count, w.panel_width):
        panel = w.get_panel(panel_start, w.column_count)
        for block in range(block_start, block_stop):
            weights = panel[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS, :]
            squares = zero
            gradient = weights.offset_by(GRADIENT * context.buffer_stride)
            if scratch.row_count:
                gradient = scratch.view_padded(context.rank, weights.row_count, weights.column_count)
            for k in range(weights.row_count):
                row_squares = zero
                for j in range(0, weights.column_count, lane_count):
                    row_squares = fma(weights.load(k, j), weights.load(k, j), row_squares)
                    if context.is_first_pass:
                        gradient.store(k, j, zero)
                squares += row_squares
            penalty_sums[0, block] += 0.5 * context.l2_penalty * sum_lanes(squares) * context.row_count
            node = list_heads[0, block]
            while node >= 0:
                i, k = int(nodes[node, ROW]), int(nodes[node, COLUMN])
                x = grad_preactivation.splat(nodes[node, VALUE])
                for j in range(0, weights.column_count, lane_count):
                    gradient.store(
                        k, j, fma(x, grad_preactivation.load(i, panel_start + j), gradient.load(k, j))
                    )
                node = int(nodes[node, NEXT])
            if scratch.row_count:
                apply_update(context, weights, gradient, 1, reinterpret(1.0))


@kernel
def compute_bias_gradient(context: KernelContext, grad_preactivation: Matrix, b: Matrix) -> None:
    """Compute the gradient of b, which is the sum of the rows of `grad_preactivation`."""
    gradient = b.offset_by(GRADIENT * context.buffer_stride)
    start, stop = partition_range(b.column_count, b.lane_count, context.rank, context.thread_count)
    for j in range(start, stop, b.lane_count):
        sums = b.splat(0.0) if context.is_first_pass else gradient.load(0, j)
        for i in range(context.row_count):
            sums += grad_preactivation.load(i, j)
        gradient.store(0, j, sums)
