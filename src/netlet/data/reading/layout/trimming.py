"""Remove the rows of a file that are not data: repeated headers, empty rows, notes and summary rows."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from netlet.data.reading.inference.literals import WHITESPACE
from netlet.data.reading.layout.header_detection import get_blank_mask
from netlet.data.reading.layout.multirow_headers import Row
from netlet.data.reading.layout.notes import MAX_NOTE_ROWS, count_note_rows, may_be_note
from netlet.data.reading.layout.repeated_headers import remove_repeated_headers
from netlet.data.reading.layout.sampling import format_rows, select_sample_columns
from netlet.data.reading.layout.summary_screen import (
    HEAD_ROWS,
    MAX_BOTTOM_SUMMARY_ROWS,
    MAX_TOP_SUMMARY_ROWS,
    SummaryScreen,
)
from netlet.data.reading.options import DecimalSeparator
from netlet.data.reading.raw_table import RawTable, ReadContext
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import iterate_in_context, log_message, suppress_messages
from netlet.utils.option_names import format_option

if TYPE_CHECKING:
    from netlet.data.reading.layout.summary_rows import SummaryRows

RawTableReader = Callable[[ReadContext], Iterator[RawTable]]
_FIRST_ROW_COUNT = 32


@dataclass
class _Block:
    """A chunk without notes. Empty rows are removed, except at prediction, where each gets an output row."""

    raw_table: RawTable
    is_filled: pl.Series | None  # which rows are not empty; None if all of them

    def get_filled_rows(self) -> pl.DataFrame:
        return self.raw_table.frame if self.is_filled is None else self.raw_table.frame.filter(self.is_filled)

    def drop_filled_rows(self, indices: Sequence[int]) -> pl.DataFrame:
        """Drop the rows at `indices` among the non-empty rows, and the empty rows around them."""
        row_indices = pl.int_range(len(self.raw_table.frame), eager=True)
        if self.is_filled is None:
            return self.raw_table.frame.filter(~row_indices.is_in(indices))
        is_dropped = (self.is_filled.cum_sum().cast(pl.Int64) - 1).is_in(indices).set(~self.is_filled, None)
        is_dropped = is_dropped.fill_null(strategy="forward") | is_dropped.fill_null(strategy="backward")
        return self.raw_table.frame.filter(~is_dropped.fill_null(False))


class RowTrimmer:
    """Trims one file. It remembers the summary rows, so that later passes do not search for them again."""

    def __init__(self) -> None:
        self.summary: SummaryRows | None = None
        self.is_revised = False  # whether a pass found a summary row that it had already yielded as data

    def trim_tables(self, read_tables: RawTableReader, context: ReadContext) -> Iterator[RawTable]:
        """Yield the trimmed chunks. The search for summary rows re-reads a file that has several chunks."""

        def read_data_rows() -> Iterator[RawTable]:
            return map(remove_repeated_headers, read_tables(context))

        def read_filled_rows() -> Iterator[pl.DataFrame]:
            with suppress_messages():
                blocks = _generate_blocks(read_data_rows(), first_rows, context)
            return (block.get_filled_rows() for block in iterate_in_context(blocks, suppress_messages))

        head, raw_tables = _peek_head(read_data_rows())
        if head is None:
            yield from raw_tables
            return
        first_rows, separator = (
            format_rows(head.frame.head(_FIRST_ROW_COUNT)),
            _get_default_separator(head, context),
        )
        indices: Sequence[int] | None = self.summary.indices if self.summary else None
        footer_rows, row_offset = context.options.footer_rows, 0
        is_screened = indices is None and footer_rows is None and len(first_rows) > 2
        screen = SummaryScreen(head.frame, first_rows, separator) if is_screened else None
        del head
        for block in _generate_blocks(raw_tables, first_rows, context):
            raw_table, filled_rows = block.raw_table, block.get_filled_rows()
            is_single_chunk = raw_table.is_last and not row_offset
            if indices is None and footer_rows is not None and int(footer_rows):
                row_count = len(filled_rows) if is_single_chunk else sum(map(len, read_filled_rows()))
                indices = range(max(row_count - int(footer_rows), 0), row_count)
            elif (
                indices is None
                and screen
                and screen.check_block(select_sample_columns(filled_rows), raw_table.is_last)
            ):
                from netlet.data.reading.layout.summary_rows import find_summary_rows  # imports NumPy

                all_rows = map(
                    select_sample_columns, [filled_rows] if is_single_chunk else read_filled_rows()
                )
                self.summary = find_summary_rows(
                    all_rows, first_rows, separator, is_streamed=not is_single_chunk
                )
                indices = self.summary.indices
                self.is_revised = bool(indices) and indices[0] < row_offset
            start, row_offset = row_offset, row_offset + len(filled_rows)
            if indices and (
                dropped := indices[bisect_left(indices, start) : bisect_left(indices, row_offset)]
            ):
                raw_table = replace(
                    raw_table, frame=block.drop_filled_rows([index - start for index in dropped])
                )
            if raw_table.is_last and self.summary:
                _report_summary_rows(self.summary, context)
            del block, filled_rows
            yield raw_table

    def trim_sample(self, raw_table: RawTable, context: ReadContext) -> RawTable:
        """Trim a sample of the file's rows. Its sums prove nothing, so suspect edges are always removed."""
        raw_table = remove_repeated_headers(raw_table)
        head, raw_tables = _peek_head(iter([raw_table]))
        if head is None:
            return raw_table
        first_rows = format_rows(head.frame.head(_FIRST_ROW_COUNT))
        cells = next(_generate_blocks(raw_tables, first_rows, context)).get_filled_rows()
        if (self.summary and self.summary.indices) or context.options.footer_rows not in (None, "0"):
            cells = cells.clear()
        elif len(cells) > 2 and SummaryScreen(
            head.frame, first_rows, _get_default_separator(raw_table, context)
        ).check_block(select_sample_columns(cells), is_last=True):
            cells = cells[MAX_TOP_SUMMARY_ROWS:-MAX_BOTTOM_SUMMARY_ROWS]
        return replace(raw_table, frame=cells)


