"""Optimizer update rules, gradient clipping and the divergence check."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from numpy import float64

from netlet.kernels.compiler import entry_point, kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.matrix import Float64Bits, Float64Matrix, Matrix, for_each_vector
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, Vector, add_twice_sqrt, fma, reinterpret, sum_lanes, switch

# The update rules.
PLAIN_SGD, MOMENTUM, NESTEROV, ADAM = range(4)
# The buffers of a network's state, which are `context.buffer_stride` elements apart.
WEIGHTS, GRADIENT, FIRST_MOMENT, SECOND_MOMENT = range(4)
NOT_FINITE = 1 << 20  # a result of `measure_weight_magnitude` that exceeds any exponent


@formula
def _emit_update_loops(
    update_rule: Scalar,
    weights: Matrix,
    gradient: Matrix,
    buffer_stride: Scalar,
    hyperparameters: tuple[Scalar, ...],
) -> None:
    """Emit a separate loop over the weights w and their gradient g for each update rule."""
    first_moment = weights.offset_by(FIRST_MOMENT * buffer_stride)
    second_moment = weights.offset_by(SECOND_MOMENT * buffer_stride)
    rate, decay_factor, l2_penalty, epsilon, beta1, _ = map(weights.splat, hyperparameters)
    one_minus_beta1, one_minus_beta2 = (weights.splat(1.0 - beta) for beta in hyperparameters[-2:])

    def update_velocity(g: Vector, i: Scalar, j: Scalar) -> Vector:
        velocity = fma(g, -rate, first_moment.load(i, j) * beta1)
        first_moment.store(i, j, velocity)
        return velocity

    def update_adam_moments(g: Vector, i: Scalar, j: Scalar) -> Vector:
        """Update the moments m and v, and return m / (2 (√v + epsilon))."""
        m, v = first_moment.load(i, j), second_moment.load(i, j)
        m = fma(g - m, one_minus_beta1, m)
        first_moment.store(i, j, m)
        v = fma(fma(g, g, -v), one_minus_beta2, v)
        second_moment.store(i, j, v)
        return m / add_twice_sqrt(v, epsilon + epsilon)

    rules = (
        lambda w, g, i, j: fma(g, -rate, w),  # plain SGD
        lambda w, g, i, j: w + update_velocity(g, i, j),  # momentum
        lambda w, g, i, j: w + fma(g, -rate, update_velocity(g, i, j) * beta1),  # Nesterov
        lambda w, g, i, j: fma(update_adam_moments(g, i, j), -(rate + rate), w),  # Adam
    )

    def update_vector(apply_rule: Callable[..., Vector], i: Scalar, j: Scalar) -> None:
        w = weights.load(i, j)
        decayed_w = fma(w, decay_factor, w)
        g = fma(w, l2_penalty, gradient.load(i, j))
        weights.store(i, j, apply_rule(decayed_w, g, i, j))

    switch(update_rule, [partial(for_each_vector, weights, partial(update_vector, rule)) for rule in rules])


@kernel
def apply_update(
    context: KernelContext, weights: Matrix, gradient: Matrix, applies_decay: int, rate_factor: Float64Bits
) -> None:
    """Apply one optimizer step to a non-empty block of weights, at `rate_factor` times the learning rate.

    `applies_decay` enables the L2 penalty and the decoupled weight decay (Loshchilov and Hutter, 2019).
    """
    rate = context.learning_rate * reinterpret(rate_factor)
    epsilon = context.epsilon
    decay_factor = -rate * context.weight_decay * applies_decay
    if context.update_rule == ADAM:  # both bias corrections are folded into the learning rate and epsilon
        rate *= context.rate_correction
        epsilon *= max(context.epsilon_correction, context.epsilon_before_correction)
    l2_penalty = context.l2_penalty * applies_decay
    hyperparameters = rate, decay_factor, l2_penalty, epsilon, context.momentum, context.second_moment_decay
    _emit_update_loops(context.update_rule, weights, gradient, context.buffer_stride, hyperparameters)


@kernel
def update_parameter(
    context: KernelContext, weights: Matrix, applies_decay: int, rate_factor: Float64Bits
) -> None:
    """In the last pass of a batch, update a parameter of shape (1, size) with its clipped stored gradient."""
    start, stop = partition_range(
        weights.column_count, 4 * weights.lane_count, context.rank, context.thread_count
    )
    if context.is_last_pass and start < stop:
        block = weights[:, start:stop]
        gradient = block.offset_by(GRADIENT * context.buffer_stride)
        for j in range(0, block.column_count * (context.clip_factor != 1.0), block.lane_count):
            gradient.store(0, j, gradient.load(0, j) * context.clip_factor)
        apply_update(context, block, gradient, applies_decay, rate_factor)


@kernel
def compute_squared_norms(context: KernelContext, chunks: Matrix, squared_norms: Float64Matrix) -> None:
    """In the last pass of a batch, set squared_norms[0, i] to the sum of squares of chunks[i], for each i."""
    start, stop = partition_range(
        chunks.row_count * context.is_last_pass, 1, context.rank, context.thread_count
    )
    for i in range(start, stop):
        sums = squared_norms.splat(0.0)  # float64, so that an exploding gradient does not overflow here
        for j in range(0, chunks.column_count, squared_norms.lane_count):
            x = chunks.load_masked(i, j, sums)
            sums = fma(x, x, sums)
        squared_norms[0, i] = sum_lanes(sums)


@kernel
def compute_clip_factor(context: KernelContext, squared_norms: Float64Matrix) -> None:
    """Set `context.clip_factor` so that later updates limit the global gradient norm to `clip_norm`."""
    squared_norm = 0.0
    for i in range(squared_norms.column_count):
        squared_norm += squared_norms[0, i]
    context.clip_factor = context.clip_norm / max(math.sqrt(squared_norm), context.clip_norm)


@entry_point
def measure_weight_magnitude(buffers: Matrix) -> int:
    """Return the binary exponent of the weights' sum of squares, or NOT_FINITE.

    NOT_FINITE means that a weight, or a moment among the rows of `buffers`, is NaN or infinite.
    """
    nan_check, squares = buffers.splat(0.0), buffers.splat(0.0)
    for j in range(0, buffers.column_count, buffers.lane_count):
        x = buffers.load(WEIGHTS, j)
        squares = fma(x, x, squares)
        for row in range(FIRST_MOMENT, buffers.row_count):
            x += buffers.load(row, j) * 0.0
        nan_check += x - x  # 0 if x is finite, and otherwise NaN
    return (
        NOT_FINITE if sum_lanes(nan_check) != 0.0 else (reinterpret(float64(sum_lanes(squares))) >> 52) - 1023
    )
