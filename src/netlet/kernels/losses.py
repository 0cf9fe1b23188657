"""Loss functions. Each elementwise loss returns one output's term and its derivative, for the target t.

A third argument is the parameter of the loss, which kernels read from `KernelContext.loss_parameter`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from netlet.kernels.activations import VectorPair, apply_transposed_softmax
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.gemm import transpose
from netlet.kernels.matrix import Float64Matrix, Matrix
from netlet.kernels.reductions import keep_first_lanes, reduce_lanes
from netlet.kernels.tracing import formula
from netlet.kernels.vector_math import exp, log, log1p
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    clamp_max,
    clamp_min,
    fma,
    make_lane_indices,
    repeat,
    select,
    shuffle,
    splat,
    sum_lanes,
    switch,
)


def squared_error(y: Vector, t: Vector) -> VectorPair:
    """Return (y - t)² / 2 and its derivative with respect to y."""
    return 0.5 * (y - t) * (y - t), y - t


def sigmoid_cross_entropy(z: Vector, t: Vector) -> VectorPair:
    """Return -t ln y - (1 - t) ln(1 - y), where y = sigmoid(z), and its derivative with respect to z."""
    exponential = exp(clamp_max(z, -z))  # exp(-|z|), which cannot overflow
    term = fma(-t, z, clamp_min(z, 0.0)) + log1p(exponential)
    y = select(z > 0.0, 1.0, exponential) / (1.0 + exponential)
    return term, y - t


def poisson(z: Vector, t: Vector) -> VectorPair:
    """Return half the deviance, t ln(t / y) - t + y with y = exp(z), and its derivative with respect to z."""
    y = exp(z)
    return fma(t, log(clamp_min(t, 1e-30)) - z, y - t), y - t


def absolute_error(y: Vector, t: Vector) -> VectorPair:
    """Return |y - t| and its derivative with respect to y, which is 0 where y = t."""
    sign = select(y > t, 1.0, select(y < t, splat(-1.0, y), 0.0))
    return sign * (y - t), sign


def huber(y: Vector, t: Vector, delta: Vector) -> VectorPair:
    """Return r² / 2 if |r| <= delta, else delta (|r| - delta / 2), where r = y - t, and its derivative."""
    clipped = clamp_max(clamp_min(y - t, -delta), delta)
    return clipped * fma(clipped, -0.5, y - t), clipped


def quantile(y: Vector, t: Vector, level: Vector) -> VectorPair:
    """Return the pinball loss, max(level (t - y), (1 - level) (y - t)), and its derivative, 0 where y = t."""
    slope = select(y > t, 1.0 - level, select(y < t, -level, 0.0))
    return slope * (y - t), slope


def tweedie(z: Vector, t: Vector, power: Vector) -> VectorPair:
    """Return half the Tweedie deviance of y = exp(z), and its derivative with respect to z.

    With a = 2 - power > 0 and b = power - 1 > 0, it is yᵃ / a + t y⁻ᵇ / b - tᵃ / (a b).
    """
    a, b = 2.0 - power, power - 1.0
    prediction_term = exp(a * z)
    cross_term = select(t > 0.0, t * exp(-b * z), 0.0)  # the exponential may overflow where t = 0
    target_term = select(t > 0.0, exp(a * log(clamp_min(t, 1e-30))), 0.0)
    term = fma(prediction_term, b, fma(cross_term, a, -target_term)) / (a * b)
    return term, prediction_term - cross_term


_PARAMETERLESS_LOSSES = (squared_error, sigmoid_cross_entropy, poisson, absolute_error)
_PARAMETRIC_LOSSES = (huber, quantile, tweedie)
# The loss codes, in that order. SOFTMAX_LABELS is the softmax cross-entropy with class indices as targets.
SQUARED_ERROR, SIGMOID_CROSS_ENTROPY, POISSON, ABSOLUTE_ERROR, HUBER, QUANTILE, TWEEDIE = range(7)
SOFTMAX_CROSS_ENTROPY, SOFTMAX_LABELS = 7, 8


@formula
def evaluate_elementwise_loss(loss_code: Scalar, z: Vector, t: Vector, parameter: Scalar) -> VectorPair:
    """Return the term and the derivative of the elementwise loss that `loss_code` selects."""
    cases = [partial(function, z, t) for function in _PARAMETERLESS_LOSSES]
    cases += [partial(function, z, t, splat(parameter, z)) for function in _PARAMETRIC_LOSSES]
    return switch(loss_code, cases)


@formula
def compute_row_loss(
    y: Matrix,
    targets: Matrix,
    i: Scalar,
    loss_code: Scalar,
    parameter: Scalar,
    grad_output: Matrix,
    factor: Scalar,
) -> Scalar:
    """Return the loss of y[0] for the target of sample i, and set grad_output[0] = factor * its gradient."""
    zero = y.splat(0.0)

    def reduce_outputs(
        get_value: Callable[[Scalar], Vector], combine: Any = operator.add, initial: Vector = zero
    ) -> Vector:
        def accumulate_vector(j: Scalar, x: Vector) -> list[Vector]:
            return [j + y.lane_count, combine(keep_first_lanes(get_value(j), y.column_count - j, initial), x)]

        return reduce_lanes(repeat(y.vectors_per_row, [i * 0, initial], accumulate_vector)[1], combine)

    def load_target(j: Scalar) -> Vector:
        def encode_one_hot() -> list[Vector]:
            is_label = y.splat(targets[0, i]) == make_lane_indices(y.lane_count) + j
            return [select(is_label, y.splat(1.0), zero)]

        return switch(loss_code == SOFTMAX_LABELS, [lambda: [targets.load(i, j)], encode_one_hot])[0]

    def compute_elementwise_term(j: Scalar) -> Vector:
        term, derivative = evaluate_elementwise_loss(loss_code, y.load(0, j), targets.load(i, j), parameter)
        grad_output.store(0, j, keep_first_lanes(derivative * factor, y.column_count - j, zero))
        return term

    def compute_softmax_loss() -> list[Vector]:
        def store_exponential(j: Scalar) -> Vector:
            exponential = keep_first_lanes(exp(y.load(0, j) - max_logit), y.column_count - j, zero)
            grad_output.store(0, j, exponential)
            return exponential

        def compute_term(j: Scalar) -> Vector:
            exponential = grad_output.load(0, j)
            t = load_target(j)
            grad_output.store(0, j, fma(exponential, scale, -t) * factor)
            return t * (max_logit - y.load(0, j) + log_normalizer)

        max_logit = reduce_outputs(partial(y.load, 0), clamp_min, y.splat(-math.inf))
        normalizer = reduce_outputs(store_exponential)
        target_sum_cases = [lambda: [reduce_outputs(load_target)], lambda: [y.splat(1.0)]]
        (target_sum,) = switch(loss_code == SOFTMAX_LABELS, target_sum_cases)
        scale = target_sum / normalizer
        log_normalizer = log(normalizer)
        return [reduce_outputs(compute_term)]

    cases = [lambda: [reduce_outputs(compute_elementwise_term)], compute_softmax_loss]
    (row_loss,) = switch(loss_code >= SOFTMAX_CROSS_ENTROPY, cases)
    return sum_lanes(shuffle(row_loss, row_loss, [0]))  # extracts lane 0


@kernel
def compute_wide_loss(
    context: KernelContext,
    y: Matrix,
    targets: Matrix,
    sample_weights: Matrix,
    losses: Matrix,
    grad_output: Matrix,
    loss_code: int,
) -> None:
    """Compute the same results as `compute_loss` one row at a time, for outputs that fill several vectors."""
    for i in range(context.row_start, context.row_stop):
        weight = sample_weights[0, i]
        factor = weight / context.batch_row_count
        losses[0, i] = weight * compute_row_loss(
            y[i:, :], targets, i, loss_code, context.loss_parameter, grad_output[i:, :], factor
        )


@kernel
def compute_loss(
    context: KernelContext,
    y: Matrix,
    targets: Matrix,
    sample_weights: Matrix,
    losses: Matrix,
    grad_output: Matrix,
    scratch: Matrix,
    loss_code: int,
) -> None:
    """Compute each row's weighted loss, and the gradient of the batch's mean loss with respect to y.

    y, `grad_output` and `targets` are (rows, outputs). Class labels, `sample_weights` and `losses` are
    (1, rows). The data is transposed to one sample in each lane, so that few outputs waste no lanes.
    """
    output_count, zero = y.column_count, y.splat(0.0)
    workspace = scratch.view_padded(context.rank, 3 * output_count, y.lane_count)
    for i in range(context.row_start, context.row_stop, y.lane_count):
        stop = min(i + y.lane_count, context.row_stop)
        z = workspace[:output_count, :]
        t = workspace[output_count : 2 * output_count, :]
        grad_z = workspace[2 * output_count :, : stop - i]
        transpose(y[i:stop, :], z)
        if loss_code == SOFTMAX_LABELS:
            labels = targets[:, :stop].load_masked(0, i, zero)
            for k in range(output_count):
                t.store(k, 0, select(labels == k, y.splat(1.0), zero))
        else:
            transpose(targets[i:stop, :], t)
        weight = sample_weights[:, :stop].load_masked(0, i, zero)
        factor = weight / context.batch_row_count
        row_loss = zero
        if loss_code < SOFTMAX_CROSS_ENTROPY:
            for k in range(output_count):
                term, derivative = evaluate_elementwise_loss(
                    loss_code, z.load(k, 0), t.load(k, 0), context.loss_parameter
                )
                row_loss += term
                grad_z.store(k, 0, derivative * factor)
        else:  # the loss is -Σ t ln p, and its gradient with respect to z is p Σ t - t
            apply_transposed_softmax(z, grad_z)
            target_sum = zero
            for k in range(output_count):
                row_loss = fma(-t.load(k, 0), z.load(k, 0), row_loss)
                target_sum += t.load(k, 0)
            for k in range(output_count):
                grad_z.store(k, 0, fma(grad_z.load(k, 0), target_sum, -t.load(k, 0)) * factor)
        losses[:, :stop].store_masked(0, i, row_loss * weight)
        transpose(grad_z, grad_output[i:stop, :])


@kernel
def accumulate_loss(context: KernelContext, losses: Matrix, epoch_losses: Float64Matrix) -> None:
    """Add the losses of the pass to its epoch's entry in `epoch_losses`, a ring buffer of length 2ᵏ.

    One task computes the sum, so the summation order is fixed.
    """
    if context.rank == 0:
        sums = losses.splat(0.0)
        for i in range(0, context.row_count, losses.lane_count):
            sums += losses[:, : context.row_count].load_masked(0, i, sums)
        index = context.epoch & (epoch_losses.column_count - 1)
        epoch_losses[0, index] = sum_lanes(sums) + (epoch_losses[0, index] if context.position else 0.0)
