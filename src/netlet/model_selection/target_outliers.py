"""Exclusion of the rows whose regression target is an outlier."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.encoding.target import Target
from netlet.data.outliers.messages import report_excluded_targets
from netlet.data.outliers.targets import find_target_outliers
from netlet.data.profiling import DatasetProfile
from netlet.errors import InputError
from netlet.utils.log import suppress_messages
from netlet.utils.typing import BoolArray, FloatArray, IndexArray


def exclude_target_outliers(frame: pl.DataFrame, target: Target, y: FloatArray, is_usable: BoolArray) -> int:
    """Clear `is_usable` for the rows whose target `y` is an outlier, log them, and return their number."""
    if target.classes:
        return 0
    outlier_rows = _find_outlier_rows(frame, y, np.flatnonzero(is_usable))
    is_usable[outlier_rows] = False
    if len(outlier_rows):
        report_excluded_targets(target.name, y[outlier_rows], outlier_rows)
    return len(outlier_rows)


class StreamedOutliers:
    """The target values to exclude from a streamed table, and the rows that have them.

    The values are selected from `profile`, whose inputs are `columns`. With `keep_outliers` there are none.
    """

    def __init__(
        self, profile: DatasetProfile, columns: list[str], target: Target, keep_outliers: bool
    ) -> None:
        self.name, self.values = target.name, np.empty(0)
        self._row_indices = [np.arange(0)]
        if not (keep_outliers or target.classes):
            rows, extremes = profile.sample, profile.extremes
            if extremes.rows is not None:
                unsampled_rows = extremes.rows.filter(~np.isin(extremes.indices, profile.row_indices))
                rows = pl.concat([rows, unsampled_rows], how="vertical_relaxed")
            y = target.encode(rows[target.name])[0]
            self.values = np.unique(y[_find_outlier_rows(rows[columns], y, np.flatnonzero(~np.isnan(y)))])

    def is_usable(self, y: FloatArray) -> BoolArray:
        """Return whether each encoded target is neither missing nor excluded."""
        return np.asarray(~np.isnan(y) & ~np.isin(y, self.values))

    def record_chunk(self, y: FloatArray, row_indices: IndexArray) -> None:
        """Record the excluded rows of one chunk of the table."""
        self._row_indices.append(row_indices[np.isin(y, self.values)])

    @property
    def excluded_count(self) -> int:
        return sum(map(len, self._row_indices))

    def log_excluded_rows(self) -> None:
        if self.excluded_count:
            report_excluded_targets(self.name, self.values, np.concatenate(self._row_indices))


def _find_outlier_rows(frame: pl.DataFrame, y: FloatArray, candidates: IndexArray) -> IndexArray:
    def encode_rows(rows: IndexArray) -> tuple[Matrix, Sequence[int]]:
        subset = frame[candidates[rows]]
        with suppress_messages():
            try:
                encoder = Encoder.fit(subset, ())
            except InputError:  # no usable column: training reports that, if `use` does not supply one
                return np.zeros((len(rows), 1), np.float32), [0]
            return encoder.encode(subset), encoder.cardinalities

    return candidates[find_target_outliers(y[candidates], encode_rows)]
