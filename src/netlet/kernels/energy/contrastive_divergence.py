"""One update of a Bernoulli RBM with the centered gradient (Melchior, Fischer and Wiskott, 2016).

Let μ and λ be the visible and hidden offsets, and s the step size of a row, which is positive for data and
negative for Markov chains. Summing over the rows,

    ΔW = Σ s (v - μ)ᵀ (h - λ)      Δb = Σ s (v - μ) - ΔW λ      Δc = Σ s (h - λ) - μ ΔW

Subtracting μ would destroy the sparsity of v. So data rows and chain rows are interleaved below one extra
row, in the stacks V = [μ; v] and H = [-Σ s (h - λ); s (h - λ)], and ΔW = Vᵀ H is one sparse product.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.energy.partitioning import PARTITION_ALIGNMENT
from netlet.kernels.energy.sampling import BIAS, zero_padding
from netlet.kernels.energy.sparse_gemm import sparse_matmul
from netlet.kernels.gemm import transpose
from netlet.kernels.matrix import Float64Bits, Matrix
from netlet.kernels.vectors import fma, reinterpret, sum_lanes

# The values of `row_offset`: row i of the batch is at index 2 i + row_offset in a stack.
DATA_OFFSET, CHAIN_OFFSET = 1, 2
MEAN_ACTIVATION, SPARSITY_GRADIENT = 0, 1  # the rows of `hidden_statistics`
_AVERAGING_WINDOW = 1000  # the time constant of MEAN_ACTIVATION, in rows
BLOCK_ROWS = 64  # rows of the weights that are updated together


@kernel
def stack_visible(
    context: KernelContext, v: Matrix, v_stack: Matrix, offset_dots: Matrix, row_offset: int
) -> None:
    """Write the rows of v to V, or to one partition of its columns, and each (v - μ)·μ to `offset_dots`."""
    for i in range(context.row_start, context.row_stop):
        products = v.splat(0.0)
        for j in range(0, v.column_count, v.lane_count):
            v_stack.store(2 * i + row_offset, j, v.load(i, j))
            products = fma(v.load(i, j) - v_stack.load(0, j), v_stack.load(0, j), products)
        offset_dots[0, 2 * i + row_offset] = sum_lanes(products)


@kernel
def stack_hidden(
    context: KernelContext,
    h: Matrix,
    hidden_offsets: Matrix,
    h_stack: Matrix,
    offset_dots: Matrix,
    bias_factors: Matrix,
    row_offset: int,
) -> None:
    """Write the rows s (h - λ) to H, and each row's coefficients in the bias updates to `bias_factors`.

    They satisfy Δb = Σ bias_factors[0] (v - μ) and Δc = Σ bias_factors[1] H. `offset_dots` has one row for
    each partition of the visible layer.
    """
    s = (context.learning_rate if row_offset == DATA_OFFSET else -context.learning_rate) / context.batch_size
    for i in range(context.row_start, context.row_stop):
        row = 2 * i + row_offset
        products = h.splat(0.0)
        hidden_factor = 1.0
        for j in range(0, h.column_count, h.lane_count):
            term = (h.load(i, j) - hidden_offsets.load(0, j)) * s
            h_stack.store(row, j, term)
            products = fma(term, hidden_offsets.load(0, j), products)
        for partition in range(offset_dots.row_count):
            hidden_factor -= offset_dots[partition, row]
        bias_factors[0, row] = s - sum_lanes(products)
        bias_factors[1, row] = hidden_factor


@kernel
def reduce_hidden(
    context: KernelContext,
    h: Matrix,
    h_stack: Matrix,
    hidden_statistics: Matrix,
    sparsity_target: Float64Bits,
    sparsity_cost: Float64Bits,
) -> None:
    """Compute row 0 of H, the moving average of h, and the gradient of c toward `sparsity_target`."""
    start, stop = partition_range(h.column_count, h.lane_count, context.rank, context.thread_count)
    for j in range(start, stop, h.lane_count):
        stack_sum, h_sum = h.splat(0.0), h.splat(0.0)
        for i in range(context.row_count):
            stack_sum += h_stack.load(2 * i + DATA_OFFSET, j) + h_stack.load(2 * i + CHAIN_OFFSET, j)
            h_sum += h.load(i, j)
        batch_mean = h_sum / context.row_count
        moving_mean = hidden_statistics.load(MEAN_ACTIVATION, j)
        h_stack.store(0, j, -stack_sum)
        deviation = batch_mean - moving_mean
        update_rate = context.row_count / (context.row_count + _AVERAGING_WINDOW)
        hidden_statistics.store(MEAN_ACTIVATION, j, fma(deviation, update_rate, moving_mean))
        deficit = reinterpret(sparsity_target) - batch_mean
        gradient = deficit * (reinterpret(sparsity_cost) * context.row_count / context.batch_size)
        hidden_statistics.store(SPARSITY_GRADIENT, j, zero_padding(gradient, h.column_count - j))


@kernel
def update_hidden_bias(
    context: KernelContext, h_stack: Matrix, bias_factors: Matrix, hidden_statistics: Matrix, hidden: Matrix
) -> None:
    """Add Δc and the sparsity step to c. Threads partition the hidden units as they do in `reduce_hidden`."""
    start, stop = partition_range(
        h_stack.column_count, h_stack.lane_count, context.rank, context.thread_count
    )
    for j in range(start, stop, h_stack.lane_count):
        increment = hidden_statistics.load(SPARSITY_GRADIENT, j) * context.learning_rate
        for i in range(1, 2 * context.row_count + 1):
            increment = fma(h_stack.load(i, j), bias_factors[1, i], increment)
        hidden.store(BIAS, j, hidden.load(BIAS, j) + increment)


@kernel
def update_visible_parameters(
    context: KernelContext,
    v_stack: Matrix,
    h_stack: Matrix,
    bias_factors: Matrix,
    w: Matrix,
    visible: Matrix,
    scratch: Matrix,
) -> None:
    """Add Δb to b, apply weight decay to W, and add Vᵀ H to W.

    A task updates the same fraction of the visible units as it owns of the rows.
    """
    start, _ = partition_range(w.row_count, PARTITION_ALIGNMENT, context.row_start, context.row_count)
    stop, _ = partition_range(w.row_count, PARTITION_ALIGNMENT, context.row_stop, context.row_count)
    stack_height = 2 * context.row_count + 1
    decay_factor = -context.learning_rate * context.weight_decay
    for j in range(start, stop, v_stack.lane_count):
        data_sum, chain_sum = v_stack.splat(0.0), v_stack.splat(0.0)
        mu = v_stack.load(0, j)
        for i in range(0, stack_height - 1, 2):
            data_row, chain_row = i + DATA_OFFSET, i + CHAIN_OFFSET
            data_sum = fma(v_stack.load(data_row, j) - mu, bias_factors[0, data_row], data_sum)
            chain_sum = fma(v_stack.load(chain_row, j) - mu, bias_factors[0, chain_row], chain_sum)
        visible.store(BIAS, j, visible.load(BIAS, j) + (data_sum + chain_sum))
    for i in range(start, stop, BLOCK_ROWS):
        block = w[i : min(i + BLOCK_ROWS, stop), :]
        for k in range(block.row_count * (decay_factor != 0.0)):
            for j in range(0, w.column_count, w.lane_count):
                block.store(k, j, fma(block.load(k, j), decay_factor, block.load(k, j)))
        v_transposed = scratch.view_padded(context.rank, block.row_count, stack_height)
        transpose(v_stack[:stack_height, i : i + block.row_count], v_transposed)
        sparse_matmul(v_transposed, h_stack[:stack_height, :], block, block)
