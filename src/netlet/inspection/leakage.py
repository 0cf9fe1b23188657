"""Detection of features that leak the target."""

from collections.abc import Sequence

import numpy as np

from netlet.utils.typing import Array

MAX_ROW_COUNT = 10_000
MIN_CHANCE_MISMATCHES = 12  # expected among adjacent rows; with fewer, equal targets are no evidence
MAX_UNEXPLAINED_FRACTION = 0.01


def find_leaks(X: Array, cardinalities: Sequence[int], y: Array, class_count: int, seed: int) -> list[int]:
    """Return the indices of the features that alone leave less than 1% of the target unexplained.

    When the rows are sorted by such a feature, adjacent rows have nearly equal targets. That holds for any
    shape of the relation, and also if only the missing values carry it. A regression target is compared by
    rank, so that outliers have little effect.
    """
    rows = np.random.default_rng(seed).choice(len(y), min(len(y), MAX_ROW_COUNT), replace=False)
    target: Array
    _, target, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    if class_count:
        mismatch_probability = chance_error = 1 - np.square(counts / len(rows)).sum()
    else:
        target = (counts.cumsum() - counts / 2)[target]
        mismatch_probability, chance_error = 1 - counts.max() / len(rows), 2 * target.var()

    leaks = []
    for feature, cardinality in enumerate(cardinalities):
        values = X[rows, feature]
        order = np.argsort(values)
        differences = np.diff(target[order])
        if cardinality:  # categories have no order, so only rows of the same category are adjacent
            differences = differences[np.diff(values[order]) == 0]
        if class_count:  # along a numeric feature, `len(counts) - 1` class changes are unavoidable
            error = np.count_nonzero(differences) - (0 if cardinality else len(counts) - 1)
        else:
            error = np.square(differences).sum()
        pair_count = len(differences)
        has_evidence = pair_count * mismatch_probability >= MIN_CHANCE_MISMATCHES and 2 * pair_count >= len(
            rows
        )
        if has_evidence and error < MAX_UNEXPLAINED_FRACTION * chance_error * pair_count:
            leaks.append(feature)
    return leaks
