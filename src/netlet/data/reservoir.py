"""Reservoir sampling of a chunked table: each row gets a random priority, and the lowest are kept."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.numeric import SAMPLE_ROW_COUNT

MAX_ROW_COUNT = 200_000  # enough to estimate a score to within about 0.3%
MIN_ROW_COUNT = 2000
# Whatever the memory limit, up to this many bytes go to as many rows as in-memory training samples.
GUARANTEED_BYTES = 2**24
ROWS_PER_CLASS = 200  # the minimum for each target value, if there are few distinct values
_RANDOM_STREAM = 0x5A3F  # so that the priorities differ from a column generated with the same seed


def compute_sample_size(row_bytes: float, memory_bytes: float) -> int:
    """Return the number of rows to sample, given the size of a row and the memory budget."""
    min_row_count = max(min(SAMPLE_ROW_COUNT, GUARANTEED_BYTES / row_bytes), MIN_ROW_COUNT)
    return int(max(min(MAX_ROW_COUNT, memory_bytes / row_bytes), min_row_count))


class Sample(NamedTuple):
    """Sampled rows in random order, after `oversampled_count` rows that were kept for their target value."""

    rows: pl.DataFrame
    row_indices: NDArray[Any]  # in the table
    priorities: NDArray[Any]
    oversampled_count: int = 0


class Reservoir:
    """Keeps a uniform sample of `capacity` rows, plus the rows of rare or extreme values of `target`."""

    def __init__(self, capacity: int, target: str, seed: int) -> None:
        self.capacity, self.target = capacity, target
        self.rng = np.random.default_rng([seed, _RANDOM_STREAM])
        self.candidates: list[Sample] = []
        self.max_priority, self.rows_per_class = 1.0, ROWS_PER_CLASS

    def add(self, rows: pl.DataFrame, row_indices: NDArray[Any], class_count: int | None) -> None:
        """Add a chunk. `class_count` is the number of distinct targets so far, or None for too many."""
        max_rows_per_class = self.capacity // 4 // class_count if class_count else 0
        self.rows_per_class = min(self.rows_per_class, max_rows_per_class)
        priorities = self.rng.random(len(rows))
        is_required = self._find_required_rows(rows[self.target], priorities)
        selected = np.flatnonzero((priorities < self.max_priority) | is_required)
        self.candidates.append(
            Sample(copy_strings(rows[selected]), row_indices[selected], priorities[selected])
        )
        if sum(len(candidate.rows) for candidate in self.candidates) > 1.5 * self.capacity:
            self.build_sample()

    def _find_required_rows(self, targets: pl.Series, priorities: NDArray[Any]) -> NDArray[np.bool_]:
        """Return a mask of the `rows_per_class` lowest priorities of each class, or of the two extremes."""
        is_required = np.zeros(len(targets), bool)
        if self.rows_per_class:
            frame = pl.DataFrame({"target": targets, "priority": priorities})
            ranks = frame.select(pl.col("priority").rank().over("target"))
            is_required |= ranks.to_series().to_numpy() <= self.rows_per_class
        elif targets.dtype.is_numeric():
            is_required[[targets.arg_min() or 0, targets.arg_max() or 0]] = True
        return is_required

    def build_sample(self) -> Sample:
        """Discard the candidates that are no longer needed, and return the current sample."""
        rows = pl.concat([candidate.rows for candidate in self.candidates], how="vertical_relaxed")
        row_indices = np.concatenate([candidate.row_indices for candidate in self.candidates])
        priorities = np.concatenate([candidate.priorities for candidate in self.candidates])
        sampled, excess = np.split(np.argsort(priorities), [self.capacity])
        oversampled = excess[self._find_required_rows(rows[self.target], priorities)[excess]]
        kept = np.concatenate([oversampled, sampled])
        if len(excess):
            self.max_priority = priorities[sampled[-1]]
        self.candidates = [
            Sample(copy_strings(rows[kept]), row_indices[kept], priorities[kept], len(oversampled))
        ]
        return self.candidates[0]


def copy_strings(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with its strings copied. A selection of rows keeps its source's string buffers alive."""
    return frame.with_columns(pl.col(pl.String) + "")
