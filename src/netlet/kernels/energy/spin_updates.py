"""Sequential updates of fully connected units with states ±1, for Hopfield networks and Boltzmann machines.

The weights W are symmetric, with a zero diagonal. For the states s, the units' local fields are s W + b.
"""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.energy.sparse_gemm import get_replica_range
from netlet.kernels.gemm import MODE_ADD, matmul, transpose
from netlet.kernels.matrix import PANEL_VECTORS, Float64Bits, Int64Matrix, Matrix, for_each_vector
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.random import derive_row_key, sample_uniform
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.tracing import formula
from netlet.kernels.vector_math import log
from netlet.kernels.vectors import Scalar, Vector, fma, pack_mask, reinterpret, select, sum_lanes


@formula
def _set_spin(states: Matrix, fields: Matrix, w: Matrix, unit: Scalar, value: Scalar) -> None:
    """Set states[0, unit] to `value`, and update the local fields accordingly."""
    change = fields.splat(value - states[0, unit])
    states[0, unit] = value
    for_each_vector(fields, lambda i, j: fields.store(i, j, fma(change, w.load(unit, j), fields.load(i, j))))


@kernel
def convert_to_spins(context: KernelContext, x: Matrix) -> None:
    """Map 1 to 1, NaN to 0, and every other value to -1, in place."""
    zero = x.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        for j in range(0, x.column_count, x.lane_count):
            value = x.load(i, j)
            spin = select(value == value, select(value == 1.0, value, -1.0), zero)
            x.store(i, j, keep_first_lanes(spin, x.column_count - j, zero))


@kernel
def run_hopfield_dynamics(
    context: KernelContext,
    states: Matrix,
    fields: Matrix,
    w: Matrix,
    unit_order: Int64Matrix,
    tolerance: Float64Bits,
    max_sweep_count: int,
) -> None:
    """Set each unit to the sign of its field, in `unit_order`, until a sweep changes no unit.

    Missing units, which are 0, are set first. A field within `tolerance` of zero flips nothing. The fields
    are updated incrementally, so an unchanged unit costs one comparison, and a flip costs one row of w.
    """
    for i in range(context.row_start, context.row_stop):
        state, field = states[i : i + 1, :], fields[i : i + 1, :]
        for k in range(unit_order.column_count):
            unit = unit_order[0, k]
            if state[0, unit] == 0.0:
                _set_spin(state, field, w, unit, -1.0 if field[0, unit] < -reinterpret(tolerance) else 1.0)
        for _ in range(max_sweep_count):
            has_converged = True
            for k in range(unit_order.column_count):
                unit = unit_order[0, k]
                if state[0, unit] * field[0, unit] < -reinterpret(tolerance):
                    _set_spin(state, field, w, unit, -state[0, unit])
                    has_converged = False
            if has_converged:
                break


@formula
def _compute_finite_mask(x: Vector) -> Scalar:
    """Return an int64 in which bit k is set if lane k of x is finite."""
    return pack_mask(x - x == 0.0)


