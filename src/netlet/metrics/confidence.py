"""Confidence intervals of metrics, by the delta method.

A metric is estimated together with the influence of each row on it. The weighted sum of squared influences
is the variance of the estimate.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from netlet.utils.typing import Array

Scores = dict[str, Any]  # JSON values; a score that is undefined for the rows is None

Z_95 = 1.96  # the 97.5% quantile of the standard normal distribution
ZERO_MARGIN = 1e-12  # a smaller margin is rounding error


class Estimate(NamedTuple):
    value: float
    influence: Array  # (row_count,)


def estimate_mean(values: Array, weights: Array) -> Estimate:
    """Return the weighted mean of `values`. `weights` sum to 1."""
    mean = (weights * values).sum() / weights.sum()  # the rounded weights may sum to more than 1
    return Estimate(mean, values - mean)


def compute_variance(estimate: Estimate, weights: Array, groups: Array | None = None) -> float:
    """Return the variance of `estimate`. Rows with the same code in `groups` form one independent unit."""
    terms = weights * estimate.influence
    return float(np.square(terms if groups is None else np.bincount(groups, terms)).sum())


def build_scores(
    values_and_variances: Mapping[str, tuple[float, float]],
    baseline_values: Mapping[str, float],
    row_count: int,
    group_count: int | None = None,
    class_counts: Array | None = None,
) -> Scores:
    """Return each metric as NAME, NAME_margin (the half-width of its 95% interval) and baseline_NAME.

    `class_counts` holds the row counts of the classes that occur, and is required for classification.
    """
    scores: Scores = {"rows": row_count}
    unit_count, quantile = row_count, Z_95
    if group_count is not None:
        from scipy.special import stdtrit  # there are often few groups, which requires Student's t

        unit_count, quantile = group_count, stdtrit(group_count - 1, 0.975)
    for name, (value, variance) in values_and_variances.items():
        margin = quantile * np.sqrt(variance * unit_count / (unit_count - 1)) if unit_count > 1 else np.nan
        # If all predictions are correct, or all are incorrect, the variance is 0: apply the rule of three.
        if name == "accuracy" and margin < ZERO_MARGIN:
            margin = min(3 / unit_count, 1.0)
        elif name == "balanced_accuracy" and margin < ZERO_MARGIN:
            assert class_counts is not None  # the worst case has all errors in the rarest class
            margin = min(3 / unit_count * class_counts.mean() / class_counts.min(), 1.0)
        scores[name] = _to_json_number(value)
        scores[f"{name}_margin"] = _to_json_number(margin)
        scores[f"baseline_{name}"] = _to_json_number(baseline_values[name])
    return scores


def _to_json_number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
