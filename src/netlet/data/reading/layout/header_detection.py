"""Find the first row of a table below any title rows, and detect whether it is a header."""

from collections.abc import Collection, Sequence
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

import polars as pl

from netlet.data.reading.column_names import get_name_key, get_positional_name
from netlet.data.reading.inference.column_parser import is_number_or_date
from netlet.data.reading.inference.dtypes import MIXED_DTYPE, standardize_dtype
from netlet.data.reading.inference.literals import NULL_LITERALS, WHITESPACE
from netlet.data.reading.layout.multirow_headers import combine_header_rows, find_header_range
from netlet.data.reading.raw_table import NoTableError, ReadContext
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

SAMPLE_ROWS = 60
_SAMPLE_COLUMNS = 200


class Header(NamedTuple):
    """The column names of a table, and its position among the rows of a file."""

    names: list[str] | None  # "" for an unnamed column; None if the table has no header
    start: int  # the index of the table's first row
    data_start: int  # the index of its first data row


def find_header(head_rows: Sequence[Sequence[str | None]], context: ReadContext) -> Header:
    """Find the table in the first rows of a file, and combine its header rows into column names."""
    stripped_rows = [[(cell or "").strip(WHITESPACE) for cell in row[:_SAMPLE_COLUMNS]] for row in head_rows]
    row_indices = [index for index, row in enumerate(stripped_rows) if any(row)]
    if not row_indices:
        raise NoTableError("it contains no table")
    columns = zip_longest(*(stripped_rows[index] for index in row_indices), fillvalue="")
    rows = list(zip(*filter(any, columns), strict=True))  # without empty rows and empty columns
    expected_names = context.training_names or context.first_file_names
    start, has_header = _find_start_by_names(rows, expected_names) or _find_start_by_structure(rows)
    options = context.options
    if options.skip_rows is not None:
        start, has_header = 0, has_header or start > 0
    if options.header or options.header_rows:
        has_header = options.header != "no"
    elif not has_header:
        log_message(
            "the first row looks like data, so the columns are column_1, column_2, ...; "
            f"see {format_option('header')}"
        )
    header_range = find_header_range(rows, start, context) if has_header else range(start, start)
    start_index = row_indices[header_range.start]
    if header_range.start:
        title = next(filter(None, rows[0]))
        log_message(
            f"skipped {start_index} row(s) above the table, from {title[:40]!r}; "
            f"see {format_option('skip_rows')}"
        )
    if not has_header:
        return Header(None, start_index, start_index)
    header_rows = [[cell or "" for cell in head_rows[row_indices[i]]] for i in header_range]
    if len(header_rows) == 1:
        return Header(header_rows[0], start_index, start_index + 1)
    has_data_row = header_range.stop < len(row_indices)
    data_start = row_indices[header_range.stop] if has_data_row else row_indices[-1] + 1
    return Header(combine_header_rows(header_rows, context), start_index, data_start)


def get_blank_mask(column: pl.Series) -> pl.Series:
    """Return a mask of the values that are null or contain only whitespace."""
    if column.dtype == pl.String:
        return column.str.strip_chars(WHITESPACE).fill_null("") == ""
    return column.is_null()


def is_row_label_column(name: str, column: pl.Series) -> bool:
    """Return whether an unnamed column holds row labels: unique strings or integers, or a pandas index.

    An index that starts with 0, 1, 2 may have duplicates, as it does after `pandas.concat`.
    """
    texts = standardize_dtype(column, "text") if column.dtype == MIXED_DTYPE else column.cast(pl.String)
    if (
        name.strip() == get_positional_name(0)
        or texts.has_nulls()
        or texts.str.contains(r"^-?\d*[.,]\d+$").any()
    ):
        return False
    return texts.head(3).to_list() == ["0", "1", "2"] or texts.n_unique() == len(texts)


