"""The forward pass and the gradients of a dense layer, y = f(x w + b).

x is (rows, inputs), w is (inputs, units) and b is (1, units). `grad_preactivation` is the gradient of the
loss with respect to x w + b. `split` is one of the SPLIT_* constants in `context`.
"""

from __future__ import annotations

from netlet.kernels.activations import IDENTITY, apply_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import (
    SPLIT_ADD_PARTIAL,
    SPLIT_COLUMNS,
    SPLIT_ROWS,
    SPLIT_STORE_PARTIAL,
    KernelContext,
    get_prefetch_queue,
    partition_range,
    partition_rows,
)
from netlet.kernels.gemm import MODE_ADD, MODE_MULTIPLY, TILE_ROWS, matmul_with_prefetch, transpose
from netlet.kernels.matrix import PANEL_VECTORS, Matrix, PanelMatrix
from netlet.kernels.optimizers import GRADIENT, apply_update
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, reinterpret, select

_PARTIAL_SUM_STORED = -1


@formula
def _partition_matrix(
    split: Scalar, out: Matrix, row_alignment: Scalar, rank: Scalar, rank_count: Scalar
) -> tuple[Scalar, ...]:
    """Return (row start, row stop, column start, column stop) of the block of `out` that `rank` computes."""
    row_range = partition_rows(split, out.row_count, row_alignment, rank, rank_count)
    column_range = partition_range(out.column_count, out.lane_count, rank, rank_count)
    by_columns = (0, out.row_count, *column_range)
    by_rows = (*row_range, 0, out.column_count)
    return tuple(select(split == SPLIT_COLUMNS, *bounds) for bounds in zip(by_columns, by_rows, strict=True))


@kernel
def forward(
    context: KernelContext,
    x: Matrix,
    w: PanelMatrix,
    b: Matrix,
    y: Matrix,
    derivative: Matrix,
    activation_code: int,
    split: int,
) -> None:
    """Compute y = f(x w + b) and the derivative of f. Each block is activated while it is in the L1 cache."""
    row_start, row_stop, j, column_stop = _partition_matrix(
        split, y[: context.row_count, :], 1, context.rank, context.thread_count
    )
    queue = get_prefetch_queue(context.queue_address)
    while j < column_stop:
        panel = w.get_panel(j, column_stop)
        j_stop = j + panel.column_count
        for i in range(row_start, row_stop, TILE_ROWS):
            i_stop = min(i + TILE_ROWS, row_stop)
            matmul_with_prefetch(
                x[i:i_stop, :], panel, b[:, j:j_stop].broadcast_row(), y[i:i_stop, j:j_stop], MODE_ADD, queue
            )
            if activation_code != IDENTITY:
                apply_activation(y[i:i_stop, j:j_stop], derivative[i:i_stop, j:j_stop], activation_code)
        j = j_stop


@kernel
def add_and_activate(
    context: KernelContext, y: Matrix, addend: Matrix, derivative: Matrix, activation_code: int
) -> None:
    """Compute y = f(y + addend), as for a layer that sums each half of its inputs separately."""
    for tile_start in range(context.row_start, context.row_stop, TILE_ROWS):
        tile_stop = min(tile_start + TILE_ROWS, context.row_stop)
        for i in range(tile_start, tile_stop):
            for j in range(0, y.column_count, y.lane_count):
                y.store(i, j, y.load(i, j) + addend.load(i, j))
        if activation_code != IDENTITY:
            apply_activation(y[tile_start:tile_stop, :], derivative[tile_start:tile_stop, :], activation_code)


@kernel
def backward(
    context: KernelContext,
    grad_preactivation: Matrix,
    w: PanelMatrix,
    grad_input: Matrix,
    scratch: Matrix,
    mode: int,
    split: int,
) -> None:
    """Compute grad_input = grad_preactivation wᵀ.

    In MODE_MULTIPLY, `grad_input` holds the previous layer's activation derivative, which is multiplied in.
    """
    row_start, row_stop, column_start, column_stop = _partition_matrix(
        split, grad_input[: context.row_count, :], 1, context.rank, context.thread_count
    )
    block_width = PANEL_VECTORS * grad_input.lane_count
    for i in range(column_start, column_stop, block_width):
        block = grad_input[row_start:row_stop, i : min(i + block_width, column_stop)]
        w_transposed = scratch.view_padded(context.rank, w.column_count, block.column_count)
        j = 0
        while j < w.column_count:
            panel = w.get_panel(j, w.column_count)
            transpose(panel[i : i + block.column_count, :], w_transposed[j:, :])
            j += panel.column_count
        operand = block if mode == MODE_MULTIPLY else block.make_zeros()
        queue = get_prefetch_queue(context.queue_address)
        matmul_with_prefetch(
            grad_preactivation[row_start:row_stop, :], w_transposed, operand, block, mode, queue
        )


