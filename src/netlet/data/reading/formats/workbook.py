"""Read one sheet of an XLSX, XLSM, XLSB, XLS or ODS workbook, with the types of its cells."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import chain
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from netlet.data.reading.column_names import find_column
from netlet.data.reading.formats.sheet_scan import (
    Position,
    SheetScan,
    WorkbookScanner,
    check_xls,
    format_position,
)
from netlet.data.reading.formats.typed_cells import build_column, find_names
from netlet.data.reading.layout.header_detection import SAMPLE_ROWS
from netlet.data.reading.raw_table import NoTableError, RawTable, ReadContext, summarize_error
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

type LoadedSheet = tuple[CalamineSheet, SheetScan]
type Rows = list[list[Any]]

_ERROR_VALUES = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!", "#GETTING_DATA"}
    | {"#BLOCKED!", "#BUSY!", "#CONNECT!", "#FIELD!", "#PYTHON!", "#UNKNOWN!"}
)
_MISSING_STRINGS = _ERROR_VALUES | {""}  # the library returns "" for a cell of the error type
_MAX_EMPTY_COLUMNS = 100
_ODS_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T(\d+)H(\d+)M(\d+(?:\.\d+)?)S")
# Day 0 of the 1900 and 1904 date systems, as the library counts the first two months of each.
_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}
_NEGATIVE_SERIAL_EPOCH = datetime(1899, 12, 30)  # LibreOffice counts dates before 1900 from this day
_MIN_SERIAL_NUMBER = -693_593  # 0001-01-01


def read_workbook(data: bytes, archive: zipfile.ZipFile | None, context: ReadContext) -> RawTable:
    """Read one sheet. `archive` is `data` opened as a ZIP archive, or None for an XLS file."""
    scanner = WorkbookScanner(archive) if archive else None
    if not archive:
        check_xls(data)

    def load_sheet(name: str) -> LoadedSheet:
        scan = scanner.scan_sheet(name) if scanner else SheetScan()
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=scan.has_merges)
        if scan.has_merges:
            scan.merges = sheet.merged_cell_ranges
        return sheet, scan

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheet, scan = _select_sheet(workbook, load_sheet, context)
    except PasswordError:
        raise InputError("the workbook is protected by a password; save a copy without one") from None
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened ({summarize_error(error)})") from None
    if scan.uncached_formulas:
        first_cell = format_position(scan.uncached_formulas[0])
        log_message(
            f"{len(scan.uncached_formulas):,} formula(s), from cell {first_cell}, have no cached value and "
            "are read as missing; recalculate and save the workbook to store the values"
        )
    if sheet.start is None:
        raise NoTableError("it contains no table")
    rows: Rows = sheet.to_python(empty_as_none=True)
    origin, sheet_name = sheet.start, sheet.name
    del sheet
    if scanner and time in map(type, chain.from_iterable(rows)):
        epoch = _EPOCHS[1904] if scanner.uses_1904_dates else _NEGATIVE_SERIAL_EPOCH
        _restore_negative_times(rows, origin, scanner.find_negative_numbers(sheet_name), epoch)
    return _build_raw_table(rows, origin, scan, context)


def _select_sheet(
    workbook: CalamineWorkbook, load_sheet: Callable[[str], LoadedSheet], context: ReadContext
) -> LoadedSheet:
    """Load the sheet that `--sheet` names, or else the first visible one with two rows and two columns."""
    names, requested_sheet = workbook.sheet_names, context.options.sheet
    if requested_sheet:
        is_number = (
            requested_sheet not in names
            and requested_sheet.isdecimal()
            and 1 <= int(requested_sheet) <= len(names)
        )
        return load_sheet(
            names[int(requested_sheet) - 1] if is_number else find_column(requested_sheet, names, "sheet")
        )
    best: LoadedSheet | None = None
    best_rank = (False, -1)
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    for metadata in sorted(worksheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        if best_rank >= (is_visible, 2):
            break
        sheet, scan = load_sheet(metadata.name)
        if (rank := (is_visible and sheet.height > 0, min(sheet.height, sheet.width, 2))) > best_rank:
            best, best_rank = (sheet, scan), rank
    if best is None:
        raise NoTableError("the workbook has no worksheet")
    if len(names) > 1:
        log_message(
            f"read the sheet {best[0].name!r}, of {', '.join(map(repr, names))}; "
            f"{format_option('sheet')} selects another"
        )
    return best


def _restore_negative_times(
    rows: Rows, origin: Position, negative_numbers: dict[Position, float], epoch: datetime
) -> None:
    """Replace the negative serial numbers that the library wrapped around midnight, such as -6:00 to 18:00.

    They become dates before `epoch` in a column that has dates, and otherwise negative durations.
    """

    @cache
    def has_dates(column: int) -> bool:
        return any(isinstance(row[column], date) and row[column].year not in _EPOCHS for row in rows)

    for (row, column), days in negative_numbers.items():
        row, column = row - origin[0], column - origin[1]
        if 0 <= row < len(rows) and 0 <= column < len(rows[0]) and type(rows[row][column]) is time:
            if days < _MIN_SERIAL_NUMBER:
                rows[row][column] = None
                continue
            duration = timedelta(milliseconds=round(days * 86_400_000))  # the library's resolution
            rows[row][column] = epoch + duration if has_dates(column) else duration


def _build_raw_table(rows: Rows, origin: Position, scan: SheetScan, context: ReadContext) -> RawTable:
    """Build the table from `rows`, the sheet's filled range, whose top left cell is at `origin`."""
    (top, left), width = origin, len(rows[0])
    for row, column in (*scan.uncached_formulas, *scan.errors):
        if 0 <= row - top < len(rows) and 0 <= column - left < width:
            rows[row - top][column - left] = None
    is_empty = [all(row[index] is None for row in rows) for index in range(width)]
    indices = _select_columns(is_empty)
    first_row = int(context.options.skip_rows or 0) - top
    # Blank rows above the range are included, if few, so that messages count rows as `--skip-rows` does.
    blank_count = -first_row if -SAMPLE_ROWS // 2 < first_row < 0 else 0
    first_row = max(first_row, 0)
    sample = [[_prepare_name(row[i]) for i in indices] for row in rows[first_row : first_row + SAMPLE_ROWS]]
    names, data_start = find_names([[None] * len(indices)] * blank_count + sample, context)
    _fill_merges(rows, origin, scan.merges)  # after header detection, which recognizes titles by their blanks
    del rows[: first_row + data_start - blank_count]
    columns = [
        pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias(str(index))
        if is_empty[index]  # a column that only widens merged cells stays empty
        else _build_sheet_column(str(index), [row[index] for row in rows])
        for index in indices
    ]
    return RawTable(names, pl.DataFrame(columns))


