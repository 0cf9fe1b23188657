"""One update of a Gaussian RBM, which is trained on the standardized u = (v - m) / σ and s = h - ½:

    E = |u|² / 2 - u W s - c s

In this form the parameters m, ln σ, W and c have similar scales and are nearly decoupled. The Markov chains
use the natural parameters, E = Σ precision v² / 2 - bias v - v W' h - c' h, which are recomputed after each
step. The stacks interleave data rows and chain rows as in `contrastive_divergence`.
"""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.energy.contrastive_divergence import (
    BLOCK_ROWS,
    CHAIN_OFFSET,
    DATA_OFFSET,
    SPARSITY_GRADIENT,
)
from netlet.kernels.energy.partitioning import PARTITION_ALIGNMENT
from netlet.kernels.energy.sampling import BIAS, PRECISION, zero_padding
from netlet.kernels.energy.sparse_gemm import sparse_matmul
from netlet.kernels.gemm import MODE_ADD, matmul
from netlet.kernels.matrix import PANEL_VECTORS, Matrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.vectors import fma, sqrt, sum_lanes

CENTER, LOG_STD = 0, 1  # the rows of `scaling`: m and ln σ
# The minimum σ, relative to the column's standard deviation. Few distinct values would drive σ to zero.
MIN_STD = 0.02
_MIN_LOG_STD = math.log(MIN_STD)


@kernel
def stack_visible(
    context: KernelContext, v: Matrix, scaling: Matrix, visible: Matrix, u_stack: Matrix, row_offset: int
) -> None:
    """Write the rows u = (v - m) / σ to `u_stack`."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, v.column_count, v.lane_count):
            centered = v.load(i, j) - scaling.load(CENTER, j)
            u_stack.store(2 * i + row_offset, j, centered * sqrt(visible.load(PRECISION, j)))


@kernel
def stack_hidden(context: KernelContext, h: Matrix, s_stack: Matrix, row_offset: int) -> None:
    """Write the rows s = h - ½ to `s_stack`, times -1 / batch_size for data and 1 / batch_size for chains."""
    factor = (-1.0 if row_offset == DATA_OFFSET else 1.0) / context.batch_size
    for i in range(context.row_start, context.row_stop):
        for j in range(0, h.column_count, h.lane_count):
            s_stack.store(
                2 * i + row_offset, j, zero_padding((h.load(i, j) - 0.5) * factor, h.column_count - j)
            )


@kernel
def compute_gradients(
    context: KernelContext,
    u_stack: Matrix,
    s_stack: Matrix,
    hidden_statistics: Matrix,
    w: Matrix,
    scaling: Matrix,
    c: Matrix,
) -> None:
    """Compute the gradients of W, m, ln σ and c.

    They are the chain mean minus the data mean of u sᵀ, (u - W s) / σ, u (u - W s) and s, respectively.
    """
    grad_w = w.offset_by(GRADIENT * context.buffer_stride)
    grad_scaling = scaling.offset_by(GRADIENT * context.buffer_stride)
    start, stop = partition_range(w.row_count, PARTITION_ALIGNMENT, context.rank, context.thread_count)
    stack_height = 2 * context.row_count + 1
    panel_width = PANEL_VECTORS * w.lane_count
    for block_start in range(start, stop, BLOCK_ROWS):
        for j in range(0, w.column_count, panel_width):
            out = grad_w[block_start : min(block_start + BLOCK_ROWS, stop), j : j + panel_width]
            u_transposed = u_stack[1:stack_height, block_start:].T
            matmul(
                u_transposed, s_stack[1:stack_height, j : j + panel_width], out.make_zeros(), out, MODE_ADD
            )

    # The terms u and u².
    for i in range(start, stop, w.lane_count):
        sums, squares = w.splat(0.0), w.splat(0.0)
        for row in range(0, stack_height - 1, 2):
            u_data, u_chain = u_stack.load(row + DATA_OFFSET, i), u_stack.load(row + CHAIN_OFFSET, i)
            sums += u_chain - u_data
            squares = fma(u_chain - u_data, u_chain + u_data, squares)
        grad_scaling.store(CENTER, i, sums / context.batch_size)
        grad_scaling.store(LOG_STD, i, squares / context.batch_size)

    # The terms -W s and -u W s. Row 0 of `s_stack` is minus the sum of its other rows.
    for i in range(start, stop):
        center_terms, log_std_terms = w.splat(0.0), w.splat(0.0)
        for j in range(0, w.column_count, w.lane_count):
            center_terms = fma(w.load(i, j), s_stack.load(0, j), center_terms)
            log_std_terms = fma(w.load(i, j), grad_w.load(i, j), log_std_terms)
        grad_scaling[CENTER, i] = (grad_scaling[CENTER, i] + sum_lanes(center_terms)) * math.exp(
            -scaling[LOG_STD, i]
        )
        grad_scaling[LOG_STD, i] -= sum_lanes(log_std_terms)

    for j in range(0, c.column_count * (context.rank == context.thread_count - 1), c.lane_count):
        grad_c = c.offset_by(GRADIENT * context.buffer_stride)
        grad_c.store(0, j, -(s_stack.load(0, j) + hidden_statistics.load(SPARSITY_GRADIENT, j)))


@kernel
def compute_natural_parameters(
    context: KernelContext,
    w: Matrix,
    scaling: Matrix,
    natural_w: Matrix,
    visible: Matrix,
    negated_center: Matrix,
) -> None:
    """Clamp σ to MIN_STD, and compute W' = W / σ, precision = 1 / σ², bias = m / σ² - Σ W' / 2, and -m."""
    start, stop = partition_range(w.row_count, PARTITION_ALIGNMENT, context.rank, context.thread_count)
    for i in range(start, stop):
        scaling[LOG_STD, i] = max(scaling[LOG_STD, i], _MIN_LOG_STD)
        inverse_std = math.exp(-scaling[LOG_STD, i])
        sums = w.splat(0.0)
        for j in range(0, w.column_count, w.lane_count):
            natural_w.store(i, j, w.load(i, j) * inverse_std)
            sums += natural_w.load(i, j)
        visible[PRECISION, i], negated_center[0, i] = inverse_std * inverse_std, -scaling[CENTER, i]
        visible[BIAS, i] = scaling[CENTER, i] * inverse_std * inverse_std - 0.5 * sum_lanes(sums)


@kernel
def compute_natural_hidden_bias(
    context: KernelContext, negated_center: Matrix, natural_w: Matrix, c: Matrix, hidden: Matrix
) -> None:
    """Compute c' = c - m W', into the first row of `hidden`."""
    start, stop = partition_range(c.column_count, c.lane_count, context.rank, context.thread_count)
    sparse_matmul(negated_center, natural_w[:, start:stop], c[:, start:stop], hidden[:1, start:stop])
