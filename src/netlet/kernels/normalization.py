"""Batch normalization (Ioffe and Szegedy, 2015) of each channel. A flat row is an image with one pixel.

Sums are first computed within each row. Threads then partition the channels, so the summation order is fixed.
"""

from __future__ import annotations

from netlet.kernels.activations import IDENTITY, apply_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.matrix import Float64Bits, Matrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.vectors import fma, reinterpret, sqrt

# The rows of `parameters`.
SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE = range(4)
# The rows of `statistics`, which each pass computes.
MEAN, INVERSE_STD, MEAN_GRAD_SCALE, MEAN_GRAD_SHIFT, STATISTIC_COUNT = range(5)


@kernel
def _compute_moments(x: Matrix, inner_variances: Matrix, means: Matrix, variances: Matrix) -> None:
    """Write the mean and variance of each column of x to means[0] and variances[0], by a two-pass algorithm.

    If `inner_variances` has rows, each element of x is itself the mean of values that have that variance.
    """
    zero = x.splat(0.0)
    for j in range(0, x.column_count, x.lane_count):
        origin = x.load_masked(0, j, zero)
        sums = squares = zero
        for i in range(x.row_count):
            sums += x.load_masked(i, j, zero) - origin
        mean = origin + sums / x.row_count
        for i in range(x.row_count):
            deviation = x.load_masked(i, j, zero) - mean
            addend = squares + inner_variances.load(i, j) if inner_variances.row_count else squares
            squares = fma(deviation, deviation, addend)
        means.store(0, j, mean)
        variances.store(0, j, squares / x.row_count)


@kernel
def compute_image_moments(context: KernelContext, x: Matrix, means: Matrix, variances: Matrix) -> None:
    """Compute the mean and the variance of each channel within each image. Both are (rows, channels)."""
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :].view_unpadded(x.column_count // means.column_count, means.column_count)
        _compute_moments(image, image[:0, :], means[i:, :], variances[i:, :])


@kernel
def compute_statistics(
    context: KernelContext,
    means: Matrix,
    variances: Matrix,
    pixel_count: int,
    parameters: Matrix,
    statistics: Matrix,
    momentum: Float64Bits,
    epsilon: Float64Bits,
) -> None:
    """Compute MEAN and INVERSE_STD for each channel: of the batch in training, else of the running values.

    A single value has no variance, so it also uses the running statistics.
    """
    row_count, value_count = context.row_count, context.row_count * pixel_count
    start, stop = partition_range(means.column_count, means.lane_count, context.rank, context.thread_count)
    # For the first few batches, the running statistics are a cumulative average.
    update_rate = max(reinterpret(momentum), 1.0 / (context.step + 1))
    if context.training and value_count > 1:
        inner_variances = variances[: row_count * (pixel_count > 1), start:]
        # The INVERSE_STD row holds the variance until the loop below converts it.
        _compute_moments(
            means[:row_count, start:stop],
            inner_variances,
            statistics[MEAN:, start:],
            statistics[INVERSE_STD:, start:],
        )
    for j in range(start, stop, means.lane_count):
        mean = old_mean = parameters.load(RUNNING_MEAN, j)
        variance = old_variance = parameters.load(RUNNING_VARIANCE, j)
        if context.training and value_count > 1:
            mean, variance = statistics.load(MEAN, j), statistics.load(INVERSE_STD, j)
            if context.updates_statistics:
                unbiased = variance * (value_count / (value_count - 1))
                parameters.store(RUNNING_MEAN, j, fma(mean - old_mean, update_rate, old_mean))
                parameters.store(RUNNING_VARIANCE, j, fma(unbiased - old_variance, update_rate, old_variance))
        statistics.store(MEAN, j, mean)
        statistics.store(INVERSE_STD, j, 1.0 / sqrt(variance + reinterpret(epsilon)))


@kernel
def forward(
    context: KernelContext,
    x: Matrix,
    parameters: Matrix,
    statistics: Matrix,
    y: Matrix,
    derivative: Matrix,
    activation_code: int,
) -> None:
    """Compute y = f(scale (x - mean) / std + shift) and the derivative of f."""
    channel_count = statistics.column_count
    pixel_count = x.column_count // channel_count
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :].view_unpadded(pixel_count, channel_count)
        out = y[i:, :].view_unpadded(pixel_count, channel_count)
        for j in range(0, channel_count, x.lane_count):
            mean, shift = statistics.load(MEAN, j), parameters.load(SHIFT, j)
            factor = parameters.load(SCALE, j) * statistics.load(INVERSE_STD, j)
            for pixel in range(pixel_count):
                out.store_masked(pixel, j, fma(image.load(pixel, j) - mean, factor, shift))
        if activation_code != IDENTITY:
            apply_activation(y[i : i + 1, :], derivative[i : i + 1, :], activation_code)


