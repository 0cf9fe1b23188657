"""Per-feature limits on numeric values, and the fill values that replace outliers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netlet.data.outliers.gaps import (
    Floats,
    compute_tail_probabilities,
    find_gaps,
    get_max_outlier_count,
    select_tail,
)
from netlet.utils.onnx_tensor import Tensor

Array = NDArray[Any]

LOWER, UPPER, LOWER_FILL, UPPER_FILL = range(4)  # the rows of `FeatureLimits.table`
MIN_ROW_COUNT = 10
SIGNIFICANCE_LEVEL = 0.01  # of a gap, and of a new value beyond a limit
# A limit is one of these multiples of the furthest inlier's distance from the median.
_LIMIT_RATIOS = np.array([4, 8, 16, 32, 64, 100.0])
_MIN_Z_SCORE = 4  # of the mean target of the rows with an extreme value, for that value to be informative
_SCREENING_ROW_COUNT = 128
_MAX_SPARSE_COLUMNS = 32  # each costs a pass over the matrix
_BLOCK_ELEMENT_COUNT = 2**22  # per block of columns that is sorted
_MAX_MAGNITUDE = 1e100  # the estimators reject larger values, as they do NaN and infinity
_MIN_ARRAY_TAIL_SIZE = 10  # inliers that differ from the median; a mostly zero pixel has fewer


class _TailBounds(NamedTuple):
    """Distances from the median, on one side of it."""

    inlier_distance: float  # the distance of the furthest inlier
    limit: float
    has_outliers: bool


@dataclass(frozen=True)
class FeatureLimits:
    """Limits of each feature. A value below `table[LOWER]` becomes `table[LOWER_FILL]`, and likewise above.

    NaN is unchanged.
    """

    table: Floats  # (4, features)

    def __post_init__(self) -> None:
        if self.table.dtype != float or self.table.ndim != 2 or len(self.table) != 4:
            raise ValueError("the feature limits must be a float64 array of 4 rows")
        if not (
            (self.table[LOWER] <= self.table[UPPER]).all() and np.isfinite(self.table[LOWER_FILL:]).all()
        ):
            raise ValueError("the feature limits must be ordered, and their fill values finite")

    @classmethod
    def fit(cls, X: Array, columns: Iterable[int]) -> Self:
        """Fit limits for the `columns` of `X`, which have a scale of about 1 and may contain NaN.

        In a column with outliers, a value outside the limits becomes the median. In any other column it is
        probably valid, and becomes the nearest extreme of `X`.
        """
        table = _make_unlimited_table(X.shape[1])
        for column in columns:
            values = X[:, column].astype(float)
            values = values[~np.isnan(values)]
            median, low, high = _measure_column(values if len(values) else np.zeros(1), min_distance=1)
            fills = (
                (0, 0)
                if low.has_outliers or high.has_outliers
                else (-low.inlier_distance, high.inlier_distance)
            )
            # Rounded, so that a model file holds no training value.
            table[:, column] = [float(f"{median + x:.2g}") for x in (-low.limit, high.limit, *fills)]
        return cls(table)

    @classmethod
    def find_in_array(cls, X: Array) -> Self | None:
        """Fit limits for only the columns of `X` that have outliers, or return None if none does.

        Outliers become the mean of the inliers. `X` may be unscaled. If it contains NaN or infinity, the
        result is None, and the caller rejects `X`.
        """
        if not len(columns := find_candidate_columns(X, min_range_ratio=2)):
            return None
        table = _make_unlimited_table(X.shape[1])
        for column in _select_columns_with_gaps(X, columns):
            values = X[:, column].astype(float)
            median, low, high = _measure_column(values, min_tail_size=_MIN_ARRAY_TAIL_SIZE)
            if low.has_outliers or high.has_outliers:
                lower, upper = median - low.limit, median + high.limit
                fill = values[(values >= lower) & (values <= upper)].mean()
                table[:, column] = lower, upper, fill, fill
        return cls(table) if np.isfinite(table[UPPER]).any() else None

    def drop_limits(self, columns: Iterable[int]) -> Self | None:
        """Return a copy without limits on `columns`, or None if no limit remains."""
        table = self.table.copy()
        table[:, list(columns)] = _make_unlimited_table(1)
        return type(self)(table) if np.isfinite(table[UPPER]).any() else None

    def get_outlier_mask(self, X: Array) -> NDArray[np.bool_]:
        """Return a mask of the values of `X` that are outside their limits."""
        return np.asarray((self.table[LOWER] > X) | (self.table[UPPER] < X))

    def locate_outliers(self, X: Any) -> NDArray[np.intp]:
        """Return the row and column of each outlier of an array or a CSR matrix, in the shape (count, 2)."""
        if isinstance(X, np.ndarray):
            return np.argwhere(self.get_outlier_mask(X))
        entries = np.flatnonzero(FeatureLimits(self.table[:, X.indices]).get_outlier_mask(X.data))
        return np.column_stack([X.indptr.searchsorted(entries, "right") - 1, X.indices[entries]])

    def replace_outliers(self, X: Any) -> Any:
        """Return the array or CSR matrix `X` with its outliers replaced. `X` itself is never modified."""
        if not isinstance(X, np.ndarray):
            X = X.copy()
            X.data = FeatureLimits(self.table[:, X.indices]).replace_outliers(X.data)
            return X
        if not self.get_outlier_mask(X).any():
            return X
        X = X.copy()
        np.copyto(X, self.table[LOWER_FILL], where=self.table[LOWER] > X)
        np.copyto(X, self.table[UPPER_FILL], where=self.table[UPPER] < X)
        return X

    def export(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ONNX equivalents of `replace_outliers` and `get_outlier_mask`."""
        X_float64 = X.astype(float)
        below, above = (
            X_float64.op("Less", self.table[LOWER], output_dtype=bool),
            X_float64 > self.table[UPPER],
        )
        limited = X.masked_fill(below, self.table[LOWER_FILL]).masked_fill(above, self.table[UPPER_FILL])
        return limited, below.op("Or", above)


