"""Test whether the features explain the rows that have an extreme target."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]

MAX_CONDITIONS = 3
MIN_PRECISION = 0.2  # the fraction of the rows that a rule matches which must be extreme
SIGNIFICANCE_LEVEL = 0.005  # of a rule, after Bonferroni's correction
_MAX_PILOT_FEATURES = 50
_RIDGE_PENALTY = 3.0
_MIN_PILOT_R2 = 0.35
_CATEGORY_PRIOR_ROWS = 5
_MIN_BIN_ROWS, _MAX_BINS = 8, 40


def find_explained_rows(X: Array, cardinalities: Sequence[int], extreme: Mask, equality_only: bool) -> Mask:
    """Return a mask of the `extreme` rows that a conjunction of conditions on `X` significantly predicts.

    `cardinalities` is 0 for a numeric feature. With `equality_only`, no condition is an inequality.
    """
    explained = np.zeros(len(X), bool)
    ordered = [not (cardinality or equality_only) for cardinality in cardinalities]
    while len(matched := _find_rule_matches(X, ordered, extreme & ~explained, np.flatnonzero(~explained))):
        explained[matched] = True
    return explained


def _find_rule_matches(X: Array, ordered: Sequence[bool], extreme: Mask, rows: Array) -> Array:
    """Add conditions greedily. Return the extreme rows of the first significant rule, or no rows."""
    row_count, extreme_count = len(rows), int(extreme.sum())
    if extreme_count < 2:
        return rows[:0]
    # log_choices[k] is the log of the binomial coefficient (extreme_count, k).
    log_choices = np.append(0, np.log(np.arange(extreme_count, 0, -1) / np.arange(1, extreme_count + 1)))
    log_choices = log_choices.cumsum()
    for condition_count in range(1, MAX_CONDITIONS + 1):
        best_log_p, best_rows, is_extreme = math.inf, rows, extreme[rows]
        for index, is_ordered in enumerate(ordered):
            column = np.nan_to_num(X[rows, index], nan=-np.inf)  # missing is a separate value
            thresholds = np.unique(column[is_extreme])
            hits, matches = (_count_matches(values, thresholds) for values in (column[is_extreme], column))
            log_p = (log_choices[hits] + hits * np.log(matches / row_count))[: 3 if is_ordered else 1]
            if log_p.min() < best_log_p:
                operator, threshold = np.unravel_index(log_p.argmin(), log_p.shape)
                compare = (np.equal, np.less_equal, np.greater_equal)[operator]
                best_log_p, best_rows = log_p.min(), rows[compare(column, thresholds[threshold])]
        rows, hit_count = best_rows, int(extreme[best_rows].sum())
        is_significant = best_log_p + condition_count * math.log(2 * len(ordered)) < math.log(
            SIGNIFICANCE_LEVEL
        )
        if is_significant and hit_count >= max(2, MIN_PRECISION * len(rows)):
            return np.asarray(rows[extreme[rows]])
    return rows[:0]


def _count_matches(values: Array, thresholds: Array) -> Array:
    """Count the `values` that are ==, <= and >= each threshold, in the shape (3, threshold_count)."""
    values = np.sort(values)
    less_counts, less_equal_counts = (
        values.searchsorted(thresholds, "left"),
        values.searchsorted(thresholds, "right"),
    )
    return np.array([less_equal_counts - less_counts, less_equal_counts, len(values) - less_counts])


def predict_from_ranks(X: Array, cardinalities: Sequence[int], y: Array, is_training: Mask) -> Array | None:
    """Return a robust pilot estimate of `y`, by ridge regression on normal scores of the `is_training` rows.

    Return None if it explains less than `_MIN_PILOT_R2` of the variance of the scores.
    """
    scores = _compute_normal_scores(y)
    columns = []
    for cardinality, column in zip(cardinalities, X.T, strict=True):
        if cardinality:  # the leave-one-out mean score of the category
            codes, training_scores = (
                np.nan_to_num(column, nan=cardinality).astype(np.intp),
                scores * is_training,
            )
            sums, counts = np.bincount(codes, training_scores)[codes], np.bincount(codes, is_training)[codes]
            columns.append((sums - training_scores) / (counts - is_training + _CATEGORY_PRIOR_ROWS))
        else:
            columns.append(_compute_normal_scores(np.nan_to_num(column)))
    design = np.column_stack(columns)
    design -= design[is_training].mean(axis=0)
    associations = np.abs(scores[is_training] @ design[is_training]) / (
        design[is_training].std(axis=0) + 1e-9
    )
    design = design[:, np.argsort(-associations)[: min(_MAX_PILOT_FEATURES, len(y) // 5)]]
    training_design, offset = design[is_training], scores[is_training].mean()
    gram = training_design.T @ training_design + _RIDGE_PENALTY * np.eye(design.shape[1])
    predicted = offset + design @ np.linalg.solve(gram, training_design.T @ (scores[is_training] - offset))
    adjustment = (len(training_design) - 1) / (len(training_design) - 1 - design.shape[1])
    if adjustment * (scores - predicted)[is_training].var() > (1 - _MIN_PILOT_R2) * scores[is_training].var():
        return None
    # Calibrate to the units of `y` by the means of quantile bins.
    order = np.flatnonzero(is_training)[np.argsort(predicted[is_training])]
    bins = np.array_split(order, min(max(len(order) // _MIN_BIN_ROWS, 1), _MAX_BINS))
    centers, means = ([values[rows].mean() for rows in bins] for values in (predicted, y))
    return np.asarray(np.interp(predicted, centers, np.sort(means)))


def _compute_normal_scores(values: Array) -> Array:
    """Return the standard normal quantile of each value's mid-rank, by Tukey's lambda approximation."""
    sorted_values = np.sort(values)
    ranks = (sorted_values.searchsorted(values, "left") + sorted_values.searchsorted(values, "right")) / (
        2 * len(values)
    )
    return np.asarray(4.91 * (ranks**0.14 - (1 - ranks) ** 0.14))
