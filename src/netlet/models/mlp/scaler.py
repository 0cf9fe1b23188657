"""The column statistics and scaling rules of `standardize="auto"` (docs/guides/scikit-learn.md).

A column's magnitude is the root mean square of its nonzero values. A scaling table has the shape
(2, columns), and its rows CENTER and FACTOR map x to (x - center) * factor.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from netlet.errors import InputError
from netlet.kernels.mlp import scaling
from netlet.kernels.mlp.scaling import CENTER, FACTOR, NONZERO_COUNT, ORIGIN, SUM, SUM_OF_SQUARES
from netlet.network.state import copy_padded
from netlet.utils.array_validation import check_range
from netlet.utils.sparse_validation import get_csr_entries
from netlet.utils.typing import Array

BADLY_SCALED_MAGNITUDE = 10.0  # one column above this makes a dataset badly scaled
SMALL_MAGNITUDE, LARGE_MAGNITUDE = 0.1, 3.0  # even then, a column between these is not scaled
TINY_MAGNITUDE = 0.02  # an informative column below this is scaled in any dataset
MAX_TARGET_OFFSET = 6  # a large target is scaled if its magnitude exceeds this many standard deviations
MIN_ROW_COUNT = 8  # fewer rows estimate a standard deviation too poorly
# A column is nearly constant below any of these.
MIN_RELATIVE_STD = 0.01  # relative to its magnitude
MIN_NONZERO_FRACTION = 0.1
MIN_RELATIVE_MAGNITUDE = 1e-7  # relative to the largest column
RELATIVE_ROUNDING_ERROR = 1e-12  # a standard deviation below this fraction of the magnitude counts as 0
MAX_ABSOLUTE_VALUE = 1e140  # the sum of squares of larger values would overflow
_VALUES_PER_CALL = 2**26  # the kernel returns to Python after this many, so that Ctrl-C is handled


class ColumnMoments(NamedTuple):
    """Statistics of each column, as arrays of shape (columns,)."""

    mean: Array
    std: Array
    magnitude: Array
    nonzero_fraction: Array


def _compute_sparse_sums(X: Any) -> Array:
    """Return the rows ORIGIN (zero), SUM, SUM_OF_SQUARES and NONZERO_COUNT for the CSR matrix `X`."""
    column_indices, values = get_csr_entries(X, np.dtype(np.float32 if X.dtype == np.float32 else float))
    sums = np.zeros((4, X.shape[1]))
    accumulate = scaling.accumulate_sparse_statistics.get_callable(
        values.dtype.name, column_indices.dtype.name
    )
    accumulate(column_indices[None], values[None], sums)
    return sums


class RunningScaler:
    """Running column statistics of the inputs or the targets, and the current scaling table."""

    def __init__(self, column_count: int, is_target: bool) -> None:
        self.is_target = is_target
        # Kernels read it, so it is updated in place.
        self.table = copy_padded(np.zeros((2, column_count)), float)
        self.center, self.factor = self.table[CENTER], self.table[FACTOR]
        self.factor[:] = 1
        self.is_active = self.is_centering = False
        self.reset_statistics()

    def reset_statistics(self) -> None:
        """Clear the statistics, and keep the current scaling table."""
        self.sums, self.row_count, self.can_center = np.zeros((4, len(self.center))), 0, True

    def update_statistics(self, X: Any, rows: Array) -> None:
        """Add `rows` of `X`, an array or a CSR matrix. The sums are relative to ORIGIN, for precision."""
        sums = self.sums.copy()
        if isinstance(X, np.ndarray):
            if not self.row_count:
                sums[ORIGIN] = X[rows[0]]
            accumulate = scaling.accumulate_statistics.get_callable(X.dtype.name)
            rows_per_call = max(_VALUES_PER_CALL // X.shape[1], 1)
            for start in range(0, len(rows), rows_per_call):
                accumulate(rows[None, start : start + rows_per_call], X, sums)
        else:
            self.can_center = False
            X, origin = X if len(rows) == X.shape[0] else X[rows], sums[ORIGIN]
            _, total, sum_of_squares, nonzero_counts = _compute_sparse_sums(X)
            with np.errstate(over="ignore", invalid="ignore"):
                sums[SUM] += total - len(rows) * origin
                sums[SUM_OF_SQUARES] += sum_of_squares - origin * (2 * total - len(rows) * origin)
                sums[NONZERO_COUNT] += nonzero_counts
        limit = MAX_ABSOLUTE_VALUE
        if not (sums[SUM_OF_SQUARES].max() < limit**2 * 1e20 and np.abs(sums[ORIGIN]).max() < limit):
            name, expected = "y" if self.is_target else "X", f"finite numbers below {limit:g}"
            if isinstance(X, np.ndarray):
                check_range(name, X, np.float64(-limit), np.float64(limit), expected)
            raise InputError(f"{name} must hold {expected}")
        self.sums, self.row_count = sums, self.row_count + len(rows)
        if isinstance(X, np.ndarray):
            self._move_origin_to_mean()

    def _move_origin_to_mean(self) -> None:
        """Replace the origin, which starts as a training row, since a model file must not contain one."""
        sums = self.sums
        mean = sums[ORIGIN] + sums[SUM] / self.row_count
        shift = mean - sums[ORIGIN]
        remainder = sums[SUM] - self.row_count * shift
        sums[SUM_OF_SQUARES] -= shift * (sums[SUM] + remainder)
        sums[ORIGIN], sums[SUM] = mean, remainder

    def compute_statistics(self) -> ColumnMoments:
        """Return the statistics of all rows added since the last reset."""
        shift = self.sums[SUM] / self.row_count
        nonzero_fraction = np.maximum(self.sums[NONZERO_COUNT], 1) / self.row_count
        mean = self.sums[ORIGIN] + shift
        variance = np.maximum(self.sums[SUM_OF_SQUARES] / self.row_count - shift**2, 0)
        magnitude = np.sqrt((variance + mean**2) / nonzero_fraction)
        return ColumnMoments(mean, np.sqrt(variance), magnitude, nonzero_fraction)

    def find_unseen_columns(self) -> Array:
        """Return a mask of the columns whose scaled values have all been zero, so their scale is unknown."""
        is_unseen: Array = (self.sums[SUM_OF_SQUARES] == 0) & (self.sums[ORIGIN] == self.center)
        return is_unseen

    def propose_table(
        self, is_first_batch: bool, find_informative: Callable[[Array], Array] | None = None
    ) -> Array:
        """Return the scaling table for the current statistics, without applying it.

        `is_first_batch` is true if the statistics come from one update. `find_informative` maps input column
        indices to a mask of those on which the target depends.
        """
        mean, std, magnitude, nonzero_fraction = self.compute_statistics()
        table = np.zeros(self.table.shape)
        table[FACTOR] = 1
        is_varying, is_dense = std > MIN_RELATIVE_STD * magnitude, nonzero_fraction >= MIN_NONZERO_FRACTION
        nonzero_std = std / np.sqrt(nonzero_fraction)  # does not shrink with the fraction of zeros
        is_large, is_narrow = magnitude > BADLY_SCALED_MAGNITUDE, np.zeros(len(magnitude), bool)
        if self.is_target:  # each target is scaled independently
            can_enlarge = is_varying & is_dense
            if self.row_count == 1:
                can_enlarge = (magnitude > 0) & (magnitude < SMALL_MAGNITUDE**2)
            # Later batches never start to enlarge a target, which would make the output weights very large.
            is_small = (magnitude < SMALL_MAGNITUDE) & (can_enlarge if is_first_batch else self.factor > 1)
            if self.can_center and self.row_count >= MIN_ROW_COUNT:  # a narrow target is like 9 ± 0.01
                max_narrow_std = np.where(
                    magnitude > LARGE_MAGNITUDE,
                    magnitude / MAX_TARGET_OFFSET,
                    SMALL_MAGNITUDE * np.maximum(magnitude, 1),
                )
                is_narrow = (nonzero_std < max_narrow_std) & (
                    nonzero_std > RELATIVE_ROUNDING_ERROR * magnitude
                )
                is_narrow &= is_dense if is_first_batch else self.factor != 1
        else:
            max_magnitude = magnitude.max(where=is_varying | (not self.can_center), initial=0)
            min_magnitude = MIN_RELATIVE_MAGNITUDE * min(max_magnitude, 1)
            is_small = (magnitude < SMALL_MAGNITUDE) & (magnitude > min_magnitude)
            if self.can_center:
                is_small &= is_varying & is_dense
            else:  # most sparse columns are rarely nonzero, so all are enlarged by one factor, or none is
                is_small &= max_magnitude < SMALL_MAGNITUDE
            if magnitude.max() <= BADLY_SCALED_MAGNITUDE and not 0 < max_magnitude < SMALL_MAGNITUDE:
                # Among well-scaled columns a tiny one may be noise, so it is scaled only if informative.
                is_small &= magnitude < TINY_MAGNITUDE
                if is_first_batch and find_informative and is_small.any():
                    is_small[is_small] = find_informative(np.flatnonzero(is_small))
                else:
                    is_small &= (self.factor > 1) & (not is_first_batch)
            elif not self.can_center:
                magnitude = np.where(is_small, max_magnitude, magnitude)
        min_scale = np.where(is_narrow, 0, np.where(is_large, 1, SMALL_MAGNITUDE * magnitude))
        scale = np.maximum(nonzero_std if self.can_center else magnitude, min_scale)
        is_scaled = is_large | is_small | is_narrow
        np.divide(1, scale, table[FACTOR], where=is_scaled)
        np.copyto(table[CENTER], mean, where=is_scaled & self.can_center)
        return table

    def differs_from(self, table: Array) -> bool:
        """Return whether `table` differs from the current scaling table by more than rounding error."""
        return bool((np.abs(table - self.table) * [self.factor, 1 / self.factor]).max() > 1e-9)

    def set_table(self, table: Array) -> None:
        self.table[:] = table
        self.is_centering = bool(self.center.any())
        self.is_active = self.is_centering or bool((self.factor != 1).any())

    @property
    def needs_float64(self) -> bool:
        """Whether a center is so large relative to its scale that float32 would be too coarse."""
        return self.is_centering and bool(np.abs(self.center * self.factor).max() > 100)

    def get_state(self) -> dict[str, Array]:
        """Return the arrays for a model file."""
        return {
            "table": self.table.copy(),
            "sums": self.sums,
            "seen": np.array([self.row_count, self.can_center]),
        }

    def set_state(self, state: Mapping[str, Array]) -> None:
        """Validate and restore the result of `get_state`."""
        table, sums = state["table"], state["sums"]
        row_count, can_center = state["seen"][0], state["seen"][1]
        if table.shape != self.table.shape or sums.shape != self.sums.shape:
            raise ValueError(
                f"a scaler's table and sums must have shapes {self.table.shape} and {self.sums.shape}, "
                f"got {table.shape} and {sums.shape}"
            )
        is_finite = np.isfinite(table).all() and np.isfinite(sums).all()
        if not (is_finite and table[FACTOR].min() > 0 and row_count >= 0):
            raise ValueError("a scaler must have finite values, positive factors and a row count >= 0")
        self.set_table(table)
        self.sums, self.row_count, self.can_center = np.array(sums, float), int(row_count), bool(can_center)
