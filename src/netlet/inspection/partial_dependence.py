"""Partial dependence: the mean prediction when one feature is set to the same value in every row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from netlet.utils.typing import Array

MAX_AVERAGED_ROW_COUNT = 500
GRID_SIZE = 20  # values of a numeric feature


class PartialDependence(NamedTuple):
    name: str
    values: Array  # (value_count,) numbers, dates or categories
    means: Array  # (value_count, output_count)


def make_quantile_grid(values: Array) -> Array:
    """Return up to `GRID_SIZE` observed values at evenly spaced quantiles from 2% to 98%.

    If those are all equal, the quantiles are taken over the distinct values.
    """
    values = values[np.isfinite(values)]
    distinct_values = np.unique(values)
    if len(distinct_values) <= GRID_SIZE:
        return distinct_values
    levels = np.linspace(0.02, 0.98, GRID_SIZE)
    grid = np.unique(np.quantile(values, levels, method="nearest"))
    return grid if len(grid) > 1 else np.unique(np.quantile(distinct_values, levels, method="nearest"))


def evaluate_grid(predict: Callable[[Array], Any], X: Array, feature: int, grid: Array) -> Array:
    """Return the mean prediction for each value of `feature`, with shape (len(grid), output_count)."""
    X, means = X.copy(), []
    for value in grid:
        X[:, feature] = value
        means.append(np.reshape(predict(X), (len(X), -1)).mean(axis=0))
    return np.array(means)
