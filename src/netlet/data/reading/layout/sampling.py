"""Views of untyped cells for finding a table's extent: rows as text, and columns as floats."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import polars as pl

from netlet.data.reading.inference.dtypes import MIXED_DTYPE, standardize_dtype
from netlet.data.reading.inference.durations import is_time
from netlet.data.reading.inference.literals import NULL_LITERALS, WHITESPACE
from netlet.data.reading.inference.numbers import list_decimal_separators
from netlet.data.reading.inference.units import find_unit
from netlet.data.reading.layout.multirow_headers import Row
from netlet.data.reading.options import DecimalSeparator

MAX_SAMPLE_COLUMNS = 96
MAX_MAGNITUDE = 1e100  # the squares of larger values could overflow
_MAX_DECIMALS = 8


def select_outer[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of `items`: the first and the last, in equal parts."""
    return list(items) if len(items) <= count else [*items[: count // 2], *items[count // 2 - count :]]


def select_sample_columns(cells: pl.DataFrame) -> pl.DataFrame:
    if cells.width <= MAX_SAMPLE_COLUMNS:
        return cells
    return pl.DataFrame([cells.to_series(i) for i in select_outer(range(cells.width), MAX_SAMPLE_COLUMNS)])


def format_rows(cells: pl.DataFrame) -> list[Row]:
    """Return the rows of `cells` as stripped text, with "" for an empty cell."""

    def format_cell(cell: Any) -> str:
        if isinstance(cell, dict):  # of a `MIXED_DTYPE` column
            cell = cell["text"] or cell["number"]
        elif isinstance(cell, timedelta):
            cell = cell.total_seconds()
        return "" if cell is None else str(cell)

    return [
        [cell.strip(WHITESPACE) if isinstance(cell, str) else format_cell(cell) for cell in row]
        for row in cells.rows()
    ]


def infer_decimal_separator(
    cells: Sequence[str], default_separator: DecimalSeparator
) -> DecimalSeparator | None:
    """Return the decimal separator that fits most `cells`, or None if they are not mostly quantities."""
    separators = [
        list_decimal_separators(cell) or (["point", "comma"] if find_unit(cell) or is_time(cell) else [])
        for cell in cells
        if cell.lower() not in NULL_LITERALS
    ]
    if 2 * sum(map(bool, separators)) <= len(separators):
        return None
    point_margin = separators.count(["point"]) - separators.count(["comma"])
    return default_separator if not point_margin else "point" if point_margin > 0 else "comma"


def split_column(column: pl.Series) -> tuple[pl.Series | None, pl.Series | None]:
    """Return the typed numbers and the text of `column`; None for a part that its dtype cannot hold."""
    if column.dtype == MIXED_DTYPE:
        return column.struct.field("number"), column.struct.field("text")
    if column.dtype == pl.String:
        return None, column
    if column.dtype in (pl.Duration, pl.Time):
        column = standardize_dtype(column)
    return (column.cast(pl.Float64) if column.dtype.is_numeric() else None), None


def get_decimal_unit(values: Sequence[float]) -> float:
    """Return the place value of the last decimal that finite `values` need: 0.01 for 2.5 and 1.25."""
    for decimals in range(_MAX_DECIMALS + 1):
        if all(round(value, decimals) == value for value in values):
            return float(10.0**-decimals)
    return 1e-9 * min(max(map(abs, values)), 1.0)


def get_sum_tolerance[Value: Any](unit: Value, count: Any) -> Value:
    """Return the error that rounding `count` values and their sum to `unit` can cause."""
    tolerance: Value = unit * (0.5 + 3 * (count / 12) ** 0.5)  # three standard deviations of uniform errors
    return tolerance