def _peek_head(raw_tables: Iterator[RawTable]) -> tuple[RawTable | None, Iterator[RawTable]]:
    """Return the first `HEAD_ROWS` rows (None for a record format), and an iterator of all `raw_tables`."""
    buffer: deque[RawTable] = deque()
    for raw_table in raw_tables:
        buffer.append(raw_table)
        if (
            raw_table.is_record_format
            or raw_table.is_last
            or sum(len(raw_table.frame) for raw_table in buffer) >= HEAD_ROWS
        ):
            break

    def generate_tables() -> Iterator[RawTable]:
        while buffer:
            yield buffer.popleft()
        yield from raw_tables

    if not buffer or buffer[0].is_record_format or not buffer[0].frame.width:
        return None, generate_tables()
    heads = [select_sample_columns(raw_table.frame.head(HEAD_ROWS)) for raw_table in buffer]
    head = heads[0] if len(heads) == 1 else pl.concat(heads, how="vertical_relaxed").head(HEAD_ROWS)
    return replace(buffer[0], frame=head), generate_tables()


def _generate_blocks(
    raw_tables: Iterator[RawTable], first_rows: Sequence[Row], context: ReadContext
) -> Iterator[_Block]:
    row_count = 0
    for raw_table in raw_tables:
        row_count += len(raw_table.frame)
        has_notes = False
        if raw_table.is_last and len(raw_table.frame) and context.options.footer_rows is None:
            cells = _remove_notes(raw_table.frame, first_rows, row_count, context)
            raw_table, has_notes = replace(raw_table, frame=cells), cells is not raw_table.frame
        yield _remove_empty_rows(raw_table, context, has_notes)


