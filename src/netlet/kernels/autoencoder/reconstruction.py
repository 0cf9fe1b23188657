"""The reconstruction error of an autoencoder, and the clipping of its latent representation."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Matrix
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.vectors import clamp_max, clamp_min, sum_lanes

LOWER_BOUND, UPPER_BOUND = range(2)  # the rows of `bounds`


@kernel
def clip_latent(context: KernelContext, latent: Matrix, bounds: Matrix) -> None:
    """Clip each column of `latent` (rows, units) to its `bounds` (2, units), in place."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, latent.column_count, latent.lane_count):
            x = clamp_min(latent.load(i, j), bounds.load(LOWER_BOUND, j))
            latent.store(i, j, clamp_max(x, bounds.load(UPPER_BOUND, j)))


@kernel
def compute_squared_errors(context: KernelContext, y: Matrix, targets: Matrix, row_sums: Matrix) -> None:
    """Replace y by (y - targets)², and write the sum of each row to `row_sums` (rows, 1)."""
    zero = y.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        sums = zero
        for j in range(0, y.column_count, y.lane_count):
            residual = keep_first_lanes(y.load(i, j) - targets.load(i, j), y.column_count - j, zero)
            y.store(i, j, residual * residual)
            sums += residual * residual
        row_sums[i, 0] = sum_lanes(sums)
