"""Conversion of a group column or a time column to the keys that determine the folds."""

import numpy as np
import polars as pl

from netlet.data.encoding.category_normalization import is_categorical, make_category_key
from netlet.data.encoding.numeric import as_floats
from netlet.data.frame_conversion import get_column_type
from netlet.data.reading import convert_series, infer_series
from netlet.errors import InputError
from netlet.utils.typing import FloatArray, IndexArray


def normalize_group_keys(groups: pl.Series) -> pl.Series:
    """Return a string key for each row. Spelling variants share a key, and so do all missing values.

    The values of a categorical dtype remain distinct.
    """
    if is_categorical(groups):
        return groups.cast(pl.String).fill_null("")
    names = convert_series(groups, "text").fill_null("")
    return names.replace_strict({name: make_category_key(name) for name in names.unique()})


def compute_group_codes(groups: pl.Series) -> IndexArray:
    """Return each row's group as an integer, counted from 0."""
    return normalize_group_keys(groups).rank("dense").to_numpy().astype(np.intp) - 1


def compute_timestamps(time: pl.Series, table_indices: IndexArray | None = None) -> FloatArray:
    """Return `time` as numbers. `table_indices` locates the rows in a larger table, for error messages."""
    time = infer_series(time)
    if get_column_type(time.dtype) not in ("number", "date"):
        raise InputError(
            f"time column {time.name!r} must hold dates or numbers, got {time.drop_nulls().first()!r}"
        )
    timestamps = as_floats(time)
    if len(missing_rows := np.flatnonzero(~np.isfinite(timestamps))):
        row = missing_rows[0] if table_indices is None else table_indices[missing_rows].min()
        raise InputError(f"time column {time.name!r} has a missing value in row {row + 1}")
    return timestamps
