"""Detect univariate outliers: values beyond a gap that is improbable under the tail of the other values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TAIL_SIZE = 60  # order statistics to which the tail distribution is fitted
MAX_DISTINCT_OUTLIERS = 10  # on each side; more are a component of the distribution
_MIN_SIDE_SIZE = 5  # a side of the median with fewer values also uses the tail of the other side
_SHAPE_GRID = np.geomspace(0.05, 200, 25)[:, None]  # shape / scale, in units of 1 / the mean excess


class Gap(NamedTuple):
    """Two consecutive distances from the median, on one side of it."""

    inner: float
    outer: float
    outer_count: int  # the number of distinct distances >= `outer`
    inliers: Floats  # the positive distances up to `inner`, ascending

    def compute_p_value(self) -> float:
        """Return the probability of a gap this wide, corrected for testing each `outer_count`."""
        (probability,) = compute_tail_probabilities(self.inliers, np.array([self.outer]), self.outer_count)
        return float(probability) * self.outer_count**2


def get_max_outlier_count(row_count: int) -> int:
    """Return the maximum outlier count on one side: 5% of a small sample, and 1% of a large one."""
    return max(min(5, row_count // 20), row_count // 100, 1)


def compute_tail_probabilities(inliers: Floats, distances: Floats, count: int = 1) -> Floats:
    """Return, for each of `distances`, the probability that the `count` values after `inliers` all reach it.

    `inliers` is positive and ascending. Its largest values are modeled by a generalized Pareto distribution,
    which covers every tail from the exponential to the power law. For a given ratio t of shape to scale,
    log(1 + t * excess) is exponential, so its rate integrates out; t is integrated over a grid.
    """
    size = min(TAIL_SIZE, len(inliers))
    # Tied values are spread evenly down to the previous distinct value, so counts have a continuous tail.
    ends = np.flatnonzero(np.diff(inliers, append=np.inf))
    ranks = np.arange(len(inliers) - size, len(inliers) + 1)
    tail = np.interp(ranks, np.append(0, ends + 1), np.append(0, inliers[ends]))
    excesses = tail[1:] - tail[0]
    unit = excesses.mean() or tail[-1]
    logs = np.log1p(_SHAPE_GRID * np.maximum(excesses / unit, 1e-9))
    log_sums, last = logs.sum(axis=1, keepdims=True), logs[:, -1:]
    exposure = log_sums + count * last
    log_posterior = size * np.log(_SHAPE_GRID / exposure) - log_sums
    posterior = np.exp(log_posterior - log_posterior.max())
    gaps = np.maximum(np.log1p(_SHAPE_GRID * (distances - tail[0]) / unit) - last, 0)
    return np.asarray((posterior * (1 + count * gaps / exposure) ** -size).sum(axis=0) / posterior.sum())


def select_tail(deviations: Floats, limit: float = np.inf) -> Floats:
    """Return the positive `deviations` below `limit`, ascending.

    If there are too few, the magnitudes of the negative ones are included.
    """
    tail = deviations[(deviations > 0) & (deviations < limit)]
    if len(tail) < _MIN_SIDE_SIZE:
        opposite = np.sort(-deviations[deviations < 0])
        trimmed_count = min(get_max_outlier_count(len(deviations)), len(opposite) // 2)  # possible outliers
        tail = np.append(tail, opposite[: len(opposite) - trimmed_count])
    return np.sort(tail)


def find_gaps(deviations: NDArray[Any], min_ratio: float) -> Iterator[Gap]:
    """Yield the gaps that separate the rows with the largest `deviations`, the innermost first.

    `deviations` holds signed distances from the median. Across a gap they grow by a factor of at least
    `min_ratio`.
    """
    max_count = get_max_outlier_count(len(deviations))
    if len(deviations) <= max_count:
        return
    largest = np.partition(deviations, -max_count - 1)[-max_count - 1 :]
    values = np.unique(largest)[-MAX_DISTINCT_OUTLIERS - 1 :]
    for index in np.flatnonzero((values[1:] > 0) & (values[1:] >= min_ratio * values[:-1])) + 1:
        outer = float(values[index])
        inliers = select_tail(deviations, outer)
        if len(inliers) and outer >= min_ratio * inliers[-1]:
            yield Gap(float(inliers[-1]), outer, len(values) - int(index), inliers)
