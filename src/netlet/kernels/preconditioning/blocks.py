"""Access to one block of a weight matrix: its location, its gradient, its update and its scratch matrices."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Float64Bits, Float64Matrix, Int64Matrix, Matrix, PanelMatrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.preconditioning.linear_algebra import combine_matrices
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, clamp_min, reinterpret

# The columns of `block`, which has one row. The task of rank OWNER modulo the thread count updates the block.
ROW_START, COLUMN_START, ROW_COUNT, COLUMN_COUNT, OWNER = range(5)
# The columns of `settings`, which has one row. DECAY is Muon's momentum, or the decay of SOAP's statistics.
RATE_FACTOR, APPLIES_DECAY, DECAY, REFRESH_PERIOD = range(4)
SCRATCH_MATRIX_COUNT = 8


def compute_row_stride(column_count: Scalar) -> Scalar:
    """Return a row stride in elements that is an odd multiple of 16, which limits cache set conflicts."""
    return (column_count + 15) & -16 | 16


@formula
def get_scratch_matrix(
    scratch: Matrix, block: Int64Matrix, index: Scalar, row_count: Scalar, column_count: Scalar
) -> Matrix:
    """Return scratch matrix `index` in the first row of `scratch`. No side may exceed the block's longest."""
    size = clamp_min(block[0, ROW_COUNT], block[0, COLUMN_COUNT])
    stride = compute_row_stride(size)
    return Matrix(scratch.offset_by(index * size * stride).data, row_count, column_count, stride, 1)


@formula
def get_block_panel(w: PanelMatrix, block: Int64Matrix, j: Scalar) -> Matrix:
    """Return the weights of `block` from its column j to its end, or to the end of the panel of w."""
    row_start, column_start = block[0, ROW_START], block[0, COLUMN_START]
    panel = w.get_panel(column_start + j, column_start + block[0, COLUMN_COUNT])
    return panel[row_start : row_start + block[0, ROW_COUNT], 0 : panel.column_count]  # type: ignore[no-any-return]


@kernel
def read_gradient(
    context: KernelContext, w: PanelMatrix, block: Int64Matrix, settings: Float64Matrix, out: Matrix
) -> None:
    """Set `out` to the clipped gradient of `block`, plus the gradient of the L2 penalty."""
    l2_penalty = reinterpret(context.l2_penalty * settings[0, APPLIES_DECAY])
    j = 0
    while j < out.column_count:
        panel = get_block_panel(w, block, j)
        gradient = panel.offset_by(GRADIENT * context.buffer_stride)
        j_stop = j + panel.column_count
        combine_matrices(reinterpret(context.clip_factor), gradient, l2_penalty, panel, out[:, j:j_stop])
        j = j_stop


@kernel
def apply_step(
    context: KernelContext,
    w: PanelMatrix,
    block: Int64Matrix,
    settings: Float64Matrix,
    direction: Matrix,
    scale: Float64Bits,
) -> None:
    """Apply decoupled weight decay to `block`, and subtract the learning rate times `scale` * `direction`."""
    rate = context.learning_rate * settings[0, RATE_FACTOR]
    weight_factor = reinterpret(1.0 - rate * context.weight_decay * settings[0, APPLIES_DECAY])
    j = 0
    while j < direction.column_count:
        panel = get_block_panel(w, block, j)
        combine_matrices(
            reinterpret(-rate * reinterpret(scale)), direction[:, j:], weight_factor, panel, panel
        )
        j += panel.column_count
