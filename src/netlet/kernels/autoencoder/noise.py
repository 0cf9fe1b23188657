"""Input corruption for denoising autoencoders (Vincent et al., 2008).

The noise is a function of the seed, the step and the row's index in the batch.
"""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Float64Bits, Matrix
from netlet.kernels.random import derive_key, derive_row_key, sample_uniform
from netlet.kernels.vectors import fma, reinterpret, select

NORMAL_TABLE_SIZE = 2048  # a power of two that leaves room for the row in the L1 cache
_SQRT_HALF = math.sqrt(0.5)
_STREAM = 0  # no dropout layer uses this random stream


@kernel
def apply_masking_noise(
    context: KernelContext, x: Matrix, fill_values: Matrix, y: Matrix, rate: Float64Bits
) -> None:
    """Copy x to y, replacing each element with probability `rate` by its column's entry in `fill_values`."""
    probability = x.splat(reinterpret(rate))
    for i in range(context.row_start, context.row_stop):
        key = derive_row_key(context.seed, _STREAM, context.step, context.batch_offset + i)
        for j in range(0, x.column_count, x.lane_count):
            is_masked = sample_uniform(key, j, probability) < probability
            y.store(i, j, select(is_masked, fill_values.load(0, j), x.load(i, j)))


@kernel
def add_gaussian_noise(
    context: KernelContext, x: Matrix, std: Matrix, y: Matrix, normal_table: Matrix
) -> None:
    """Compute y = x + Gaussian noise, with the standard deviations `std` (1, columns).

    A noise vector is the scaled difference of two random windows of `normal_table`, a ring of uncorrelated
    standard normal samples. That costs two loads; a logarithm and a sine cost as much as a narrow layer.
    """
    for i in range(context.row_start, context.row_stop):
        key = derive_row_key(context.seed, _STREAM, context.step, context.batch_offset + i)
        for j in range(0, x.column_count, x.lane_count):
            bits = derive_key(key, j)
            first_window = normal_table.load(0, bits & (NORMAL_TABLE_SIZE - 1))
            second_window = normal_table.load(0, (bits >> 32) & (NORMAL_TABLE_SIZE - 1))
            noise = (first_window - second_window) * _SQRT_HALF
            y.store(i, j, fma(noise, std.load(0, j), x.load(i, j)))
