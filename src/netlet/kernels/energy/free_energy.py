"""The free energy and the pseudo-likelihood of an RBM, for float64. z holds the hidden units' inputs."""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.energy.sampling import zero_padding
from netlet.kernels.matrix import Matrix
from netlet.kernels.random import derive_key
from netlet.kernels.tracing import formula
from netlet.kernels.vector_math import exp, log
from netlet.kernels.vectors import Scalar, Vector, clamp_max, clamp_min, fma, reinterpret, repeat, sum_lanes

MAX_FLIP_COUNT = 16  # the visible units of a row that its pseudo-likelihood evaluates
_MAX_FACTOR_COUNT = 1000  # a product of this many factors of at most 2 does not overflow


@formula
def _sum_softplus(z: Matrix, w: Matrix, scale: Scalar) -> Scalar:
    """Return Σ ln(1 + eˣ) over x = z[0] + scale w[0], as Σ max(x, 0) + ln Π (1 + exp(-|x|)).

    Each lane needs only one logarithm for each block of _MAX_FACTOR_COUNT factors.
    """

    def add_vector(j: Scalar, sums: Vector, product: Vector) -> list[Vector]:
        x = fma(w.load(0, j), scale, z.load(0, j))
        remaining = z.column_count - j
        exponential = zero_padding(exp(clamp_max(x, -x)), remaining)
        return [
            j + z.lane_count,
            sums + zero_padding(clamp_min(x, 0.0), remaining),
            fma(product, exponential, product),
        ]

    def add_block(j: Scalar, sums: Vector) -> list[Vector]:
        vector_count = clamp_max((z.column_count - j + (z.lane_count - 1)) // z.lane_count, _MAX_FACTOR_COUNT)
        j, sums, product = repeat(vector_count, [j, sums, z.splat(1.0)], add_vector)
        return [j, sums + log(product)]

    block_count = (z.column_count - 1) // (_MAX_FACTOR_COUNT * z.lane_count) + 1
    return sum_lanes(repeat(block_count, [z.column_count * 0, z.splat(0.0)], add_block)[1])


@kernel
def compute_negative_free_energy(
    context: KernelContext, v: Matrix, bias: Matrix, z: Matrix, out: Matrix
) -> None:
    """Compute out (rows, 1) = v·bias + Σ ln(1 + exp(z)), the unnormalized log probability of v."""
    for i in range(context.row_start, context.row_stop):
        products = v.splat(0.0)
        for j in range(0, v.column_count, v.lane_count):
            products = fma(v.load(i, j), bias.load(0, j), products)
        out[i, 0] = sum_lanes(products) + _sum_softplus(z[i:, :], z[i:, :], 0.0)


@kernel
def compute_pseudo_likelihood(
    context: KernelContext, v: Matrix, bias: Matrix, w: Matrix, z: Matrix, out: Matrix
) -> None:
    """Compute out (rows, 1) = Σₖ ln p(v[k] | the other visible units).

    With more than MAX_FLIP_COUNT units, it is estimated from evenly spaced ones, whose offset depends only on
    the values of the row.
    """
    flip_count = min(v.column_count, MAX_FLIP_COUNT)
    for i in range(context.row_start, context.row_stop):
        unflipped_sum = _sum_softplus(z[i:, :], w, 0.0)
        log_likelihood = 0.0
        offset = derive_key(reinterpret(unflipped_sum), 0) & 0xFFFFFFFF if flip_count < v.column_count else 0
        for flip in range(flip_count):
            k = (offset + flip * v.column_count // flip_count) % v.column_count
            change = 1.0 - 2.0 * v[i, k]
            flip_log_odds = _sum_softplus(z[i:, :], w[k:, :], change) + change * bias[0, k] - unflipped_sum
            log_likelihood -= max(flip_log_odds, 0.0) + math.log1p(math.exp(-abs(flip_log_odds)))
        out[i, 0] = log_likelihood * v.column_count / flip_count