@kernel
def _compute_block_gradient(
    context: KernelContext,
    left: Matrix,
    right: Matrix,
    w: Matrix,
    scratch: Matrix,
    applies_decay: int,
    first_half_size: int,
) -> None:
    """Compute left @ right, the gradient of the block w. If `scratch` has rows, update w and store nothing.

    `first_half_size` is the number of samples that are summed separately first, or _PARTIAL_SUM_STORED if
    another thread has already stored the sum over its samples.
    """
    is_fused = scratch.row_count > 0
    stored_gradient = w.offset_by(GRADIENT * context.buffer_stride)
    queue = get_prefetch_queue(context.queue_address)
    gradient = scratch.view_padded(context.rank, w.row_count, w.column_count) if is_fused else stored_gradient
    partial_sum = (
        w.make_zeros()
        if context.is_first_pass and first_half_size != _PARTIAL_SUM_STORED
        else stored_gradient
    )
    if first_half_size > 0:
        matmul_with_prefetch(left[:, :first_half_size], right, partial_sum, gradient, MODE_ADD, queue)
        left, right, partial_sum = left[:, first_half_size:], right[first_half_size:, :], gradient
    matmul_with_prefetch(left, right, partial_sum, gradient, MODE_ADD, queue)
    if is_fused:
        apply_update(context, w, gradient, applies_decay, reinterpret(1.0))


@kernel
def compute_gradients(
    context: KernelContext,
    x: Matrix,
    grad_preactivation: Matrix,
    w: PanelMatrix,
    b: Matrix,
    scratch: Matrix,
    split: int,
) -> None:
    """Compute the gradients xᵀ grad_preactivation of w and 1ᵀ grad_preactivation of b.

    b has no rows if the layer has no bias. If `scratch` has rows, the optimizer step is applied immediately.

    With SPLIT_ADD_PARTIAL, each half of the samples is summed separately, so two threads need not exchange
    their rows. In the preceding phase, with SPLIT_STORE_PARTIAL, each of the two stores the sum over its
    half for the weights that the other one updates.
    """
    start, stop = 0, context.row_count
    owner_rank, first_half_size = context.rank, 0
    if split >= SPLIT_STORE_PARTIAL and stop > 1 and context.thread_count == 2:
        start, stop = context.row_start, context.row_stop
        owner_rank, first_half_size = (
            (1 - owner_rank, 0) if split == SPLIT_STORE_PARTIAL else (owner_rank, _PARTIAL_SUM_STORED)
        )
    elif split == SPLIT_STORE_PARTIAL:
        return
    elif split == SPLIT_ADD_PARTIAL and stop > 1:
        first_half_size = (stop + 1) // 2
    weight_shape = x.make_ones(x.column_count, w.column_count)
    weight_split = SPLIT_ROWS if split >= SPLIT_STORE_PARTIAL else split
    input_start, input_stop, j, unit_stop = _partition_matrix(
        weight_split, weight_shape, 4, owner_rank, context.thread_count
    )
    while j < unit_stop:
        panel = w.get_panel(j, unit_stop)
        j_stop = j + panel.column_count
        right = grad_preactivation[start:stop, j:j_stop]
        for i in range(input_start, input_stop, TILE_ROWS):
            i_stop = min(i + TILE_ROWS, input_stop)
            left = x[start:stop, i:i_stop].T
            _compute_block_gradient(context, left, right, panel[i:i_stop, :], scratch, 1, first_half_size)
        if b.row_count and (split == SPLIT_COLUMNS or owner_rank == context.thread_count - 1):
            ones = x.make_ones(1, right.row_count)
            _compute_block_gradient(context, ones, right, b[:, j:j_stop], scratch, 0, first_half_size)
        j = j_stop
