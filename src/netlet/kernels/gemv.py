"""Matrix-vector products for a dense layer with one unit, which would use only one lane in `gemm`.

The weights are a column, so they are first copied to a scratch row. Vectors then run along the inputs.
"""

from __future__ import annotations

from netlet.kernels.activations import IDENTITY, apply_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.gemm import MODE_ADD, matmul
from netlet.kernels.matrix import PANEL_VECTORS, Matrix, PanelMatrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.vectors import fma, sum_lanes


@kernel
def _copy_column_to_row(w: PanelMatrix, row: Matrix) -> None:
    """Copy the only column of w to `row`, and set the padding of `row` to zero."""
    row.store(0, (w.row_count - 1) // row.lane_count * row.lane_count, row.splat(0.0))
    column = w.get_panel(0, 1)
    for k in range(w.row_count):
        row[0, k] = column[k, 0]


@kernel
def forward(
    context: KernelContext,
    x: Matrix,
    w: PanelMatrix,
    b: Matrix,
    y: Matrix,
    derivative: Matrix,
    activation_code: int,
    scratch: Matrix,
) -> None:
    """Compute y = f(x w + b) and the derivative of f."""
    weight_row = scratch.view_padded(context.rank, 1, w.row_count)
    zero = x.splat(0.0)
    _copy_column_to_row(w, weight_row)
    for i in range(context.row_start, context.row_stop):
        sums = zero
        for k in range(0, w.row_count, x.lane_count):
            sums = fma(x.load_masked(i, k, zero), weight_row.load(0, k), sums)
        y.store(i, 0, keep_first_lanes(x.splat(sum_lanes(sums) + b[0, 0]), 1, zero))
    if activation_code != IDENTITY and context.row_start < context.row_stop:
        start, stop = context.row_start, context.row_stop
        apply_activation(y[start:stop, :], derivative[start:stop, :], activation_code)


@kernel
def backward(
    context: KernelContext,
    grad_preactivation: Matrix,
    w: PanelMatrix,
    grad_input: Matrix,
    scratch: Matrix,
    has_derivative: int,
) -> None:
    """Compute grad_input = grad_preactivation wᵀ.

    If `has_derivative`, `grad_input` holds the previous layer's activation derivative, to be multiplied in.
    """
    weight_row = scratch.view_padded(context.rank, 1, w.row_count)
    _copy_column_to_row(w, weight_row)
    for i in range(context.row_start, context.row_stop):
        for k in range(0, w.row_count, grad_input.lane_count):
            gradient = weight_row.load(0, k) * grad_preactivation[i, 0]
            grad_input.store(i, k, gradient * grad_input.load(i, k) if has_derivative else gradient)


@kernel
def compute_partial_gradients(
    context: KernelContext, x: Matrix, grad_preactivation: Matrix, partial_sums: Matrix, is_early_call: int
) -> None:
    """Set each row of `partial_sums` (2, inputs + 1) to grad_preactivationᵀ [x, 1] over half of the samples.

    A program calls it twice. With two threads, each sums its rows in the early call, during the backward
    pass. With any other thread count, task 0 sums both halves in the later call.
    """
    if is_early_call != (context.thread_count == 2):
        return
    panel_width = PANEL_VECTORS * x.lane_count
    input_count = x.column_count
    for half in range(context.rank, context.rank + 1) if is_early_call else range(2 * (context.rank == 0)):
        start, stop = partition_range(context.row_count, 1, half, 2)
        for j in range(0, input_count * (start < stop), panel_width):
            out = partial_sums[half : half + 1, j : min(j + panel_width, input_count)]
            matmul(grad_preactivation[start:stop, :].T, x[start:stop, j:], out.make_zeros(), out, MODE_ADD)
        partial_sums[half, input_count] = 0.0
        for i in range(start, stop):
            partial_sums[half, input_count] += grad_preactivation[i, 0]


@kernel
def reduce_partial_gradients(context: KernelContext, partial_sums: Matrix, w: PanelMatrix, b: Matrix) -> None:
    """Add the rows of `partial_sums` to get the gradients of w and b. Without a bias, b has no rows."""
    grad_w = w.get_panel(0, 1).offset_by(GRADIENT * context.buffer_stride)
    grad_b = b.offset_by(GRADIENT * context.buffer_stride)
    for k in range((w.row_count + b.row_count) * (context.rank == 0)):
        gradient = grad_w[k:, :] if k < w.row_count else grad_b
        pass_sum = partial_sums[0, k] + partial_sums[1, k] if context.row_count > 1 else partial_sums[0, k]
        gradient[0, 0] = pass_sum if context.is_first_pass else pass_sum + gradient[0, 0]