def find_uninformative_outliers(X: Any, T: Array, is_regression: bool) -> FeatureLimits | None:
    """Return limits for the columns of `X` whose outliers do not predict the targets, or None.

    `X` is an array or a CSR matrix. `T` has the shape (row_count, output_count), or is one column of class
    indices.
    """
    if not isinstance(X, np.ndarray):
        return _find_sparse_outliers(X, T, is_regression)
    if (limits := FeatureLimits.find_in_array(X)) is None:
        return None
    is_outlier = limits.get_outlier_mask(X)
    columns = np.flatnonzero(is_outlier.any(axis=0))
    return limits.drop_limits(
        int(column) for column in columns if _predicts_target(is_outlier[:, column], T, is_regression)
    )


def _find_sparse_outliers(X: Any, T: Array, is_regression: bool) -> FeatureLimits | None:
    """Return limits for a CSR matrix. Only columns with an outlier among all stored entries are searched."""
    if (overall := FeatureLimits.find_in_array(X.data[:, None])) is None:
        return None
    table = _make_unlimited_table(X.shape[1])
    for column in np.unique(X.indices[overall.get_outlier_mask(X.data)])[:_MAX_SPARSE_COLUMNS]:
        if limits := find_uninformative_outliers(X[:, [column]].toarray(), T, is_regression):
            table[:, [column]] = limits.table
    return FeatureLimits(table).drop_limits([])


def _predicts_target(row_mask: Array, T: Array, is_regression: bool) -> bool:
    """Return whether the targets of the rows in `row_mask` differ significantly from the others."""
    count = np.count_nonzero(row_mask)
    if not is_regression:
        if count < 2:
            return False
        if T.shape[1] == 1:  # class indices
            T = np.unique(T[row_mask]) == T
    difference = np.abs(T[row_mask].mean(axis=0) - T[~row_mask].mean(axis=0))
    return bool((difference * np.sqrt(count) > _MIN_Z_SCORE * T[~row_mask].std(axis=0)).any())


def _make_unlimited_table(column_count: int) -> Floats:
    return np.repeat([[-np.inf], [np.inf], [0], [0]], column_count, axis=1)