@kernel
def run_gibbs_sweep(
    context: KernelContext,
    observed: Matrix,
    states: Matrix,
    w: Matrix,
    betas: Matrix,
    scratch: Matrix,
    stream: int,
) -> None:
    """Sample each unit that is NaN in `observed`, in order: it becomes 1 with probability σ(2 β field).

    Equivalently, 2 β field must exceed a threshold from the logistic distribution. The threshold of an
    observed unit is infinite. w is [W; b]. The states are transposed to one chain in each lane, so that no
    branch depends on the random numbers.
    """
    start, stop = get_replica_range(states, context.capacity, context.row_start, context.row_stop)
    unit_count, lane_count = states.column_count, states.lane_count
    zero = states.splat(0.0)
    padded_unit_count = states.vectors_per_row * lane_count
    workspace = scratch.view_padded(context.rank, 3 * padded_unit_count, lane_count)
    noise = workspace.view_unpadded(lane_count, padded_unit_count)
    spins = workspace[padded_unit_count:, :]
    thresholds = workspace[2 * padded_unit_count :, :]
    for unit in range(unit_count, padded_unit_count):
        spins.store(unit, 0, zero)
    for first_chain in range(start, stop, lane_count):
        chain_count = min(lane_count, stop - first_chain)
        for i in range(chain_count):
            key = derive_row_key(context.seed, stream, context.step, first_chain + i)
            for j in range(0, unit_count, lane_count):
                u = sample_uniform(key, j, zero)
                value = observed.load(first_chain + i, j)
                noise.store(i, j, select(value == value, value * -math.inf, log((u + 2.0**-25) / (1.0 - u))))
        transpose(noise[:chain_count, :unit_count], thresholds)
        transpose(states[first_chain : first_chain + chain_count, :], spins)
        twice_beta = betas[:, :stop].load_masked(0, first_chain, zero) * 2.0
        for unit in range(unit_count):
            threshold = thresholds.load(unit, 0)
            if _compute_finite_mask(threshold) & ((1 << chain_count) - 1):  # some chain leaves it unobserved
                # Four accumulators hide the latency of the multiply-add.
                sum0 = states.splat(w[unit_count, unit])
                sum1 = sum2 = sum3 = zero
                for k in range(0, unit_count, 4):
                    sum0 = fma(spins.load(k, 0), w[unit, k], sum0)
                    sum1 = fma(spins.load(k + 1, 0), w[unit, k + 1], sum1)
                    sum2 = fma(spins.load(k + 2, 0), w[unit, k + 2], sum2)
                    sum3 = fma(spins.load(k + 3, 0), w[unit, k + 3], sum3)
                field = (sum0 + sum1) + (sum2 + sum3)
                spins.store(unit, 0, select(twice_beta * field > threshold, states.splat(1.0), -1.0))
        transpose(spins[:unit_count, :chain_count], states[first_chain:, :])


@kernel
def compute_negative_energy(
    context: KernelContext, states: Matrix, fields: Matrix, bias: Matrix, out: Matrix
) -> None:
    """Compute out (1, chains) = -E = s W s / 2 + b s."""
    start, stop = get_replica_range(states, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        products = states.splat(0.0)
        for j in range(0, states.column_count, states.lane_count):
            products = fma(states.load(i, j), fields.load(i, j) + bias.load(0, j), products)
        out[0, i] = 0.5 * sum_lanes(products)


@kernel
def _add_moments(states: Matrix, state_panel: Matrix, addend: Matrix, out: Matrix) -> None:
    """Compute out = addend + [states, 1]ᵀ state_panel."""
    unit_count = states.column_count
    matmul(states.T, state_panel, addend, out[:unit_count, :], MODE_ADD)
    matmul(
        states.make_ones(1, states.row_count),
        state_panel,
        addend[unit_count:, :],
        out[unit_count:, :],
        MODE_ADD,
    )


@kernel
def compute_gradient(
    context: KernelContext,
    data: Matrix,
    chains: Matrix,
    w: Matrix,
    connection_mask: Matrix,
    weight_decay: Float64Bits,
) -> None:
    """Compute the gradient of w = [W; b]: the chain mean minus the data mean of [s, 1]ᵀ s.

    `weight_decay` times w is added, and the result is multiplied by `connection_mask`.
    """
    start, stop = partition_range(w.column_count, w.lane_count, context.rank, context.thread_count)
    unit_count, row_count = w.column_count, context.row_count
    panel_width = PANEL_VECTORS * w.lane_count
    for panel_start in range(start, stop, panel_width):
        panel_stop = min(panel_start + panel_width, stop)
        out = w[:, panel_start:panel_stop].offset_by(GRADIENT * context.buffer_stride)
        _add_moments(data[:row_count, :], data[:row_count, panel_start:panel_stop], out.make_zeros(), out)
        for i in range(unit_count + 1):
            for j in range(0, out.column_count, out.lane_count):
                out.store(i, j, -out.load(i, j))
        _add_moments(chains[:row_count, :], chains[:row_count, panel_start:panel_stop], out, out)
        for i in range(unit_count + 1):
            for j in range(0, out.column_count, out.lane_count):
                weights = w.load(i, panel_start + j)
                gradient = fma(weights, reinterpret(weight_decay), out.load(i, j) / context.batch_size)
                out.store(i, j, gradient * connection_mask.load(i, panel_start + j))
