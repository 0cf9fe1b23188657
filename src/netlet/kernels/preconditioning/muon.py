"""Muon (Jordan et al., 2024): Nesterov momentum, orthogonalized by Newton-Schulz iterations."""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.gemm import transpose
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, PanelMatrix
from netlet.kernels.optimizers import FIRST_MOMENT
from netlet.kernels.preconditioning.blocks import (
    COLUMN_COUNT,
    DECAY,
    OWNER,
    ROW_COUNT,
    apply_step,
    get_block_panel,
    get_scratch_matrix,
    read_gradient,
)
from netlet.kernels.preconditioning.linear_algebra import combine_matrices, multiply_matrices
from netlet.kernels.vectors import fma, reinterpret, sum_lanes

_ITERATION_COUNT = 5
# An iteration maps each singular value s to _LINEAR s + _CUBIC s³ + _QUINTIC s⁵.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_UPDATE_RMS = 0.2  # approximately that of Adam's update, so that both take similar learning rates


@kernel
def _orthogonalize_matrix(x: Matrix, block: Int64Matrix, scratch: Matrix, out: Matrix) -> None:
    """Set `out` to x with its singular values moved from (0, 1] to near 1. x is tall, and is overwritten."""
    size = x.column_count
    gram = get_scratch_matrix(scratch, block, 3, size, size)
    polynomial = get_scratch_matrix(scratch, block, 4, size, size)
    for _ in range(_ITERATION_COUNT):  # the count is odd, so the last product is written to `out`
        multiply_matrices(x.T, x, gram, 0)
        multiply_matrices(gram, gram, polynomial, 0)
        combine_matrices(reinterpret(_CUBIC), gram, reinterpret(_QUINTIC), polynomial, polynomial)
        for i in range(size):
            polynomial[i, i] += _LINEAR
        multiply_matrices(x, polynomial, out, 0)
        x, out = out, x


@kernel
def update_block(
    context: KernelContext, w: PanelMatrix, block: Int64Matrix, settings: Float64Matrix, scratch: Matrix
) -> None:
    """In the last pass of a batch, apply one step of Muon to `block`."""
    if not context.is_last_pass or block[0, OWNER] % context.thread_count != context.rank:
        return
    scratch = scratch[context.rank :, :]
    row_count, column_count = block[0, ROW_COUNT], block[0, COLUMN_COUNT]
    x = get_scratch_matrix(scratch, block, 0, row_count, column_count)
    read_gradient(context, w, block, settings, x)
    one, momentum = reinterpret(1.0), reinterpret(settings[0, DECAY])
    j = 0
    while j < column_count:
        velocity = get_block_panel(w, block, j).offset_by(FIRST_MOMENT * context.buffer_stride)
        columns = x[:, j : j + velocity.column_count]
        combine_matrices(momentum, velocity, one, columns, velocity)
        combine_matrices(momentum, velocity, one, columns, columns)
        j += velocity.column_count

    squares = settings.splat(0.0)  # float64, so that a large float32 gradient does not overflow
    for i in range(row_count):
        for j in range(0, column_count, settings.lane_count):
            values = x.load_masked(i, j, squares)
            squares = fma(values, values, squares)
    inverse_norm = 1.0 / (math.sqrt(sum_lanes(squares)) + context.epsilon)
    combine_matrices(reinterpret(inverse_norm), x, reinterpret(0.0), x, x)

    direction = get_scratch_matrix(scratch, block, 1, row_count, column_count)
    if row_count >= column_count:
        _orthogonalize_matrix(x, block, scratch, direction)
    else:
        tall = get_scratch_matrix(scratch, block, 2, column_count, row_count)
        tall_direction = get_scratch_matrix(scratch, block, 0, column_count, row_count)
        transpose(x, tall)
        _orthogonalize_matrix(tall, block, scratch, tall_direction)
        transpose(tall_direction, direction)
    scale = _UPDATE_RMS * math.sqrt(max(row_count, column_count))
    apply_step(context, w, block, settings, direction, reinterpret(scale))
