"""A cheap test of whether a table may have summary rows, so that a clean table skips the search for them.

It sums a few numeric columns and inspects the first and last rows. A false positive costs only time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl

from netlet.data.reading.layout.multirow_headers import Row
from netlet.data.reading.layout.sampling import (
    MAX_MAGNITUDE,
    format_rows,
    get_decimal_unit,
    get_sum_tolerance,
    infer_decimal_separator,
    select_outer,
    split_column,
)
from netlet.data.reading.layout.summary_labels import get_labelled_statistic
from netlet.data.reading.options import DecimalSeparator

HEAD_ROWS = 256
MAX_TOP_SUMMARY_ROWS = 4
MAX_BOTTOM_SUMMARY_ROWS = 12
SUM_RELATIVE_TOLERANCE = 0.005
_MAX_COLUMNS = 3
_MAX_SUBTOTAL_MATCHES = 8
_MIN_SUBTOTAL_UNITS = 30  # a smaller number equals the sum of its predecessors too often
_IGNORED_CHARACTERS = "$€£¥%) \u00a0\u202f'"


@dataclass
class _Column:
    """A numeric column: its first values, and its running sum."""

    index: int
    separator: DecimalSeparator | None  # None for numbers that a cast parses
    head: list[float | None]
    total: float = 0.0
    count: int = 0

    def __post_init__(self) -> None:
        self.values = [value for value in self.head if value is not None]
        if not math.isfinite(sum(self.values)):
            self.head = [
                value if value is not None and abs(value) < MAX_MAGNITUDE else None for value in self.head
            ]
            self.values = [value for value in self.head if value is not None]
        self.unit = get_decimal_unit(self.values[1:9])


class SummaryScreen:
    """Takes a table's blocks in order. `head` has its first rows, and `first_rows` some as text."""

    def __init__(
        self, head: pl.DataFrame, first_rows: Sequence[Row], default_separator: DecimalSeparator
    ) -> None:
        self.first_rows, self.columns = first_rows, _select_columns(head, first_rows, default_separator)
        self.row_count = 0
        self.is_head_suspect = self._check_first_row(head) or self._check_subtotals(head)

    def check_block(self, cells: pl.DataFrame, is_last: bool) -> bool:
        """Add a block of rows, and return whether the rows so far suggest a summary row anywhere."""
        if self.is_head_suspect:
            return True
        self.row_count += len(cells)
        tails = []
        for column in self.columns:
            values = _parse_floats(cells.to_series(column.index), column.separator)
            if not math.isfinite(total := float(values.sum())):
                values = values.set(~(values.abs() < MAX_MAGNITUDE), None)
                total = float(values.sum())
            column.total, column.count = column.total + total, column.count + values.count()
            tails.append(values.tail(HEAD_ROWS).to_list() if is_last else [])
        if not is_last or self.row_count < 3:
            return False
        return (
            any(_has_rare_label(row, cells) for row in format_rows(cells.tail(2)))
            or self._check_edge([column.head[:MAX_TOP_SUMMARY_ROWS] for column in self.columns])
            or self._check_edge([tail[::-1][:MAX_BOTTOM_SUMMARY_ROWS] for tail in tails])
            or any(_is_outlier(tail[::-1], column) for tail, column in zip(tails, self.columns, strict=True))
        )

    def _check_first_row(self, head: pl.DataFrame) -> bool:
        return _has_rare_label(self.first_rows[0], head) or any(
            _is_outlier(column.head, column) for column in self.columns
        )

    def _check_edge(self, edges: list[list[float | None]]) -> bool:
        """Return whether a row of `edges`, which go inward, is the sum or mean of the rows further in."""
        mean_matches: dict[int, list[bool]] = {}
        has_precise_mean = set()
        for column, edge in zip(self.columns, edges, strict=True):
            total, count = column.total, column.count
            value_range = max(column.values[:32]) - min(column.values[:32])
            for depth, value in enumerate(edge):
                if value is None or count < 3:
                    continue
                total, count = total - value, count - 1
                if value and abs(value - total) <= max(SUM_RELATIVE_TOLERANCE * abs(total), column.unit / 2):
                    return True
                if depth < 2:
                    unit = get_decimal_unit([value])
                    mean_matches.setdefault(depth, []).append(abs(value - total / count) <= unit)
                    has_precise_mean.update([depth] if value and 50 * unit < value_range else [])
        return any(all(mean_matches[depth]) for depth in has_precise_mean)

    def _check_subtotals(self, head: pl.DataFrame) -> bool:
        """Return whether the first group of rows has its sum in the row below it or above it."""
        exact_matches: set[tuple[int, int]] = set()
        weak_indices: set[int] = set()
        close_indices: set[int] = set()  # small codes, such as 0, 1 and 2, are all within the tolerance
        for column in self.columns:
            for index, count, error, is_dominant in islice(_find_group_sums(column), _MAX_SUBTOTAL_MATCHES):
                is_large = abs(column.head[index] or 0) >= _MIN_SUBTOTAL_UNITS * column.unit
                is_exact = count > 1 and error <= 1.5 * column.unit
                if is_large and (
                    (is_dominant and count > 2) or (is_exact and (index, count) in exact_matches)
                ):
                    return True
                exact_matches.update([(index, count)] if is_exact and is_large else [])
                weak_indices.add(index)
                close_indices.update(
                    [index] if abs(column.head[index] or 0) > 10 * error + 2 * column.unit else []
                )
        for index in weak_indices:
            (row,) = (
                format_rows(head.slice(index, 1))
                if index >= len(self.first_rows)
                else [self.first_rows[index]]
            )
            neighbors = [other for i, other in enumerate(self.first_rows[:4]) if i != index]
            has_new_blank = index in close_indices and any(
                not cell and all(other[j] for other in neighbors) for j, cell in enumerate(row)
            )
            if has_new_blank or any(get_labelled_statistic(cell) in ("sum", "mean") for cell in row):
                return True
        return False


