"""Accumulators for the L2 penalty and for per-output losses. One task computes each sum, in a fixed order."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.losses import evaluate_elementwise_loss
from netlet.kernels.matrix import Float64Matrix, Matrix
from netlet.kernels.vectors import fma


@kernel
def accumulate_penalty(
    context: KernelContext, squared_norms: Float64Matrix, penalty_sum: Float64Matrix
) -> None:
    """Add the L2 penalty times the batch's row count to penalty_sum[0, 0], given the weights' norms."""
    if context.rank == 0 and context.is_last_pass:
        squared_norm = 0.0
        for i in range(squared_norms.column_count):
            squared_norm += squared_norms[0, i]
        penalty_sum[0, 0] += 0.5 * context.l2_penalty * squared_norm * context.batch_row_count


@kernel
def accumulate_output_losses(
    context: KernelContext,
    y: Matrix,
    targets: Matrix,
    sample_weights: Matrix,
    loss_sums: Matrix,
    loss_code: int,
) -> None:
    """Add each output's weighted loss, summed over the rows of the pass, to `loss_sums` (1, outputs)."""
    for j in range(0, y.column_count * (context.rank == 0), y.lane_count):
        sums = y.splat(0.0)
        for i in range(context.row_count):
            term = evaluate_elementwise_loss(
                loss_code, y.load(i, j), targets.load(i, j), context.loss_parameter
            )[0]
            sums = fma(term, sample_weights[0, i], sums)
        loss_sums.store(0, j, loss_sums.load(0, j) + sums)