def _select_columns(is_empty: list[bool]) -> list[int]:
    """Keep at most `_MAX_EMPTY_COLUMNS` of each run of empty columns, such as those before a distant cell."""
    indices, gap_width = [], 0
    for index, column_is_empty in enumerate(is_empty):
        gap_width = gap_width + 1 if column_is_empty else 0
        if gap_width <= _MAX_EMPTY_COLUMNS:
            indices.append(index)
    return indices


def _prepare_name(value: Any) -> Any:
    """Strip NULs from a header cell. A date has a time too, as the column names in saved models do."""
    if type(value) is date:
        return datetime.combine(value, time())
    return value.replace("\0", "") if isinstance(value, str) else value


def _fill_merges(rows: Rows, origin: Position, merges: Sequence[tuple[Position, Position]]) -> None:
    """Copy the value of each merged range to all of its cells.

    Text that spans several columns and is alone in its row is a title or a note, and stays a single cell.
    """
    remaining_cells = len(rows) * len(rows[0])
    for (first_row, first_column), (last_row, last_column) in merges:
        row_index, start, stop = first_row - origin[0], first_column - origin[1], last_column - origin[1] + 1
        if not (0 <= row_index < len(rows) and 0 <= start < len(rows[0])):
            continue
        anchor_row, stop = rows[row_index], min(stop, len(rows[0]))
        value = anchor_row[start]
        is_title = stop - start > 1 and type(value) is str and anchor_row.count(None) == len(anchor_row) - 1
        if value is None or is_title:
            continue
        covered_rows = rows[row_index : max(last_row - origin[0] + 1, 0)]
        remaining_cells -= len(covered_rows) * max(stop - start, 1)
        if remaining_cells < 0:
            raise ValueError("its merged ranges overlap")
        for row in covered_rows:
            row[start:stop] = [value] * (stop - start)


def _build_sheet_column(name: str, values: list[Any]) -> pl.Series:
    """Build a typed column. A sheet stores every number as a float, so integral floats become Int64."""
    value_types = set(map(type, values))
    if str in value_types:
        strings = {value for value in set(values) if type(value) is str}
        replacements: dict[str, Any] = dict.fromkeys(strings & _MISSING_STRINGS)
        replacements |= _parse_ods_durations(strings)
        if replacements:
            values = [replacements.get(value, value) for value in values]
            value_types = set(map(type, values))
    if time in value_types and value_types & {date, datetime, timedelta}:
        values = _resolve_times(values)
        value_types = set(map(type, values))
    column = build_column(name, values, value_types)
    if column.dtype == pl.Float64 and (column == column.floor()).all() and (column.abs() < 2**63).all():
        return column.cast(pl.Int64)
    return column


def _parse_ods_durations(strings: set[str]) -> Iterator[tuple[str, timedelta]]:
    """The library returns an ODS time that is negative or over 24 hours as its ISO 8601 text."""
    for match in filter(None, map(_ODS_DURATION.fullmatch, strings)):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        duration = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        yield match[0], -duration if match[1] else duration


def _resolve_times(values: list[Any]) -> list[Any]:
    """Give one type to a column that has both times of day and dates or durations.

    The library returns a serial number below 1 as a time, and any other as a date. So 24:00 among times is
    a date next to the epoch, and the serial number 0 among dates is midnight.
    """

    def convert_to_duration(value: Any) -> Any:
        if type(value) is time:
            return datetime.combine(date.min, value) - datetime.min
        if isinstance(value, date) and value.year in _EPOCHS and value.month <= 2:
            timestamp = value if isinstance(value, datetime) else datetime.combine(value, time())
            return timestamp - _EPOCHS[value.year]
        return value

    durations = list(map(convert_to_duration, values))
    if not any(isinstance(value, date) for value in durations):
        return durations
    return [None if value == time() else value for value in values]