def _has_rare_label(row: Row, cells: pl.DataFrame) -> bool:
    """Return whether `row` has a label that is no ordinary category of its column in `cells`."""
    for index, cell in enumerate(row):
        if (not cell[-1:].isdigit() or " " in cell) and get_labelled_statistic(cell):
            texts = split_column(cells.to_series(index))[1]
            if texts is None or (texts == cell).sum() < 3:
                return True
    return False


def _find_group_sums(column: _Column) -> list[tuple[int, int, float, bool]]:
    """List each row of the head that is the sum of the rows above it, or a first row that sums rows below.

    A match is the row's index, the count of summed rows, the error, and whether their signs all agree.
    """
    matches, total, magnitude, count = [], 0.0, 0.0, 0
    rows = [(index, value) for index, value in enumerate(column.head) if value is not None]
    (first_index, first), max_magnitude = rows[0], max(map(abs, column.values))
    max_tolerance = get_sum_tolerance(column.unit, HEAD_ROWS)
    for index, value in rows:
        error = abs(value - total)
        if value and count and error <= max_tolerance and error <= get_sum_tolerance(column.unit, count):
            matches.append((index, count, error, magnitude <= 1.5 * abs(total)))
        total, magnitude, count = total + value, magnitude + abs(value), count + 1
        error = abs(total - 2 * first)
        if first and count > 1 and error <= max_tolerance and error <= get_sum_tolerance(column.unit, count):
            matches.append((first_index, count - 1, error, magnitude <= 1.5 * abs(total)))
        if abs(total) > 3 * max_magnitude:
            break
    return matches


def _is_outlier(values: list[float | None], column: _Column) -> bool:
    """Return whether the first of `values` is an unusual missing value, or exceeds the sum of the others."""
    other_values = [value for value in values[1:] if value is not None]
    if len(other_values) < 2:
        return False
    if values[0] is None:
        return (
            len(column.values) >= len(column.head) - MAX_TOP_SUMMARY_ROWS
            and len(other_values) > 0.95 * len(values) - 2
        )
    return abs(values[0]) >= 0.45 * sum(map(abs, other_values)) > 0 and sum(map(bool, other_values)) > 8


def _select_columns(
    head: pl.DataFrame, first_rows: Sequence[Row], default_separator: DecimalSeparator
) -> list[_Column]:
    """Select numeric columns from both ends of the table, preferring those with many distinct values."""
    probe_rows = first_rows[:: len(first_rows) // 8 + 1]
    digit_columns = {
        index: cells
        for index, cells in enumerate(zip(*probe_rows, strict=True))
        if any(character.isdigit() for character in "".join(cells[-3:]))
    }
    indices = select_outer(list(digit_columns), 24)
    order = [index for pair in zip(reversed(indices), indices, strict=True) for index in pair]
    columns: list[_Column] = []
    for index in sorted(dict.fromkeys(order), key=lambda index: len(set(digit_columns[index])) < 4):
        cells, series = digit_columns[index], head.to_series(index)
        separator = (
            infer_decimal_separator(cells[-4:], default_separator) if series.dtype == pl.String else "point"
        )
        if separator is None or not (series.dtype.is_numeric() or split_column(series)[1] is not None):
            continue
        is_plain = not "".join(cells[-4:]).strip("0123456789eE+-" + "." * (separator == "point"))
        if not is_plain and any(column.separator for column in columns) and len(columns) > 1:
            continue
        separator = None if is_plain else separator
        column = _Column(index, separator, _parse_floats(series, separator).to_list())
        columns += [column] if len(column.values) > 1 else []
        if len(columns) == _MAX_COLUMNS:
            break
    return columns


def _parse_floats(column: pl.Series, separator: DecimalSeparator | None) -> pl.Series:
    """Parse the common formats of numbers, without the validation that makes `parse_numbers` slower."""
    numbers, texts = split_column(column)
    if texts is None:
        assert numbers is not None
        return numbers
    if separator and numbers is None:
        separators = {",": ""} if separator == "point" else {".": "", ",": "."}
        texts = texts.str.replace_many(dict.fromkeys(_IGNORED_CHARACTERS, "") | {"(": "-"} | separators)
    parsed = texts.cast(pl.Float64, strict=False)
    return parsed if numbers is None else numbers.fill_null(parsed)
