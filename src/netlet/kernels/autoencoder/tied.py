"""Tied weights: one matrix w that the encoder uses as x w, and the decoder as h wᵀ."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.gemm import MODE_ADD, TILE_ROWS, matmul
from netlet.kernels.matrix import Matrix, PanelMatrix
from netlet.kernels.optimizers import GRADIENT, apply_update
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.vectors import reinterpret


@kernel
def compute_weight_gradient(
    context: KernelContext,
    x: Matrix,
    grad_encoder: Matrix,
    h: Matrix,
    grad_decoder: Matrix,
    w: PanelMatrix,
    scratch: Matrix,
) -> None:
    """Compute xᵀ grad_encoder + grad_decoderᵀ h, from the gradients of the two layers' preactivations.

    If `scratch` has rows, the optimizer step is applied immediately, and the gradient is not stored.
    """
    row_count = context.row_count
    is_fused = scratch.row_count > 0
    j = 0
    input_start, input_stop = partition_range(w.row_count, 4, context.rank, context.thread_count)
    while j < w.column_count:
        panel = w.get_panel(j, w.column_count)
        j_stop = j + panel.column_count
        last_vector_start = (panel.vectors_per_row - 1) * panel.lane_count
        for i in range(input_start, input_stop, TILE_ROWS):
            i_stop = min(i + TILE_ROWS, input_stop)
            block = panel[i:i_stop, :]
            gradient = block.offset_by(GRADIENT * context.buffer_stride)
            if is_fused:
                gradient = scratch.view_padded(context.rank, block.row_count, block.column_count)
            partial_sum = block.make_zeros() if is_fused or context.is_first_pass else gradient
            matmul(
                x[:row_count, i:i_stop].T, grad_encoder[:row_count, j:j_stop], partial_sum, gradient, MODE_ADD
            )
            matmul(
                grad_decoder[:row_count, i:i_stop].T, h[:row_count, j:j_stop], gradient, gradient, MODE_ADD
            )
            for row in range(block.row_count):  # the padding of h is not zero, so clear that of the gradient
                last_vector = gradient.load(row, last_vector_start)
                last_vector = keep_first_lanes(
                    last_vector, block.column_count - last_vector_start, x.splat(0.0)
                )
                gradient.store(row, last_vector_start, last_vector)
            if is_fused:
                apply_update(context, block, gradient, 1, reinterpret(1.0))
        j = j_stop
