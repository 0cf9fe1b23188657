"""Annealed importance sampling (AIS; Neal, 2001): default lengths, schedules, and estimators of ln Z."""

import math
from typing import NamedTuple

import numpy as np

from netlet.models.energy.enumeration import softmax_in_place
from netlet.utils.typing import Array

AIS_CHAIN_COUNT, AIS_STEP_COUNT = 100, 10_000  # for estimating a partition function
# A chain anneals for half of its steps, and then runs at β = 1.
SAMPLING_STEP_COUNT, IMPUTATION_STEP_COUNT = 1000, 300


class Estimate(NamedTuple):
    """An estimated logarithm, in nats, with its standard error. `float(estimate)` returns `value`."""

    value: float
    standard_error: float = 0.0

    def __float__(self) -> float:
        return self.value

    def add_constant(self, constant: float) -> Estimate:
        return Estimate(self.value + float(constant), self.standard_error)


def select_chain_count(flops_per_step: int) -> int:
    """Return the default AIS chain count. A small model gets more, to find rarely reached modes cheaply."""
    return min(max(30_000_000 // flops_per_step, AIS_CHAIN_COUNT), 4 * AIS_CHAIN_COUNT)


def compute_forward_estimate(log_weights: Array) -> Estimate:
    """Return ln of the mean importance weight, which is biased low, with a delta-method standard error."""
    normalized_weights, chain_count = log_weights.copy(), len(log_weights)
    log_sum = float(softmax_in_place(normalized_weights))
    standard_error = float(normalized_weights.std(ddof=1)) * math.sqrt(chain_count)
    return Estimate(log_sum - math.log(chain_count), standard_error)


def compute_reverse_estimate(log_weights: Array) -> Estimate:
    """Return ln Z, biased high, from reverse AIS chains, whose weights estimate 1 / Z."""
    return Estimate(-float(log_weights.mean()), float(log_weights.std(ddof=1)) / math.sqrt(len(log_weights)))


def compute_annealed_fractions(steps: Array, step_count: int) -> Array:
    """Evaluate a schedule that rises from 0 to 1 in the first half of `step_count`, and then stays at 1."""
    fractions: Array = np.minimum((steps + 1) / (step_count // 2 + 1), 1.0)
    return fractions
