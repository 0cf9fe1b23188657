"""Format the input cells that the report displays, without the values that could identify a person."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

import polars as pl

from netlet.data.encoding.categorical import RARE_LABEL, CategoricalEncoder
from netlet.data.encoding.numeric import ColumnEncoder
from netlet.data.encoding.privacy import MIN_COMMON_COUNT

SIGNIFICANT_DIGITS = 3  # a rare number is rounded to this precision


def format_cells(column: ColumnEncoder, series: pl.Series, rows: Sequence[int]) -> list[str]:
    """Format `series[rows]`. Rare text is hidden, and rare numbers and dates are rounded."""
    values = series[list(rows)]
    row_counts = series.to_frame("value").select(pl.len().over("value")).to_series()[list(rows)]
    is_private = values.is_not_null() & (row_counts < MIN_COMMON_COUNT)
    if isinstance(column, CategoricalEncoder):  # counts from training take precedence over those of `series`
        codes = column.convert_series(values).cast(pl.Float64)
        is_stored = codes < len(column.categories)  # false for NaN
        is_private = ~is_stored & (is_private | (values.is_not_null() & column.has_private_values))
    return [
        _format_private_value(value, column) if is_hidden else _format_value(value)
        for value, is_hidden in zip(values, is_private, strict=True)
    ]


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _format_private_value(value: object, column: ColumnEncoder) -> str:
    """Return a number rounded, a date as its month, and any other value as `RARE_LABEL`."""
    if column.column_type == "number" and isinstance(value, int | float | Decimal):
        rounded = float(f"{value:.{SIGNIFICANT_DIGITS}g}")
        return f"{'≈' if abs(rounded - float(value)) > 0 else ''}{rounded:.7g}"
    return f"{value:%Y-%m}" if column.column_type == "date" and isinstance(value, date) else RARE_LABEL
