"""Block Gibbs sampling of one layer of an RBM, conditioned on the other layer.

A chain at inverse temperature β samples from q^(1 - β) p^β, where p is the model and q is a base distribution
with independent units: Bernoulli with the logit BASE_LOGIT, or standard normal. So β interpolates linearly
between their parameters. The bias of a Bernoulli unit has the additional term (β² - β) CURVATURE.
"""

from __future__ import annotations

import math

from netlet.kernels.activations import sigmoid
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.energy.sparse_gemm import get_replica_range
from netlet.kernels.matrix import Matrix
from netlet.kernels.random import derive_key, derive_row_key, sample_uniform
from netlet.kernels.reductions import keep_first_lanes
from netlet.kernels.tracing import formula
from netlet.kernels.vector_math import log
from netlet.kernels.vectors import Scalar, Vector, fma, select, splat, sqrt

# The rows of a layer's parameters. A Bernoulli layer has the precision 1, which cancels with the base's.
BIAS, BASE_LOGIT, PRECISION, CURVATURE = range(4)


@formula
def zero_padding(x: Vector, remaining_columns: Scalar) -> Vector:
    """Return x with zeros in the lanes past the end of its row, which has `remaining_columns` left."""
    return keep_first_lanes(x, remaining_columns, 0.0)


@formula
def _evaluate_sigmoid(z: Vector) -> Vector:
    return sigmoid(z)[0]


@formula
def _sample_standard_normal(key: Scalar, j: Scalar, like: Vector) -> Vector:
    """Return √(-2 ln u) sin θ, the Box-Muller transform.

    θ is in [-π/2, π/2), where the sine has the same distribution and a short Taylor series is sufficient.
    """
    radius = sqrt(log(1.0 - sample_uniform(key, j, like)) * -2.0)
    angle = (sample_uniform(derive_key(key, j * 0), j, like) - 0.5) * math.pi
    series = splat(0.0, like)
    for k in reversed(range(6)):
        series = fma(series, angle * angle, (-1) ** k / math.factorial(2 * k + 1))
    return radius * angle * series


@kernel
def apply_sigmoid(context: KernelContext, z: Matrix) -> None:
    """Replace z by σ(z), with zeros in the padding."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, z.column_count, z.lane_count):
            z.store(i, j, zero_padding(_evaluate_sigmoid(z.load(i, j)), z.column_count - j))


@kernel
def sample_bernoulli(
    context: KernelContext,
    z: Matrix,
    layer: Matrix,
    betas: Matrix,
    means: Matrix,
    states: Matrix,
    stream: int,
) -> None:
    """Compute the units' probabilities `means` from their inputs z, and sample their binary `states`.

    The three matrices are (chains, units), and may alias one another. `betas` is (1, chains).
    """
    start, stop = get_replica_range(z, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        key = derive_row_key(context.seed, stream, context.step, i)
        beta = z.splat(betas[0, i])
        for j in range(0, z.column_count, z.lane_count):
            base_logit = layer.load(BASE_LOGIT, j)
            beta_coefficient = fma(beta - 1.0, layer.load(CURVATURE, j), z.load(i, j) - base_logit)
            logit = fma(beta, beta_coefficient, base_logit)
            probability = zero_padding(_evaluate_sigmoid(logit), z.column_count - j)
            means.store(i, j, probability)
            states.store(i, j, select(sample_uniform(key, j, beta) < probability, z.splat(1.0), 0.0))


@kernel
def sample_gaussian(
    context: KernelContext,
    z: Matrix,
    layer: Matrix,
    betas: Matrix,
    means: Matrix,
    states: Matrix,
    stream: int,
) -> None:
    """Sample as `sample_bernoulli` does, for units with a density ∝ exp(z v - precision v² / 2)."""
    start, stop = get_replica_range(z, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        key = derive_row_key(context.seed, stream, context.step, i)
        beta = z.splat(betas[0, i])
        for j in range(0, z.column_count, z.lane_count):
            variance = zero_padding(1.0 / fma(beta, layer.load(PRECISION, j), 1.0 - beta), z.column_count - j)
            mean = beta * z.load(i, j) * variance
            means.store(i, j, mean)
            states.store(i, j, fma(sqrt(variance), _sample_standard_normal(key, j, beta), mean))
