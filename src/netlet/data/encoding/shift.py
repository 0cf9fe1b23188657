"""Detect data shift: columns whose distribution at prediction differs from that in training.

Only statistically significant differences are reported, so rows from the training distribution give no
warning.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netlet.errors import DataShiftWarning
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message

SAMPLE_ROW_COUNT = 10_000  # for a column's quantiles
BLOCK_ELEMENT_COUNT = 2**16  # per block of rows, to fit in the CPU cache
MAX_MAGNITUDE = 1e100  # keeps the stored bounds finite

TRIMMED_FRACTION = 0.01  # of each side of the median, so that training outliers do not widen the range
SMALL_QUANTILE, SMALL_DIVISOR = 0.05, 4  # a small value is under a quarter of this quantile of the magnitudes

# A rate is reported if it is significant in Fisher's exact test and also this much above the training rate.
SIGNIFICANCE_LEVEL, MIN_ODDS_RATIO, MIN_RATE_INCREASE = 1e-5, 5, 0.01
# One value is reported if a Pareto tail gives it under this probability, and it is this many times as far
# from the median as any training value.
EXTREME_PROBABILITY, MIN_EXTREME_FACTOR = 1e-4, 10
MIN_TAIL_COUNT, MAX_TAIL_COUNT = 10, 50  # the values that the tail index is estimated from

MISSING, FAR, SMALL, ZERO = range(4)  # the indices of the counts


class MonitoredFeature(NamedTuple):
    """The matrix column, at index `feature_index`, that represents the input column `name`."""

    name: str
    feature_index: int
    zero: float | None = None  # the encoded value of 0, for numbers
    missing_code: float | None = None  # the code of a missing value, for categories


@dataclass(frozen=True)
class ColumnProfile:
    """The training distribution of one feature. Every statistic is rounded, and none is a training value.

    The field names are keys of the model file format.
    """

    low: float = -MAX_MAGNITUDE  # a value under `low` or over `high` is far outside the training range
    high: float = MAX_MAGNITUDE
    small: float = 0.0  # a value within this distance of zero is far smaller than in training
    radius: float = MAX_MAGNITUDE  # no training value is further from the midpoint of `low` and `high`
    tail_index: float = 0.0  # 1 / the Pareto exponent
    counts: tuple[int, ...] = (0, 0, 0, 0)  # the training rows that are MISSING, FAR, SMALL and ZERO

    @classmethod
    def fit(cls, column: NDArray[Any], zero: float | None) -> Self:
        """Fit the bounds to a numeric column. `DistributionProfile.fit` adds the radius and the counts."""
        values = _sort_non_missing(column[:: -(-len(column) // SAMPLE_ROW_COUNT)])
        if len(column) > SAMPLE_ROW_COUNT and np.count_nonzero(np.diff(values)) < 100:
            values = _sort_non_missing(column)  # the sample may miss the rare values of a sparse column
        if not len(values):
            return cls()
        median = float(values[len(values) // 2])
        below, above = median - values[values < median][::-1], values[values > median] - median
        low, high = median - _get_trimmed_maximum(below), median + _get_trimmed_maximum(above)
        width = high - low or abs(median - (median if zero is None else zero)) or 1.0
        step = 10.0 ** (math.floor(math.log10(width)) - 1)
        low, high = math.floor((low - width) / step) * step, math.ceil((high + width) / step) * step
        small = 0.0
        if zero is not None and len(magnitudes := np.abs(values[values != zero] - zero)):
            index = int(SMALL_QUANTILE * len(magnitudes))
            small = _round_to_two_digits(np.partition(magnitudes, index)[index] / SMALL_DIVISOR)
        distances = np.sort(np.concatenate([below, above]))
        if len(distances) < MIN_TAIL_COUNT:
            return cls(low, high, small)
        tail = distances[-min(max(len(distances) // 10, MIN_TAIL_COUNT), MAX_TAIL_COUNT) :]
        hill_estimate = np.log(tail[1:] / tail[0]).mean()
        return cls(
            low, high, small, 0.0, _round_to_two_digits(hill_estimate * (1 + 2 / math.sqrt(len(tail))))
        )

    def get_extreme_bounds(self, training_row_count: int, row_count: int) -> tuple[float, float]:
        """Return bounds that `row_count` rows from the training distribution are very unlikely to exceed."""
        exponent = self.tail_index * math.log(row_count / training_row_count / EXTREME_PROBABILITY)
        distance = self.radius * max(MIN_EXTREME_FACTOR, math.exp(min(exponent, 100)))
        midpoint = (self.low + self.high) / 2
        return min(midpoint - distance, self.low), max(midpoint + distance, self.high)


@dataclass(frozen=True)
class DistributionProfile:
    """The training distribution of each input column. The field names are keys of the model file format."""

    row_count: int
    columns: tuple[ColumnProfile, ...]

    @classmethod
    def fit(cls, X: NDArray[Any], features: Sequence[MonitoredFeature]) -> Self:
        """Fit a profile to the `features` of the training matrix `X`."""
        columns = tuple(
            ColumnProfile.fit(X[:, feature.feature_index], feature.zero)
            if feature.missing_code is None
            else ColumnProfile()
            for feature in features
        )
        monitor = ShiftMonitor(ShiftDetector(cls(len(X), columns), features))
        monitor.update(X)
        completed = []
        for column, counts, extremes in zip(columns, monitor.counts.T, monitor.extremes.T, strict=True):
            distance = min(np.abs(extremes - (column.low + column.high) / 2).max(), MAX_MAGNITUDE)
            radius = column.radius or _round_to_two_digits(1.1 * distance)
            completed.append(replace(column, radius=radius, counts=tuple(counts.tolist())))
        return cls(len(X), tuple(completed))

    @classmethod
    def from_state(cls, state: Mapping[str, Any], column_count: int) -> Self:
        """Invert `dataclasses.asdict`, and validate the result."""
        row_count = state["row_count"]
        columns = tuple(
            ColumnProfile(**entry | {"counts": tuple(entry["counts"])}) for entry in state["columns"]
        )
        if type(row_count) is not int or not 0 < row_count < 2**53 or len(columns) != column_count:
            raise ValueError("the training profile does not match the columns")
        for column in columns:
            statistics = column.low, column.high, column.small, column.radius, column.tail_index
            if not (
                all(abs(statistic) <= 10 * MAX_MAGNITUDE for statistic in statistics)
                and [type(count) is int and 0 <= count <= row_count for count in column.counts] == [True] * 4
            ):
                raise ValueError("the training profile of a column is invalid")
        return cls(row_count, columns)


@dataclass(frozen=True)
class ShiftDetector:
    """A profile, and the features of the matrices that are compared with it."""

    profile: DistributionProfile
    features: Sequence[MonitoredFeature]

    @cached_property
    def feature_indices(self) -> NDArray[np.intp]:
        return np.array([feature.feature_index for feature in self.features])

    @cached_property
    def thresholds(self) -> NDArray[np.float64]:
        """Return the missing code, low, high, zero and small of each feature: shape (5, features, 1)."""
        rows = [
            (feature.missing_code, column.low, column.high, feature.zero, column.small)
            for feature, column in zip(self.features, self.profile.columns, strict=True)
        ]
        return np.array(rows, float).T[:, :, None]  # None becomes NaN, which matches no value

    @cached_property
    def _row_limits(self) -> list[tuple[int, float, float, bool]]:
        """Return the index, the one-row bounds and the nullability of each numeric feature."""
        return [
            (
                feature.feature_index,
                *column.get_extreme_bounds(self.profile.row_count, 1),
                column.counts[MISSING] > 0,
            )
            for feature, column in zip(self.features, self.profile.columns, strict=True)
            if feature.missing_code is None
        ]

    def check(self, X: NDArray[Any]) -> None:
        """Report the shifted columns of one matrix."""
        if len(X) != 1 or self._is_row_shifted(X[0].tolist()):
            monitor = ShiftMonitor(self)
            monitor.update(X)
            monitor.report()

    def _is_row_shifted(self, row: list[float]) -> bool:
        """Return whether `row` may be shifted. For one row, plain Python is faster than NumPy."""
        for index, low, high, may_be_missing in self._row_limits:
            if not (low <= (value := row[index]) <= high or (may_be_missing and value != value)):
                return True
        return False


class ShiftMonitor:
    """Accumulates the statistics of any number of matrices, and then reports the shifted columns."""

    def __init__(self, detector: ShiftDetector) -> None:
        self.detector, self.row_count = detector, 0
        self.counts = np.zeros((4, len(detector.features)), np.int64)
        self.extremes = np.full((2, len(detector.features)), np.nan)  # the minimum and the maximum

    def update(self, X: NDArray[Any]) -> None:
        """Add the rows of `X` to the counts and the extremes."""
        dtype_max = np.finfo(X.dtype).max
        missing_code, low, high, zero, small = self.detector.thresholds.clip(-dtype_max, dtype_max).astype(
            X.dtype
        )
        block_row_count = max(BLOCK_ELEMENT_COUNT // X.shape[1], 256)
        for start in range(0, len(X), block_row_count):
            block = np.ascontiguousarray(X[start : start + block_row_count].T)[self.detector.feature_indices]
            masks = np.empty((4, *block.shape), bool)
            np.logical_or(np.isnan(block) & np.isnan(missing_code), block == missing_code, out=masks[MISSING])
            np.logical_or(block < low, block > high, out=masks[FAR])
            np.logical_and(block > zero - small, block < zero + small, out=masks[SMALL])
            np.equal(block, zero, out=masks[ZERO])
            self.counts += np.bitwise_count(np.packbits(masks, axis=2)).sum(axis=2, dtype=np.int64)
            np.fmin(self.extremes[0], np.fmin.reduce(block, axis=1), out=self.extremes[0])
            np.fmax(self.extremes[1], np.fmax.reduce(block, axis=1), out=self.extremes[1])
        self.row_count += len(X)

    def report(self, check_missing: bool = True) -> None:
        """Log one warning for each type of shift, which lists its columns, the most affected first."""
        findings: dict[str, list[tuple[int, str]]] = {}
        for index in np.flatnonzero(self.counts[:ZERO].any(axis=0)).tolist():
            for problem, count, note in self._find_shifts(index, check_missing):
                rows_text = f"{count:,} of {self.row_count:,} rows ({count / self.row_count:.1%}{note})"
                findings.setdefault(problem, []).append(
                    (count, f"{self.detector.features[index].name!r} in {rows_text}")
                )
        for problem, columns in findings.items():
            descriptions = (text for _, text in sorted(columns, key=lambda pair: -pair[0]))
            log_message(f"{problem}: {format_truncated_list(descriptions, 4)}", DataShiftWarning)

    def _find_shifts(self, index: int, check_missing: bool) -> Iterator[tuple[str, int, str]]:
        """Yield the description, the row count and a note for each shift of one column."""
        profile, feature = self.detector.profile, self.detector.features[index]
        column, row_count, training_row_count = profile.columns[index], self.row_count, profile.row_count
        counts, training_counts = self.counts[:, index].tolist(), column.counts
        is_newly_all_missing = (
            counts[MISSING] == row_count and not training_counts[MISSING] and feature.missing_code is None
        )
        if check_missing and (
            is_newly_all_missing
            or _is_rate_higher(counts[MISSING], row_count, training_counts[MISSING], training_row_count)
        ):
            note = f"; {training_counts[MISSING] / training_row_count:.1%} in training"
            yield "newly missing values", counts[MISSING], note
        row_count, training_row_count = (
            row_count - counts[MISSING],
            training_row_count - training_counts[MISSING],
        )
        zero_count, training_zero_count = (
            (counts[ZERO], training_counts[ZERO]) if training_counts[ZERO] else (0, 0)
        )
        nonzero_count, training_nonzero_count = (
            row_count - zero_count,
            training_row_count - training_zero_count,
        )
        if counts[FAR]:
            low, high = column.get_extreme_bounds(profile.row_count, self.row_count)
            is_extreme = self.extremes[0, index] < low or self.extremes[1, index] > high
            totals = [(row_count, training_row_count)]
            if feature.zero is not None and column.low <= feature.zero <= column.high:
                totals.append((nonzero_count, training_nonzero_count))  # zeros dilute a sparse column's rate
            if is_extreme or any(
                _is_rate_higher(counts[FAR], total, training_counts[FAR], training_total)
                for total, training_total in totals
            ):
                yield "values far outside the training range", counts[FAR], ""
                return
        count = counts[SMALL] - zero_count
        if 2 * count > nonzero_count and _is_rate_higher(
            count, nonzero_count, training_counts[SMALL] - training_zero_count, training_nonzero_count
        ):
            yield "values far smaller than in training", count, ""


def _is_rate_higher(count: int, total: int, training_count: int, training_total: int) -> bool:
    """Return whether `count / total` is clearly and significantly above the rate in training."""
    if not (1 < count <= total and 0 <= training_count < training_total):
        return False
    rate, training_rate = count / total, training_count / training_total
    if rate < training_rate + MIN_RATE_INCREASE or (
        rate * (1 - training_rate) < MIN_ODDS_RATIO * training_rate * (1 - rate)
    ):
        return False
    # At this odds ratio the hypergeometric tail is close to its first term.
    log_probability = (
        _compute_log_binomial(total, count)
        + _compute_log_binomial(training_total, training_count)
        - _compute_log_binomial(total + training_total, count + training_count)
    )
    return log_probability < math.log(SIGNIFICANCE_LEVEL)


def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _sort_non_missing(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.sort(values[~np.isnan(values)]).astype(np.float64).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def _get_trimmed_maximum(ascending: NDArray[np.float64]) -> float:
    """Return the maximum of `ascending` without its top `TRIMMED_FRACTION`, or 0 if it is empty."""
    trimmed_count = math.ceil(TRIMMED_FRACTION * len(ascending)) if len(ascending) >= 20 else 0
    return float(ascending[-1 - trimmed_count]) if len(ascending) else 0.0


def _round_to_two_digits(value: float) -> float:
    """Round to two significant digits."""
    return float(f"{value:.1e}")