def _remove_notes(
    cells: pl.DataFrame, first_rows: Sequence[Row], row_count: int, context: ReadContext
) -> pl.DataFrame:
    width = max(sum(map(bool, row)) for row in first_rows[:8])
    (last_row,) = format_rows(select_sample_columns(cells.tail(1)))
    if not may_be_note(last_row, width):
        return cells
    is_filled = None if any(last_row) else _find_filled_rows(cells)
    end = len(cells) if is_filled is None else _get_filled_end(is_filled)
    last_rows = format_rows(select_sample_columns(cells[max(end - MAX_NOTE_ROWS, 0) : end]))
    if not (note_count := count_note_rows(last_rows, first_rows, row_count - len(cells) + end)):
        return cells
    note = next((cell for row in last_rows[-note_count:] for cell in row if cell), "")
    log_message(
        f"skipped the notes under the table, such as {note[:40]!r}; see {format_option('footer_rows')}"
    )
    return cells[: end - note_count]


def _remove_empty_rows(raw_table: RawTable, context: ReadContext, has_notes: bool) -> _Block:
    if (is_filled := _find_filled_rows(raw_table.frame)) is None:
        return _Block(raw_table, None)
    if context.training_names is None:
        return _Block(replace(raw_table, frame=raw_table.frame.filter(is_filled)), None)
    end = _get_filled_end(is_filled)
    if (
        raw_table.is_last
        and not has_notes
        and 0 < end < len(is_filled)
        and _is_margin(raw_table, is_filled[:end])
    ):
        log_message(f"skipped {len(is_filled) - end:,} empty row(s) under the table")
        return _Block(replace(raw_table, frame=raw_table.frame[:end]), is_filled[:end])
    return _Block(raw_table, is_filled)


def _find_filled_rows(cells: pl.DataFrame) -> pl.Series | None:
    """Return the mask of the rows that are not empty, or None if there is no empty row."""
    # One column without blanks rules out empty rows, and a typed column is the quickest to check.
    columns = sorted(cells.get_columns(), key=lambda column: (column.has_nulls(), column.dtype == pl.String))
    if not len(cells) or not all(map(_has_blanks, columns[:3])):
        return None
    has_text = pl.col(pl.String).str.strip_chars(WHITESPACE).str.len_bytes() > 0
    is_filled = cells.select(pl.sum_horizontal(has_text, pl.exclude(pl.String).is_not_null()) > 0).to_series()
    return None if is_filled.all() else is_filled


def _has_blanks(column: pl.Series) -> bool:
    if column.has_nulls() or column.dtype != pl.String:
        return column.has_nulls()
    is_printable_ascii = str(column.min()) >= "!" and str(column.max()) <= "~"  # in each first character
    return not is_printable_ascii and get_blank_mask(column).any()


def _get_filled_end(is_filled: pl.Series) -> int:
    return int(max(is_filled.arg_true().tail(1), default=-1)) + 1


def _is_margin(raw_table: RawTable, is_filled: pl.Series) -> bool:
    """Return whether the empty rows after those in `is_filled` are a spreadsheet's margin, rather than data.

    They are if the table has an empty column beside it, or if they are several and no other row is empty.
    In a table of one column, an editor's last blank line is no row either.
    """
    cells = raw_table.frame
    if cells.width > 1 and any(
        not (raw_table.names and raw_table.names[j].strip()) and get_blank_mask(cells[:, j]).all()
        for j in (0, -1)
    ):
        return True
    return is_filled.all() and (len(cells) > len(is_filled) + 1 or cells.row(-1) == (None,))


def _get_default_separator(raw_table: RawTable, context: ReadContext) -> DecimalSeparator:
    return context.options.decimal or (
        "comma" if raw_table.dialect and raw_table.dialect.delimiter == ";" else "point"
    )


def _report_summary_rows(summary: SummaryRows, context: ReadContext) -> None:
    if summary.indices:
        rows = (
            f"{index + 1:,} ({summary.labels[index][:20]!r})" if index in summary.labels else f"{index + 1:,}"
            for index in summary.indices
        )
        log_message(
            f"dropped {len(summary.indices):,} row(s) of totals or other statistics of the other rows: "
            f"row {format_truncated_list(rows, 4)}; {format_option('footer_rows', 0)} keeps every row"
        )
    if summary.suspect_label:
        log_message(
            f"kept the last row, {summary.suspect_label!r}, since it is not the sum of the other rows; "
            f"{format_option('footer_rows', 1)} drops it"
        )
