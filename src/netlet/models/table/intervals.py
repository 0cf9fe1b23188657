"""Conformal prediction intervals from out-of-fold residuals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from netlet.errors import InputError, ParameterWarning, emit_warning
from netlet.utils.typing import Array, FloatArray

ROWS_PER_BIN = 300
MAX_BIN_COUNT = 10
RANK_GRID_SIZE = 100  # of each of the two grids of stored ranks, one linear and one geometric


@dataclass(frozen=True)
class ResidualQuantiles:
    """Order statistics of the residuals `y - prediction`, in equal bins of the prediction.

    A new residual is equally likely to fall into each of the n + 1 gaps that n exchangeable residuals leave.
    An interval therefore spans at least `ceil(coverage * (n + 1))` gaps.
    """

    centers: FloatArray  # (bin_count,) the median prediction of each bin, ascending
    quantiles: FloatArray  # (bin_count, 2 * len(ranks)) ascending: the residuals at `ranks` from each end
    row_count: int  # of all bins together
    ranks: NDArray[np.int64] | None  # None in format 1, whose quantiles are at even steps from 0 to 1

    def __post_init__(self) -> None:
        bin_count, level_count = self.quantiles.shape
        if self.centers.shape != (bin_count,) or bin_count < 1 or level_count < 2:
            raise ValueError(f"the residual quantiles have an invalid shape, {self.quantiles.shape}")
        if not (np.isfinite(self.centers).all() and np.isfinite(self.quantiles).all()):
            raise ValueError("the residuals are not finite")
        if type(self.row_count) is not int or not bin_count <= self.row_count < 2**53:
            raise ValueError(f"the residuals cannot come from {self.row_count!r} rows")
        if (ranks := self.ranks) is not None and not (
            ranks.shape == (level_count / 2,) and ranks[0] == 1 and (np.diff(ranks) > 0).all()
        ):
            raise ValueError("the ranks of the residuals must ascend from 1")

    @classmethod
    def fit(cls, y: FloatArray, predictions: FloatArray) -> Self:
        """Bin the rows by their out-of-fold `predictions`, and store each bin's order statistics."""
        bins = np.array_split(np.argsort(predictions), min(max(len(y) // ROWS_PER_BIN, 1), MAX_BIN_COUNT))
        median_rank = (len(y) // len(bins) + 1) // 2
        grids = [space(1, median_rank, RANK_GRID_SIZE) for space in (np.linspace, np.geomspace)]
        ranks = np.unique(np.rint(grids).astype(np.int64))
        indices, residuals = np.concatenate([ranks - 1, -ranks[::-1]]), y - predictions
        return cls(
            np.array([np.median(predictions[rows]) for rows in bins]),
            np.array([np.sort(residuals[rows])[indices] for rows in bins]),
            len(y),
            ranks,
        )

    def compute_intervals(self, predictions: FloatArray, coverage: float) -> FloatArray:
        """Return the lower and upper bounds, of shape (row_count, 2). They always enclose the prediction."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage must be between 0 and 1, such as 0.9, got {coverage}")
        offsets = self._get_format_1_offsets(coverage) if self.ranks is None else self._get_offsets(coverage)
        lower, upper = (np.interp(predictions, self.centers, offset) for offset in offsets)
        return np.column_stack([predictions + np.minimum(lower, 0), predictions + np.maximum(upper, 0)])

    def _get_offsets(self, coverage: float) -> tuple[FloatArray, FloatArray]:
        """Return the lower and the upper offset from the prediction for each bin."""
        assert self.ranks is not None
        if not _count_excluded_gaps(self.row_count, coverage):
            raise InputError(
                f"the largest coverage that the model's {self.row_count:,} held-out rows support is "
                f"{_get_largest_coverage(self.row_count, 1)}; a coverage of {coverage} needs "
                f"{math.ceil(coverage / (1 - coverage) - 1e-6):,} rows"
            )
        excluded_count = _count_excluded_gaps(self.row_count // len(self.centers), coverage)
        if excluded_count < 2:
            # No gap can be excluded at both ends: use the largest absolute residual, of the bin or of all.
            largest = np.abs(self.quantiles).max(axis=1)
            largest = largest if excluded_count else np.full_like(largest, largest.max())
            return -largest, largest
        index = int(self.ranks.searchsorted(excluded_count // 2, "right")) - 1
        return self.quantiles[:, index], self.quantiles[:, -1 - index]

    def _get_format_1_offsets(self, coverage: float) -> tuple[FloatArray, FloatArray]:
        """Interpolate the quantiles, as the version that wrote the file did. Warn if they cannot reach."""
        bin_size = self.row_count // len(self.centers)
        if _count_excluded_gaps(bin_size, coverage) < 2:
            emit_warning(
                f"the largest coverage that this file supports is {_get_largest_coverage(bin_size, 2)}, "
                f"so its intervals cover less than {coverage}; train the model again",
                ParameterWarning,
            )
        levels, tails = np.linspace(0, 1, self.quantiles.shape[1]), 0.5 + np.array([-0.5, 0.5]) * coverage
        lower, upper = np.array([np.interp(tails, levels, row) for row in self.quantiles]).T
        return lower, upper

    def to_arrays(self) -> dict[str, Array]:
        arrays = {"residuals/centres": self.centers, "residuals/quantiles": self.quantiles}
        if self.ranks is None:
            return arrays
        return arrays | {"residuals/ranks": self.ranks, "residuals/rows": np.array([self.row_count])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], holdout_row_count: int) -> Self:
        """Invert `to_arrays`. Format 1 stores no row count, and uses `holdout_row_count`."""
        ranks = arrays.get("residuals/ranks")
        row_count = holdout_row_count if ranks is None else arrays["residuals/rows"].item()
        return cls(arrays["residuals/centres"], arrays["residuals/quantiles"], row_count, ranks)


def _get_largest_coverage(row_count: int, excluded_count: int) -> float:
    """Return the coverage of an interval that leaves out `excluded_count` gaps, rounded down."""
    scale: int = 10 ** (len(str(row_count)) + 1)
    return scale * (row_count + 1 - excluded_count) // (row_count + 1) / scale


def _count_excluded_gaps(row_count: int, coverage: float) -> int:
    """Return how many of the `row_count + 1` gaps between residuals an interval may leave out."""
    return math.floor((row_count + 1) * (1 - coverage) + 1e-9)  # the tolerance is for 1 - 0.9 < 0.1
