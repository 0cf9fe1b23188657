"""Convert any Python container of a table to Polars. `netlet.utils.containers` lists the containers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from netlet.data.encoding.series import as_series
from netlet.data.reading import ColumnType
from netlet.data.reading.column_names import get_name_key, get_positional_name
from netlet.data.reading.formats.arrow import convert_arrow_table
from netlet.errors import InputError
from netlet.utils.containers import (
    get_column_names,
    get_column_values,
    has_default_names,
    is_arrow_table,
    is_instance,
    is_record_list,
    normalize_container,
    should_match_by_name,
)

__all__ = ["as_frame", "as_series", "count_missing_values", "get_column_type", "get_columns"]


def get_column_type(dtype: pl.DataType) -> ColumnType:
    """Return the column type of a Polars `dtype`. A duration or a time of day is a number of seconds."""
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype == pl.Boolean:
        return "boolean"
    return "date" if dtype.is_temporal() else "text"


def as_frame(data: Any, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Convert `data` to a Polars frame. The arguments are those of `get_columns`."""
    return pl.DataFrame([as_series(values, name) for name, values in get_columns(data, names).items()])


def get_columns(data: Any, fitted_names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the columns of `data` by name, with their values unconverted.

    Columns without names take `fitted_names` by position, or else `column_1`, `column_2`, ...
    """
    data = normalize_container(data)
    if is_arrow_table(data):
        data = convert_arrow_table(data)
    input_names, values = get_column_names(data), get_column_values(data)
    names = _resolve_names(data, input_names, fitted_names, len(values))
    columns = dict(zip(names, values, strict=True))
    if len(columns) < len(names):
        duplicate = next(name for name in columns if names.count(name) > 1)
        raise InputError(f"column names must be unique, got two columns named {duplicate!r}")
    lengths = {len(column) if hasattr(column, "__len__") else None: name for name, column in columns.items()}
    if len(lengths) > 1:
        description = " and ".join(
            f"{name!r} has {length or 'no'} rows" for length, name in [*lengths.items()][:2]
        )
        raise InputError(f"all columns must have the same length, but {description}")
    if fitted_names and is_record_list(data):
        _merge_key_variants(columns, fitted_names)
    return columns


def _resolve_names(
    data: Any, input_names: Any, fitted_names: Sequence[str] | None, column_count: int
) -> list[str]:
    """Return the name of each column: from `input_names`, or by position if they are absent or defaults."""
    if fitted_names is None:
        if input_names is None or has_default_names(input_names):
            return [get_positional_name(index) for index in range(column_count)]
        return list(input_names)
    if _has_integer_labels(data) and all(name.startswith("column_") for name in fitted_names):
        # Training had no header. `read_csv(header=None)` gives the label i to the column `column_{i+1}`.
        if set(fitted_names) == set(names := [get_positional_name(int(label)) for label in input_names]):
            return names
    elif should_match_by_name(fitted_names, input_names):
        return list(map(str, input_names))
    if len(fitted_names) != column_count:
        raise InputError(
            f"the data has {column_count} unnamed columns, but the training data had {len(fitted_names)}"
        )
    return list(fitted_names)


def _has_integer_labels(data: Any) -> bool:
    return is_instance(data, "pandas", "DataFrame", "Series") and data.keys().dtype.kind in "iu"


def _merge_key_variants(columns: dict[str, Any], fitted_names: Sequence[str]) -> None:
    """Merge the columns of a list of dicts whose rows spell one key differently, such as `Age` and `age`."""
    variants, fitted = defaultdict(list), set(fitted_names)
    for name in columns:
        if name not in fitted:
            variants[get_name_key(name)].append(name)
    for name in fitted_names:
        if keys := variants.pop(get_name_key(name), []):
            sources = [columns.pop(key) for key in (name, *keys) if key in columns]
            rows = zip(*sources, strict=True)
            columns[name] = [next((value for value in row if value is not None), None) for row in rows]


def count_missing_values(frame: pl.DataFrame) -> dict[str, int]:
    """Return the number of missing values in each column of `frame`, by name."""
    return {series.name: series.null_count() for series in frame}
