"""The sparsity penalty, which keeps the mean activation a of each sigmoid unit at a target ρ."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.matrix import Float64Bits, Matrix
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.vectors import clamp_max, clamp_min, fma, reinterpret

# In each step, λ grows by _MULTIPLIER_RATE * min((a - ρ) / (ρ (1 - ρ)), _MAX_RELATIVE_EXCESS).
_MULTIPLIER_RATE = 0.02
_MAX_RELATIVE_EXCESS = 4.0


@kernel
def add_penalty_gradient(
    context: KernelContext,
    h: Matrix,
    grad_preactivation: Matrix,
    multipliers: Matrix,
    target: Float64Bits,
    weight: Float64Bits,
) -> None:
    """Add the gradient of weight Σ (KL(ρ ‖ a) + λ a) to `grad_preactivation`, and update the multipliers λ.

    a is the batch mean of h = σ(z). KL = ρ ln(ρ / a) + (1 - ρ) ln((1 - ρ) / (1 - a)), whose derivative with
    respect to a is (a - ρ) / (a (1 - a)). With KL alone, a would converge above the target, by an amount that
    depends on the data. So, as in the method of multipliers, a unit's λ grows while a exceeds ρ. Threads
    partition the columns, so the summation order of each mean is fixed.
    """
    zero = h.splat(0.0)
    rho = reinterpret(target)
    factor = reinterpret(weight) / context.batch_row_count
    multiplier_rate = _MULTIPLIER_RATE * context.updates_statistics * context.row_count / context.batch_size
    start, stop = partition_range(h.column_count, h.lane_count, context.rank, context.thread_count)
    for j in range(start, stop, h.lane_count):
        sums, multiplier = zero, multipliers.load(0, j)
        for i in range(context.row_count):
            sums += h.load(i, j)
        a = sums / context.row_count
        excess = keep_first_lanes(a - rho, h.column_count - j, zero)
        grad_h = (excess / clamp_min(fma(-a, a, a), 1e-30) + multiplier) * factor
        relative_excess = clamp_max(excess / (rho * (1 - rho)), _MAX_RELATIVE_EXCESS)
        multipliers.store(0, j, fma(relative_excess, multiplier_rate, multiplier))
        for i in range(context.row_count):
            y = h.load(i, j)
            grad_preactivation.store(i, j, fma(fma(-y, y, y), grad_h, grad_preactivation.load(i, j)))
