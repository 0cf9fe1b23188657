"""Profile a table of any length in one pass: a random sample, and the statistics that it would miss."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

from netlet.data.encoding.categorical import MAX_CATEGORIES, create_cardinality_error
from netlet.data.encoding.column_filter import (
    IDENTIFIER_REASON,
    MIN_VALUE_COUNT,
    exclude_identifiers,
    get_exclusion_reason,
)
from netlet.data.encoding.encoder import Encoder
from netlet.data.encoding.extremes import TargetExtremes
from netlet.data.frame_conversion import count_missing_values, get_column_type
from netlet.data.reading import find_column
from netlet.data.reservoir import Reservoir, compute_sample_size, copy_strings
from netlet.errors import InputError
from netlet.utils.parallel import map_columns


class DatasetProfile:
    """Statistics of the rows that have a `target`, and a sample of them of about `memory` bytes."""

    def __init__(self, frames: Iterable[pl.DataFrame], target: str, memory: float, seed: int) -> None:
        self.target, self.row_count = target, 0  # including those without a target
        self.null_counts: Counter[str] = Counter()
        self._value_counts: dict[str, pl.DataFrame | None] = {}  # None once there are too many values
        self._ranges: dict[str, pl.Series] = {}  # the minimum and maximum of numbers and dates
        self.extremes = TargetExtremes()
        reservoir = None
        for frame in frames:
            self.target, row_offset = find_column(target, frame.columns), self.row_count
            self.row_count += len(frame)
            self.null_counts.update(count_missing_values(frame))
            if not len(labeled_indices := np.flatnonzero(frame[self.target].is_not_null())):
                continue
            rows = frame if len(labeled_indices) == len(frame) else frame[labeled_indices]
            map_columns(self._update_statistics, rows, len(rows))
            row_bytes = max(frame.estimated_size() / len(frame), 8 * frame.width)
            value_counts = self._value_counts[self.target]
            reservoir = reservoir or Reservoir(compute_sample_size(row_bytes, memory), self.target, seed)
            row_indices = row_offset + labeled_indices
            reservoir.add(rows, row_indices, None if value_counts is None else len(value_counts))
            self.extremes.add(rows, row_indices, self.target)
        if reservoir is None:
            raise InputError("no row has a target")
        self.sample, self.row_indices, _, self.oversampled_count = reservoir.build_sample()
        # If false, only the two extremes are oversampled.
        self.is_oversampled_by_class = reservoir.rows_per_class > 0

    def _update_statistics(self, series: pl.Series) -> None:
        """Merge a chunk of one column into its range and its value counts."""
        name, is_category = series.name, get_column_type(series.dtype) in ("text", "boolean")
        if not is_category:
            bounds = pl.Series(name, [series.min(), series.max()], series.dtype)
            bounds = _concatenate(self._ranges[name], bounds) if name in self._ranges else bounds
            self._ranges[name] = pl.Series(name, [bounds.min(), bounds.max()], bounds.dtype)
        previous_counts = self._value_counts.get(name, ())
        if (is_category or name == self.target) and previous_counts is not None:
            value_counts = series.drop_nulls().alias("value").value_counts().cast({"count": pl.Int64})
            if isinstance(previous_counts, pl.DataFrame):
                value_counts = pl.concat([previous_counts, value_counts], how="vertical_relaxed")
                value_counts = value_counts.group_by("value").sum()
            self._value_counts[name] = (
                copy_strings(value_counts) if len(value_counts) <= MAX_CATEGORIES else None
            )

    def get_value_counts(self, name: str) -> tuple[pl.Series, Any] | None:
        """Return the sorted values and counts of the target or a categorical column, or None if too many."""
        if (value_counts := self._value_counts.get(name)) is None:
            return None
        values, counts = value_counts.sort("value")
        return values.alias(name), counts.to_numpy()

    def get_representative_column(self, name: str) -> pl.Series:
        """Return the sampled values, followed by the extremes, every category, and a null if any occurs."""
        if len(self.sample) + self.null_counts[self.target] == self.row_count:
            return self.sample[name]
        bounds = [self._ranges[name].drop_nulls()] if name in self._ranges else []
        values = _concatenate(self.sample[name], *bounds, *(self.get_value_counts(name) or ())[:1])
        return values.extend_constant(None, 1) if self.null_counts[name] and name != self.target else values

    def fit_encoder(
        self, names: Iterable[str], use: Collection[str], identifiers: Collection[str] = ()
    ) -> Encoder:
        """Fit an encoder to the columns `names`, with the categories and ranges of the full table."""
        columns, target = [self.get_representative_column(name) for name in names], self.sample[self.target]
        column_filter = exclude_identifiers(identifiers, self._get_exclusion_reason)
        encoder = Encoder.fit(columns, use, column_filter, target=target, get_counts=self._get_counts)
        for name, column_type in encoder.column_types.items():
            if column_type == "text" and self._value_counts[name] is None:
                raise create_cardinality_error(name, f"over {MAX_CATEGORIES:,}")
        return encoder

    def _get_counts(self, name: str) -> dict[str, int] | None:
        return (
            None if (value_counts := self._value_counts.get(name)) is None else dict(value_counts.iter_rows())
        )

    def _get_exclusion_reason(self, series: pl.Series) -> str | None:
        """Return why the column should be dropped, or None, based on the full table where possible."""
        name, values = series.name, self.sample[series.name]
        if values.dtype.is_numeric() and not self.null_counts[name] and len(values) >= MIN_VALUE_COUNT:
            offsets = values.cast(pl.Float64).to_numpy() - self.row_indices
            if offsets[0] in (0, 1) and not np.ptp(offsets):  # the column is a row number
                return IDENTIFIER_REASON
        if value_counts := self.get_value_counts(name):
            _, counts = value_counts
            if 2 * np.count_nonzero(counts == 1) <= counts.sum():
                return None  # its values repeat in the table, even if not in the sample
        return get_exclusion_reason(values)


def _concatenate(*columns: pl.Series) -> pl.Series:
    return pl.concat([column.to_frame() for column in columns], how="vertical_relaxed").to_series()
