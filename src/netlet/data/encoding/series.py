"""Convert one column from NumPy, pandas, Arrow or Python values to Polars, with no loss of precision."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from netlet.data.reading import ColumnType, convert_series
from netlet.data.reading.formats.arrow import convert_arrow_table, convert_to_categorical
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.errors import InputError
from netlet.utils.containers import is_instance

MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this magnitude
_INT128_LIMIT = 2**127
_NONE_TYPE = type(None)
_AWARE_DATETIME = "aware datetime"  # the group of datetimes that have a time zone


class FittedColumn(NamedTuple):
    """The fitted type and categories of a column, which disambiguate values such as pandas periods."""

    column_type: ColumnType | None = None
    categories: Collection[str] = ()


_UNFITTED = FittedColumn()


def as_series(values: Any, name: str) -> pl.Series:
    """Convert a column to one series. Mixed types become text, or `MIXED_DTYPE` if any value is a float."""
    parts = split_by_type(values, name)
    if len(parts) == 1:
        return parts[0]
    if all(part.dtype.is_numeric() for part in parts):
        return _coalesce([part.cast(pl.Float64) for part in parts])
    if all(part.dtype in (pl.Date, pl.Datetime(time_zone=None)) for part in parts):
        return _coalesce([part.cast(pl.Datetime("us")) for part in parts])
    parts = split_by_type(values, name, FittedColumn("text"))
    floats = [part for part in parts if part.dtype.is_float()]
    text = _coalesce([_format_part(part) for part in parts if not part.dtype.is_float()])
    if not floats:
        return text
    return pl.DataFrame({"number": floats[0], "text": text}).to_struct(name).cast(MIXED_DTYPE)


def _coalesce(parts: list[pl.Series]) -> pl.Series:
    """Return the first non-null value of `parts` in each row."""
    return reduce(lambda merged, part: merged.zip_with(merged.is_not_null(), part), parts)


def _format_part(part: pl.Series) -> pl.Series:
    """Convert `part` to text."""
    return convert_series(part, "text") if part.dtype == pl.Duration else part.cast(pl.String)


def split_by_type(values: Any, name: str, fitted: FittedColumn = _UNFITTED) -> list[pl.Series]:
    """Convert a column to one full-length series for each type of value in it, with null in the other rows.

    Each value is thereby converted as it would be in a column of its own.
    """
    if isinstance(values, pl.Series):
        has_objects = values.dtype in (pl.Object, pl.Binary)
        parts = _convert_objects(values.to_list(), name, fitted) if has_objects else [values]
    elif is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return split_by_type(_convert_arrow_array(values, name), name, fitted)
    elif is_instance(values, "pandas", "Series", "Index", "Categorical") or hasattr(values, "isna"):
        parts = _convert_pandas(values, name, fitted)
    elif isinstance(values, list | tuple):
        parts = _convert_array(np.asarray(values, object), name, fitted)
    else:
        parts = _convert_array(np.asanyarray(values), name, fitted)
    return [part.alias(name) for part in parts]


def _convert_arrow_array(values: Any, name: str) -> pl.Series:
    import pyarrow as pa

    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    if pa.types.is_struct(array.type):
        raise InputError(f"column {name!r} must contain numbers, dates or text, got the type {array.type}")
    return convert_arrow_table(pa.table({"values": array})).to_series()


def _convert_pandas(column: Any, name: str, fitted: FittedColumn) -> list[pl.Series]:
    """Convert a pandas column, as `split_by_type` does."""
    if column.ndim != 1 or isinstance(column.dtype, np.dtype):
        return _convert_array(np.asarray(column), name, fitted)
    array, dtype_name = getattr(column, "array", column), column.dtype.name
    if dtype_name == "category":
        categories = split_by_type(array.categories, name, fitted)
        categories = [part.cast(pl.Float64) if part.dtype.is_float() else part for part in categories]
        if len(categories) > 1:
            categories = [_coalesce([convert_to_categorical(part).cast(pl.String) for part in categories])]
        categorical = convert_to_categorical(categories[0])
        categorical = _format_part(categorical) if fitted.column_type == "text" else categorical
        return [categorical.gather(pl.Series(array.codes).set(pl.Series(array.codes < 0), None))]
    is_text = dtype_name.startswith(
        "interval" if fitted.column_type in (None, "date") else ("interval", "period")
    )
    if not is_text and (hasattr(array, "__arrow_array__") or hasattr(column.dtype, "tz")):
        return split_by_type(_convert_arrow_array(array, name), name, fitted)
    return _convert_array(np.asarray(array, object), name, fitted)


def _convert_array(array: np.ndarray, name: str, fitted: FittedColumn) -> list[pl.Series]:
    """Convert a NumPy array, as `split_by_type` does."""
    if array.ndim != 1:
        raise InputError(f"{name!r} must have one value for each row, got the shape {array.shape}")
    dtype_kind = array.dtype.kind
    if dtype_kind == "c":
        raise InputError(f"Complex data not supported, as in {name!r}")
    if dtype_kind in "OSTV":  # `tolist` gives None for a masked element
        return _convert_objects(array.tolist(), name, fitted)
    supported_dtype = {"e": "f", "g": "d"}.get(array.dtype.char, array.dtype)  # no float16 or long double
    dtype = f"{dtype_kind}8[us]" if dtype_kind in "mM" else supported_dtype
    series = pl.Series(np.asarray(array).astype(dtype, copy=False))
    return [series.scatter(np.flatnonzero(np.ma.getmask(array)), None) if np.ma.is_masked(array) else series]


def _convert_objects(values: list[Any], name: str, fitted: FittedColumn) -> list[pl.Series]:
    """Convert a list of Python objects, as `split_by_type` does."""
    if set(map(type, values)) <= {str, _NONE_TYPE}:
        return [pl.Series(values)]
    # A table that pandas wrote to CSV formats bytes as Python literals.
    bytes_as_literal = any(type(value) is bytes for value in values) and any(
        category.startswith(("b'", 'b"')) for category in fitted.categories
    )
    values = [_normalize_value(value, fitted.column_type, bytes_as_literal) for value in values]
    groups = [
        _AWARE_DATETIME if type(value) is datetime and value.tzinfo else type(value) for value in values
    ]
    distinct_groups = [group for group in dict.fromkeys(groups) if group is not _NONE_TYPE]
    if set(distinct_groups) == {int, float} and all(
        abs(value) <= MAX_EXACT_INTEGER for value in values if type(value) is int
    ):
        return [pl.Series(values, dtype=pl.Float64)]
    parts = []
    for group in distinct_groups or [_NONE_TYPE]:
        pairs = zip(values, groups, strict=True)
        group_values = [value if value_group is group else None for value, value_group in pairs]
        parts.append(_convert_group(group_values, name))
    return parts


def _convert_group(values: list[Any], name: str) -> pl.Series:
    """Convert values that have one Python type. Datetimes in several time zones become ISO 8601 text."""
    first = next((value for value in values if value is not None), None)
    if type(first) is datetime and first.tzinfo:
        if all(value is None or value.tzinfo == first.tzinfo for value in values):
            return _convert_arrow_array(values, name)
        return pl.Series([value and value.isoformat() for value in values], dtype=pl.String)
    if type(first) is not int:
        return pl.Series(values)
    integers = pl.Series(values, dtype=pl.Int128)
    narrowed = (integers.cast(dtype, strict=False) for dtype in (pl.Int64, pl.UInt64))
    return next((series for series in narrowed if series.count() == integers.count()), integers)


def _normalize_value(value: Any, column_type: ColumnType | None, bytes_as_literal: bool) -> Any:
    """Return `value` as a built-in type that Polars supports, or as text. Missing values become None."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    elif isinstance(value, np.generic):
        value = float(value) if isinstance(value, np.floating) else value.item()
    elif isinstance(value, Decimal):
        is_integer = value.is_finite() and value.adjusted() < 100 and value == value.to_integral_value()
        value = int(value) if is_integer else None if value.is_nan() else float(value)
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, int):
        return int(value) if -_INT128_LIMIT <= value < _INT128_LIMIT else str(Decimal(value))
    if isinstance(value, bytes):
        return repr(value) if bytes_as_literal else value.decode(errors="backslashreplace")
    if is_instance(value, "pandas", "Period") and column_type in (None, "date"):
        value = value.start_time
    if issubclass(type(value), date | time | timedelta):
        if value != value:  # NaT
            return None
        if column_type == "text" and not isinstance(value, timedelta):
            return str(value)
        if is_instance(value, "pandas", "Timestamp"):
            return value.to_pydatetime(warn=False)
        return value.to_pytimedelta() if is_instance(value, "pandas", "Timedelta") else value
    return None if value is np.ma.masked or str(value) == "<NA>" else str(value)