@kernel
def compute_row_gradients(
    context: KernelContext,
    x: Matrix,
    grad_preactivation: Matrix,
    statistics: Matrix,
    row_grad_scale: Matrix,
    row_grad_shift: Matrix,
) -> None:
    """Compute each row's contribution to the gradients of the scale and the shift, as (rows, channels)."""
    channel_count = statistics.column_count
    pixel_count = x.column_count // channel_count
    zero = x.splat(0.0)
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :].view_unpadded(pixel_count, channel_count)
        grad_image = grad_preactivation[i:, :].view_unpadded(pixel_count, channel_count)
        for j in range(0, channel_count, x.lane_count):
            mean = statistics.load(MEAN, j)
            products, sums = zero, zero
            for pixel in range(pixel_count):
                products = fma(grad_image.load(pixel, j), image.load(pixel, j) - mean, products)
                sums += grad_image.load(pixel, j)
            row_grad_scale.store_masked(i, j, products * statistics.load(INVERSE_STD, j))
            row_grad_shift.store_masked(i, j, sums)


@kernel
def reduce_row_gradients(
    context: KernelContext,
    row_grad_scale: Matrix,
    row_grad_shift: Matrix,
    pixel_count: int,
    parameters: Matrix,
    statistics: Matrix,
) -> None:
    """Sum the rows' gradients, and store their means per value in `statistics` for `backward`.

    The means account for the dependence of the batch statistics on x, so they are 0 with running statistics.
    Outside training, the running statistics get gradients too.
    """
    value_count = context.row_count * pixel_count
    gradient = parameters.offset_by(GRADIENT * context.buffer_stride)
    mean_factor = 1.0 / value_count if context.training and value_count > 1 else 0.0
    is_later_pass = 1.0 - context.is_first_pass
    is_inference = 1.0 - context.training
    start, stop = partition_range(
        statistics.column_count, statistics.lane_count, context.rank, context.thread_count
    )
    for j in range(start, stop, statistics.lane_count):
        inverse_std = statistics.load(INVERSE_STD, j)
        grad_scale, grad_shift = statistics.splat(0.0), statistics.splat(0.0)
        for i in range(context.row_count):
            grad_scale += row_grad_scale.load(i, j)
            grad_shift += row_grad_shift.load(i, j)
        statistics.store(MEAN_GRAD_SCALE, j, grad_scale * mean_factor)
        statistics.store(MEAN_GRAD_SHIFT, j, grad_shift * mean_factor)
        factor = parameters.load(SCALE, j) * inverse_std
        grad_mean = -factor * grad_shift * is_inference
        grad_variance = -0.5 * factor * inverse_std * grad_scale * is_inference
        for row, pass_sum in enumerate((grad_scale, grad_shift, grad_mean, grad_variance)):
            gradient.store(row, j, pass_sum + gradient.load(row, j) if is_later_pass else pass_sum)


@kernel
def backward(
    context: KernelContext,
    x: Matrix,
    grad_preactivation: Matrix,
    parameters: Matrix,
    statistics: Matrix,
    grad_input: Matrix,
) -> None:
    """Compute grad_input = scale / std (g - mean(g) - x̂ mean(g x̂)).

    g is `grad_preactivation`, and x̂ = (x - mean) / std.
    """
    channel_count = statistics.column_count
    pixel_count = x.column_count // channel_count
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :].view_unpadded(pixel_count, channel_count)
        g = grad_preactivation[i:, :].view_unpadded(pixel_count, channel_count)
        out = grad_input[i:, :].view_unpadded(pixel_count, channel_count)
        for j in range(0, channel_count, x.lane_count):
            mean = statistics.load(MEAN, j)
            inverse_std = statistics.load(INVERSE_STD, j)
            mean_g = statistics.load(MEAN_GRAD_SHIFT, j)
            factor = parameters.load(SCALE, j) * inverse_std
            x_factor = statistics.load(MEAN_GRAD_SCALE, j) * inverse_std
            for pixel in range(pixel_count):
                centered_g = g.load(pixel, j) - fma(image.load(pixel, j) - mean, x_factor, mean_g)
                out.store_masked(pixel, j, factor * centered_g)
