"""Build typed Polars columns from the Python values of a workbook or a JSON document."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import polars as pl

from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.data.reading.layout.header_detection import SAMPLE_ROWS, find_header
from netlet.data.reading.raw_table import ReadContext, check_column_count

_MAX_EXACT_INTEGER = 2**53  # of Float64
_DTYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    float: pl.Float64(),
    bool: pl.Boolean(),
    date: pl.Date(),
    datetime: pl.Datetime("us"),
    time: pl.Time(),
    timedelta: pl.Duration("us"),
}


def build_column(name: str, values: Sequence[Any], value_types: set[type] | None = None) -> pl.Series:
    """Return the scalar `values` with their common type, or as `MIXED_DTYPE` if only some are numbers.

    Any other combination of types becomes text. `value_types` are the types of `values`, if already known.
    """
    value_types = (value_types or set(map(type, values))) - {NoneType}
    if not value_types:
        return pl.Series(name, dtype=pl.String).extend_constant(None, len(values))
    if value_types == {int}:
        for dtype in (pl.Int64, pl.Int128):
            integers = pl.Series(name, values, dtype, strict=False)
            if not integers.has_nulls() or integers.null_count() == values.count(None):
                return integers
        return pl.Series(name, list(map(format_cell, values)), pl.String)
    if len(value_types) == 1 and (native_dtype := _DTYPES.get(next(iter(value_types)))):
        return pl.Series(name, values, native_dtype)
    if value_types == {date, datetime}:
        timestamps = [datetime.combine(value, time()) if type(value) is date else value for value in values]
        return pl.Series(name, timestamps, pl.Datetime("us"))
    numbers = [
        value if type(value) is float or (type(value) is int and abs(value) <= _MAX_EXACT_INTEGER) else None
        for value in values
    ]
    number_column = pl.Series(name, numbers, pl.Float64).fill_nan(None)
    text_values = [
        format_cell(value) if number is None else None for value, number in zip(values, numbers, strict=True)
    ]
    text_column = pl.Series(name, text_values, pl.String)
    if not text_column.count() or not number_column.count():
        return text_column if text_column.count() else number_column
    number, text = pl.lit(number_column), pl.lit(text_column)
    mixed = pl.when(number.is_not_null() | text.is_not_null()).then(pl.struct(number=number, text=text))
    return pl.select(mixed.cast(MIXED_DTYPE).alias(name)).to_series()


def format_cell(value: Any) -> str | None:
    """Return the text of a scalar. An integral float has no `.0`, and a duration is `H:MM:SS`."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, timedelta):
        hours, remainder = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours}{str(remainder)[1:]}"
    return str(value)


def find_names(rows: Sequence[Sequence[Any]], context: ReadContext) -> tuple[list[str] | None, int]:
    """Return the column names of a grid of scalars, if it has any, and the index of its first data row."""
    check_column_count(len(rows[0]) if rows else 0)
    header = find_header([list(map(format_cell, row)) for row in rows[:SAMPLE_ROWS]], context)
    return header.names, header.data_start
