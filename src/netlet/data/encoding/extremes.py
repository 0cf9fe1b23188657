"""Collect the rows of a streamed table with the lowest and highest targets, which a sample would miss."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.outliers.gaps import MAX_DISTINCT_OUTLIERS, TAIL_SIZE
from netlet.data.reservoir import copy_strings

DISTINCT_VALUE_COUNT = TAIL_SIZE + MAX_DISTINCT_OUTLIERS + 1  # on each side
MAX_ROWS_PER_VALUE = 8


class TargetExtremes:
    """Accumulator of the rows with extreme targets.

    `rows` stays None unless the target is numeric. `indices` holds their row indices in the table.
    """

    def __init__(self) -> None:
        self.rows: pl.DataFrame | None = None
        self.indices: NDArray[Any] = np.arange(0)

    def add(self, rows: pl.DataFrame, indices: NDArray[Any], target: str) -> None:
        """Merge in the chunk `rows`, whose row indices are `indices`. `target` is a column name."""
        if not rows[target].dtype.is_numeric():
            return
        selected = _select_extremes(rows[target])
        rows, indices = copy_strings(rows[selected]), indices[selected]
        if self.rows is not None:
            rows = pl.concat([self.rows, rows], how="vertical_relaxed")
            indices = np.append(self.indices, indices)
        selected = _select_extremes(rows[target])
        self.rows, self.indices = copy_strings(rows[selected]), indices[selected]


def _select_extremes(target: pl.Series) -> NDArray[Any]:
    """Return the sorted indices of up to `MAX_ROWS_PER_VALUE` rows for each extreme value of `target`."""
    values = target.cast(pl.Float64).fill_nan(None).alias("value")
    distinct = values.drop_nulls().unique()
    extreme_values = pl.concat(
        [distinct.top_k(DISTINCT_VALUE_COUNT), distinct.bottom_k(DISTINCT_VALUE_COUNT)]
    )
    candidates = values.to_frame().with_row_index().filter(pl.col("value").is_in(extreme_values.implode()))
    return candidates.group_by("value").head(MAX_ROWS_PER_VALUE)["index"].sort().to_numpy()
