"""The kernels of custom activations and losses, which are those that were registered outside netlet.

Built-in ones are compiled into the engine's kernels. A custom one runs as a separate kernel, so registering
it changes no cached machine code, and is possible at any time.
"""

import functools
from collections.abc import Callable

from netlet.kernels.activations import VectorPair
from netlet.kernels.compiler import Kernel, kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Matrix
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, Vector, splat, sum_lanes


@functools.cache
def get_activation_kernel(function: Callable[[Vector], VectorPair]) -> Kernel:
    """Return the kernel that applies `function` to the rows of a buffer, in place."""

    @formula
    def evaluate_masked(z: Vector, valid_lane_count: Scalar) -> VectorPair:
        """Return f(z) and f'(z), with zeros in the padding, where `function` need not be finite."""
        zero = splat(0.0, z)
        value, derivative = function(z)
        return (
            keep_first_lanes(value, valid_lane_count, zero),
            keep_first_lanes(derivative, valid_lane_count, zero),
        )

    @kernel
    def apply_custom_activation(context: KernelContext, y: Matrix, derivative: Matrix) -> None:
        """Set derivative = f'(y), and then y = f(y). Inference needs no derivative, and passes y for both."""
        for i in range(context.row_start, context.row_stop):
            for j in range(0, y.column_count, y.lane_count):
                value, derivative_value = evaluate_masked(y.load(i, j), y.column_count - j)
                derivative.store(i, j, derivative_value)
                y.store(i, j, value)

    return apply_custom_activation


@functools.cache
def get_loss_kernel(function: Callable[..., VectorPair], has_parameter: bool) -> Kernel:
    """Return the kernel that computes the results of `losses.compute_loss` for the elementwise `function`."""

    @formula
    def evaluate_masked(y: Vector, t: Vector, parameter: Scalar, valid_lane_count: Scalar) -> VectorPair:
        """Return the loss and its derivative, with zeros in the padding, where they need not be finite."""
        zero = splat(0.0, y)
        term, derivative = function(y, t, splat(parameter, y)) if has_parameter else function(y, t)
        return (
            keep_first_lanes(term, valid_lane_count, zero),
            keep_first_lanes(derivative, valid_lane_count, zero),
        )

    @kernel
    def compute_custom_loss(
        context: KernelContext,
        y: Matrix,
        targets: Matrix,
        sample_weights: Matrix,
        losses: Matrix,
        grad_output: Matrix,
    ) -> None:
        """Compute each row's weighted loss, and the gradient of the batch's mean loss with respect to y."""
        for i in range(context.row_start, context.row_stop):
            factor, terms = sample_weights[0, i] / context.batch_row_count, y.splat(0.0)
            for j in range(0, y.column_count, y.lane_count):
                term, derivative = evaluate_masked(
                    y.load(i, j), targets.load(i, j), context.loss_parameter, y.column_count - j
                )
                grad_output.store(i, j, derivative * factor)
                terms += term
            losses[0, i] = sample_weights[0, i] * sum_lanes(terms)

    return compute_custom_loss