def find_candidate_columns(X: Array, min_range_ratio: float) -> NDArray[np.intp]:
    """Return the indices of the columns that may have outliers, or none if `X` is not finite.

    Such a column has a value beyond the central range of a sample by over `min_range_ratio` times the width
    of that range. This costs two passes over `X`.
    """
    if len(X) < MIN_ROW_COUNT or X.dtype.kind != "f":
        return np.arange(0)
    minima, maxima = _get_extremes(X)
    sample = np.sort(X[:: -(-len(X) // _SCREENING_ROW_COUNT)].T).astype(float)
    margin = -(-sample.shape[1] // 16)
    low, high = sample[:, margin], sample[:, -margin - 1]
    with np.errstate(over="ignore", invalid="ignore"):
        ranges, central_widths = maxima - minima, high - low
        if not (np.maximum(maxima, -minima) < _MAX_MAGNITUDE).all():
            return np.arange(0)
        if not central_widths.all() and X.shape[1] > 2:  # a sparse column is compared with the other columns
            central_widths = np.where(central_widths > 0, central_widths, np.median(ranges))
        return np.flatnonzero(np.maximum(maxima - high, low - minima) > min_range_ratio * central_widths)


def _select_columns_with_gaps(X: Array, columns: NDArray[np.intp]) -> Iterator[int]:
    """Yield the `columns` in which `find_gaps` could find a gap, testing them in vectorized blocks."""
    count = get_max_outlier_count(len(X)) + 1
    for block in np.array_split(columns, -(-len(columns) * len(X) // _BLOCK_ELEMENT_COUNT)):
        ordered = np.ascontiguousarray(X.T[block])
        ordered.sort()
        median = ordered[:, [(len(X) - 1) // 2, len(X) // 2]].mean(axis=1, dtype=float, keepdims=True)
        tails = np.stack([ordered[:, -count:] - median, median - ordered[:, count - 1 :: -1]])
        is_gap = (tails[..., 1:] > 0) & (tails[..., 1:] >= _LIMIT_RATIOS[0] * tails[..., :-1])
        yield from block[is_gap.any(axis=(0, 2))].tolist()


def _get_extremes(X: Array) -> tuple[Floats, Floats]:
    """Return the minimum and maximum of each column. NumPy reduces short rows slowly, so rows are joined."""
    joined_count = max(min(1024 // X.shape[1], len(X)), 1) if X.flags.c_contiguous else 1
    end = len(X) - len(X) % joined_count
    joined = X[:end].reshape(end // joined_count, -1)
    minima, maxima = (
        reduce(np.vstack([reduce(joined, axis=0).reshape(joined_count, -1), X[end:]]), axis=0).astype(float)
        for reduce in (np.min, np.max)
    )
    return minima, maxima


def _measure_column(
    values: Floats, min_distance: float = 0, min_tail_size: int = 1
) -> tuple[float, _TailBounds, _TailBounds]:
    """Return the median of the finite `values`, and the bounds of the lower and upper tails."""
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9]).tolist()
    # The short tail of a skewed column is treated as at least as long as the interdecile range.
    min_distance = max(min_distance, high - low)
    below, above = (_measure_tail(sign * (values - median), min_distance, min_tail_size) for sign in (-1, 1))
    return median, below, above


def _measure_tail(deviations: Floats, min_distance: float, min_tail_size: int) -> _TailBounds:
    """Return the bounds of the tail of the positive `deviations` from the median."""
    min_ratio, max_ratio = _LIMIT_RATIOS[[0, -1]]
    outer = np.inf
    for gap in find_gaps(deviations, min_ratio) if len(deviations) >= MIN_ROW_COUNT else ():
        is_far = gap.outer > min_ratio * min_distance and len(gap.inliers) >= min_tail_size
        if is_far and (gap.outer > max_ratio * gap.inner or gap.compute_p_value() < SIGNIFICANCE_LEVEL):
            outer = gap.outer
            break
    tail = select_tail(deviations, outer)
    limits = _LIMIT_RATIOS * tail.max(initial=min_distance)
    limit = limits[0]
    if len(tail):
        limit = limits[compute_tail_probabilities(tail, limits) < SIGNIFICANCE_LEVEL].min(initial=limits[-1])
    inlier_distance = deviations.max(where=deviations < outer, initial=0)
    return _TailBounds(float(inlier_distance), float(min(limit, 0.75 * outer)), outer < np.inf)