def _find_start_by_names(
    rows: list[tuple[str, ...]], expected_names: Collection[str]
) -> tuple[int, bool] | None:
    """Return the table's first row index and whether it is a header, or None if no row has the names.

    If all `expected_names` are positional, the file has a header only if it has positional names too.
    """
    if expected_names and all(name.startswith(get_positional_name(0)[:-1]) for name in expected_names):
        return _find_start_by_structure(rows)[0], get_positional_name(0) in rows[0] or get_positional_name(
            1
        ) in rows[0]
    expected_keys = set(map(get_name_key, expected_names))
    if not expected_keys:
        return None
    match_counts = [len(expected_keys.intersection(map(get_name_key, row))) for row in rows]
    if max(match_counts) > min(len(expected_keys), len(rows[0])) / 2:
        return match_counts.index(max(match_counts)), True
    return None


def _find_start_by_structure(rows: list[tuple[str, ...]]) -> tuple[int, bool]:
    """Return the table's first row index and whether it is a header.

    A header has text above columns of values (numbers or dates). Unlike a title, it fills most columns.
    """
    body_columns = list(zip(*rows[len(rows) // 2 :], strict=True))
    table_indices = [
        j for j, column in enumerate(body_columns) if any(column) or sum(bool(row[j]) for row in rows) > 1
    ]
    value_indices = [j for j in table_indices if _has_mostly_values(body_columns[j][-10:])]

    def fills_most_columns(row: tuple[str, ...]) -> bool:
        filled_count = sum(
            bool(row[j]) or (j == table_indices[0] and bool(row[table_indices[-1]])) for j in table_indices
        )
        return filled_count > len(table_indices) / 2

    def has_text_above_values(row: tuple[str, ...]) -> bool:
        return any(
            row[j].lower() not in NULL_LITERALS and not is_number_or_date(row[j]) for j in value_indices
        )

    def is_data_row(row: tuple[str, ...]) -> bool:
        return (
            fills_most_columns(row) and not has_text_above_values(row) and any(row[j] for j in value_indices)
        )

    def score_coverage(row_index: int) -> int:
        """Count filled cells inside the table minus those outside. R leaves the first column unnamed."""
        filled_indices = (j for j, cell in enumerate(rows[row_index]) if cell and j != table_indices[0])
        return sum(1 if j in table_indices else -1 for j in filled_indices)

    data_start = next((i for i, row in enumerate(rows) if is_data_row(row)), len(rows))
    candidates = [
        i for i in range(data_start) if fills_most_columns(rows[i]) and has_text_above_values(rows[i])
    ]
    if candidates:
        return max(candidates, key=score_coverage), True
    start_candidates = (
        i
        for i, row in enumerate(rows)
        if fills_most_columns(row) or any(is_number_or_date(row[j]) for j in value_indices)
    )
    start = next(start_candidates, 0)
    if value_indices:
        is_sequence = [_is_label_sequence([row[j] for j in value_indices]) for row in rows[start : start + 2]]
        return start, is_sequence == [True, False]
    # In a table of only text, the first row is a header unless most of its cells recur in their columns.
    first_row, later_rows = rows[start], rows[start + 1 :]
    recurring_count = sum(any(row[j] == first_row[j] for row in later_rows) for j in table_indices)
    return start, recurring_count <= len(table_indices) / 2


def _has_mostly_values(cells: Sequence[str]) -> bool:
    """Return whether at least half of the non-missing `cells` are numbers or dates."""
    filled_cells = [cell for cell in cells if cell.lower() not in NULL_LITERALS]
    required_count = (len(filled_cells) + 1) // 2
    values = list(islice(filter(is_number_or_date, filled_cells), required_count))
    return bool(filled_cells) and len(values) == required_count


def _is_label_sequence(cells: list[str]) -> bool:
    """Return whether `cells` are numeric column names: evenly spaced years or wavelengths, or 0, 1, 2."""
    cells = cells if cells[0] else cells[1:]
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return False
    numbers = list(map(int, cells))
    steps = {right - left for left, right in pairwise(numbers)}
    if len(numbers) == 2:
        return steps == {1} and numbers[0] >= 1900
    return len(steps) == 1 and min(steps) > 0 and (numbers[:2] == [0, 1] or numbers[0] >= 100)
