"""Annealed importance sampling and parallel tempering. `sampling` defines p, q, β and the curvature.

log_ratios[0] holds ln p - ln q at each chain's state, up to a constant.
"""

from __future__ import annotations

import math

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.energy.sampling import BASE_LOGIT, BIAS, CURVATURE, PRECISION
from netlet.kernels.energy.sparse_gemm import get_replica_range
from netlet.kernels.matrix import Float64Matrix, Matrix
from netlet.kernels.random import derive_row_key
from netlet.kernels.vectors import fma, sum_lanes


@kernel
def compute_log_ratios(
    context: KernelContext,
    v: Matrix,
    visible: Matrix,
    h: Matrix,
    z: Matrix,
    hidden: Matrix,
    log_ratios: Matrix,
) -> None:
    """Set `log_ratios` (2, chains) to the coefficients of β and of β² - β in an RBM's tempered log density.

    z holds the inputs of the hidden units.
    """
    start, stop = get_replica_range(v, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        log_ratio, curvature_term = v.splat(0.0), v.splat(0.0)
        for j in range(0, v.column_count, v.lane_count):
            bias_difference = visible.load(BIAS, j) - visible.load(BASE_LOGIT, j)
            v_coefficient = fma(v.load(i, j), 0.5 - 0.5 * visible.load(PRECISION, j), bias_difference)
            log_ratio = fma(v.load(i, j), v_coefficient, log_ratio)
            curvature_term = fma(v.load(i, j), visible.load(CURVATURE, j), curvature_term)
        for j in range(0, h.column_count, h.lane_count):
            log_ratio = fma(h.load(i, j), z.load(i, j) - hidden.load(BASE_LOGIT, j), log_ratio)
            curvature_term = fma(h.load(i, j), hidden.load(CURVATURE, j), curvature_term)
        log_ratios[0, i], log_ratios[1, i] = sum_lanes(log_ratio), sum_lanes(curvature_term)


@kernel
def anneal_chains(
    context: KernelContext, ladder: Matrix, betas: Matrix, log_ratios: Matrix, log_weights: Float64Matrix
) -> None:
    """Set each chain's β, and update its log importance weight for the change (Neal, 2001).

    β is the chain's entry in the temperature ladder times `context.learning_rate`, which holds the schedule.
    """
    for i in range(context.row_start * ladder.column_count, context.row_stop * ladder.column_count):
        old_beta = betas[0, i]
        betas[0, i] = ladder[0, i % ladder.column_count] * context.learning_rate
        beta = betas[0, i]
        log_weights[0, i] += (beta - old_beta) * (
            log_ratios[0, i] + (beta + old_beta - 1.0) * log_ratios[1, i]
        )


@kernel
def exchange_replicas(
    context: KernelContext, betas: Matrix, log_ratios: Matrix, states: Matrix, sweep: int, sweep_count: int
) -> None:
    """Swap the states at adjacent temperatures by the Metropolis rule, for chains without curvature.

    Successive sweeps alternate between the even and the odd pairs. A step has `sweep_count` sweeps.
    """
    temperature_count = states.row_count // context.capacity
    for row in range(context.row_start, context.row_stop):
        parity = (context.step * sweep_count + sweep) & 1
        for i in range(row * temperature_count + parity, (row + 1) * temperature_count - 1, 2):
            probability = math.exp(
                (betas[0, i] - betas[0, i + 1]) * (log_ratios[0, i + 1] - log_ratios[0, i])
            )
            if (derive_row_key(context.seed, ~sweep, context.step, i) & 0xFFFFFF) < probability * 0x1000000:
                for j in range(0, states.column_count, states.lane_count):
                    colder_state = states.load(i, j)
                    states.store(i, j, states.load(i + 1, j))
                    states.store(i + 1, j, colder_state)
