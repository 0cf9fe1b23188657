"""A nonparametric test of whether the target depends on an input column."""

import numpy as np
from scipy.special import chdtri

from netlet.models.interactions import MAX_COLUMN_COUNT, MAX_OUTPUT_COUNT, score_interactions
from netlet.utils.typing import Array

_MAX_ROW_COUNT = 4096
_BIN_COUNT = 6
_FAMILY_WISE_ERROR_RATE = 1e-4  # the probability that any independent column passes


def find_informative_columns(
    X: Array, T: Array, rows: Array, is_classification: bool, columns: Array
) -> Array:
    """Return whether each of `columns` is informative, alone (Pearson's χ²) or in an interaction."""
    rows = rows[:: -(-len(rows) // _MAX_ROW_COUNT)]
    targets = [
        np.unique(target, return_inverse=True)[1] if is_classification else _bin_by_quantile(target)
        for target in T[rows].T
    ]
    significance_level = _FAMILY_WISE_ERROR_RATE / (len(columns) * len(targets))
    binned_columns = (_bin_by_quantile(X[rows, column]) for column in columns)
    is_informative = np.array(
        [any(_are_dependent(x, target, significance_level) for target in targets) for x in binned_columns]
    )
    if not is_informative.all():
        outputs = np.column_stack(targets)
        if is_classification and len(targets) == 1:  # one indicator for each of the most frequent classes
            outputs = outputs == np.argsort(-np.bincount(targets[0]), kind="stable")[:MAX_OUTPUT_COUNT]
        is_informative |= _find_interacting_columns(X, outputs, rows, columns)
    return is_informative


def _find_interacting_columns(X: Array, outputs: Array, rows: Array, columns: Array) -> Array:
    """Return whether each of `columns` interacts with any columns of `X` in predicting `outputs`."""
    searched = np.concatenate([columns, np.setdiff1d(np.arange(X.shape[1]), columns)])[:MAX_COLUMN_COUNT]
    bins = np.array([_bin_by_quantile(X[rows, column]) for column in searched], np.uint8)
    scores = score_interactions(bins, outputs.astype(float), np.arange(len(searched)))
    return np.isin(columns, searched[np.isfinite(scores)])


def _bin_by_quantile(values: Array) -> Array:
    """Return each value's bin index, from 0, with no empty bins. If edges tie, each edge gets its own bin."""
    edges = np.sort(values)[np.arange(1, _BIN_COUNT) * len(values) // _BIN_COUNT]
    double_indices = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    bins = double_indices if len(np.unique(edges)) < len(edges) else double_indices // 2
    return np.asarray(np.unique(bins, return_inverse=True)[1])


def _are_dependent(a: Array, b: Array, significance_level: float) -> bool:
    """Return whether Pearson's χ² test rejects the independence of the bin indices `a` and `b`."""
    shape = a.max() + 1, b.max() + 1
    counts = np.bincount(a * shape[1] + b, minlength=shape[0] * shape[1]).reshape(shape)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(a)
    degrees_of_freedom = (shape[0] - 1) * (shape[1] - 1)
    # The lower bound of 1 keeps a random co-occurrence of two rare values from being significant.
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    return bool(degrees_of_freedom and statistic > chdtri(degrees_of_freedom, significance_level))
