"""Headers of several rows: group names above the column names, and units below them."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise, zip_longest

from netlet.data.reading.column_names import clean_name, get_name_key
from netlet.data.reading.inference.column_parser import is_number_or_date
from netlet.data.reading.inference.literals import NULL_LITERALS
from netlet.data.reading.raw_table import ReadContext
from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

Row = Sequence[str]  # stripped cells, with "" for an empty one

_MAX_HEADER_ROWS = 4
_SI_UNIT = r"[pnuµμmcdhkMGT]?(?:m|g|s|[lL]|mol|M|Hz|N|Pa|J|Wh?|V|Ah?|K|S|T|Ω|bar|eV|cal|B|bit|bps|Sv|Gy|t)"
_OTHER_UNITS = (
    r"deg(?:rees?)? ?[CFK]?|° ?[CFK]?|[CF℃℉%‰#]|pct|percent|pp[mbt]|rad|rpm|bpm|dBA?|psi|atm|mmHg|b?hp|PS|ha"
    r"|in|ft|yd|mi|lbs?|oz|gal|mp[hg]|kph|kts?|cc|sq ?ft|acres?|h|hrs?|min|sec|d|yrs?|pcs|qty|[kKM]?[$€£¥₹円]"
    r"|[kMT]?(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|MXN)|個|人|歳|件"
    r"|(?i:(?:milli|centi|kilo)?(?:met(?:er|re)|gram|lit(?:er|re)|second|watt|volt)s?|celsius|fahrenheit"
    r"|(?:minute|hour|day|week|month|year|mile|pound|dollar|euro|ton|tonne|thousand|million)s|units?|inches|feet"
    r"|(?:int|float)(?:32|64)?|integer|double|numeric|continuous|y{2,4}\W?mm\W?dd|dd\W?mm\W?y{2,4}|hh:mm(?::ss)?)"
)
_UNIT_FACTOR = rf"(?:{_SI_UNIT}|{_OTHER_UNITS})(?:\^?-?[123]|⁻?[¹²³])?"
_UNIT = rf"\[.*\]|\(.*\)|<.*>|(?:in |1/)?{_UNIT_FACTOR}(?:(?: ?[/*·] ?| per | ){_UNIT_FACTOR})*"


def find_header_range(rows: Sequence[Row], start: int, context: ReadContext) -> range:
    """Return the indices in `rows` of the header to which the row of names at `start` belongs."""
    options = context.options
    if options.header_rows:
        row_count, stop = int(options.header_rows), start + 1
        while stop < len(rows) and stop - start < row_count and not _has_values(rows[stop]):
            stop += 1
        start = max(stop - row_count, 0)
        if start + row_count > len(rows):
            raise InputError(
                f"{format_option('header_rows')} is {row_count}, but found only {len(rows)} row(s) at the top"
            )
        return range(start, start + row_count)
    stop = start + 1
    while start and stop - start < _MAX_HEADER_ROWS and _is_group_row(rows[start - 1], rows[start:]):
        start -= 1
    body_start = stop
    while body_start < len(rows) and (
        not _has_values(rows[body_start]) or _are_grouped_years(rows[body_start - 1 : body_start + 2])
    ):
        body_start += 1
    if stop < body_start < len(rows):
        while stop < min(body_start, start + _MAX_HEADER_ROWS) and _continues_header(
            rows[start:stop], rows[stop], rows[body_start:], context
        ):
            stop += 1
    return range(start, stop)


def combine_header_rows(header: Sequence[Row], context: ReadContext) -> list[str]:
    """Return one name for each column, from the first row, the last row, or all rows joined with dots."""
    columns = [list(map(clean_name, cells)) for cells in zip_longest(*header, fillvalue="")]
    if len(header) > 2 and (index_count := _count_index_names([cells[-1] for cells in columns])):
        index_columns = [[""] * (len(header) - 2) + cells[-1:] for cells in columns[:index_count]]
        columns = index_columns + [cells[:-1] for cells in columns[index_count:]]
    elif len(header) > 2 and _has_only_units([cells[-1] for cells in columns]):
        columns = [cells[:-1] for cells in columns]
    levels = list(zip(*columns, strict=True))
    upper_levels = [_fill_groups(level) for level in levels[:-1]]
    # A group name extends to the right over blank cells, but not over a column that is blank in every row.
    paths = [
        path if any(cells) and (path[-1] or not cells[0]) else cells
        for path, cells in zip(zip(*upper_levels, levels[-1], strict=True), columns, strict=True)
    ]
    first_names = list(levels[0])
    last_names = [next(filter(None, reversed(cells)), "") for cells in columns]
    joined_names = [".".join(dict.fromkeys(filter(None, path))) for path in paths]
    if _is_complete(levels[0], last_names):
        names = first_names
    elif _are_distinct(last_names) and not _has_only_units(levels[-1]):
        names = last_names
    else:
        names = joined_names
    if expected := set(map(get_name_key, context.training_names or context.first_file_names)):
        # A model that was fitted to a pandas MultiIndex has names of this form.
        tuple_names = [str(tuple(path)) for path in paths]
        candidates = (names, last_names, joined_names, tuple_names)
        names = max(
            candidates, key=lambda candidate: len(expected.intersection(map(get_name_key, candidate)))
        )
    if names is first_names:
        log_message(
            f"skipped the row under the column names: {_quote_cells(levels[1])}; "
            f"see {format_option('header_rows')}"
        )
    else:
        log_message(
            f"read {len(header)} header rows as the names {_quote_cells(names)}; "
            f"see {format_option('header_rows')}"
        )
    return names


def profile_columns(rows: Sequence[Row], sample_size: int) -> tuple[list[list[str]], set[int]]:
    """Return each column's non-missing cells, and the indices of the columns of numbers or dates."""
    columns = [
        [cell for cell in cells if cell.lower() not in NULL_LITERALS] for cells in zip(*rows, strict=True)
    ]
    samples = (cells[:sample_size] for cells in columns)
    return columns, {
        index
        for index, cells in enumerate(samples)
        if cells and sum(map(is_number_or_date, cells)) >= 0.8 * len(cells)
    }


def _continues_header(header: Sequence[Row], row: Row, body: Sequence[Row], context: ReadContext) -> bool:
    """Return whether `row`, which lies between `header` and the rows with values, is part of the header."""
    if all(re.fullmatch(":?[-=]{3,}:?|-{1,2}", cell) for cell in row) and max(map(len, row)) > 2:
        return True  # a horizontal rule, as in Markdown or the output of a SQL client
    body_columns, value_indices = profile_columns(body, sample_size=10)
    filled = {index: cell for index, cell in enumerate(row) if cell.lower() not in NULL_LITERALS}
    if len(header) > 1 and (index_count := _count_index_names(row)):
        # One index column may have the names of the column levels above it.
        is_under_blanks = any(not any(level[index] for level in header) for index in range(index_count))
        if is_under_blanks or (index_count == 1 and 0 in value_indices):
            return True
    texts = [filled[i] for i in filled if i in value_indices and filled[i] not in body_columns[i]]
    other_indices = filled.keys() - value_indices
    unit_count = sum(map(_is_unit, texts))
    if unit_count >= max(1, len(texts) / 2) and (
        unit_count > 1 or all(_is_unit(filled[index]) for index in other_indices)
    ):
        return True
    if _has_groups(header[-1]) and not _is_complete(header[-1], row) and len(set(texts)) > 1:
        return True
    has_new_category = any(
        filled[index] not in body_columns[index] and 0 < 3 * len(set(body_columns[index])) < len(body)
        for index in other_indices
    )
    if (
        context.options.number
        or context.options.text
        or len(set(texts)) + (bool(texts) and has_new_category) < 2
    ):
        return False
    if len(header) > 1:
        return True
    raise InputError(
        f"the row under the column names, {_quote_cells(row)}, looks like a second header row; pass "
        f"{format_option('header_rows', 2)} to skip it, {format_option('skip_rows')} to take its names, "
        f"or {format_option('header_rows', 1)} if it is data"
    )


def _count_index_names(row: Row) -> int:
    """Return how many leading cells are filled if all others are blank, as where pandas names the index."""
    count = sum(map(bool, row))
    return count if count < len(row) and all(row[:count]) else 0


def _fill_groups(row: Row) -> Row:
    return list(accumulate(row, lambda left, cell: cell or left, initial=""))[1:]


def _is_group_row(upper: Row, table: Sequence[Row]) -> bool:
    """Return whether `upper` holds group names that the first row of `table` needs, unlike a title."""
    filled = list(filter(None, upper))
    if len(filled) < 2 or _has_values(upper) or filled[0].endswith(":"):
        return False
    if any(cell and not any(row[index] for row in table) for index, cell in enumerate(upper)):
        return False
    return _has_repeats(upper) or not _is_complete(table[0], upper)


def _are_grouped_years(rows: Sequence[Row]) -> bool:
    """Return whether the second of three `rows` is a row of years between group names and other values."""

    def has_only_years(row: Row) -> bool:
        values = list(filter(is_number_or_date, row))
        return len(values) > 1 and all(re.fullmatch("(?:19|20)[0-9]{2}", value) for value in values)

    return len(rows) == 3 and _has_groups(rows[0]) and has_only_years(rows[1]) and not has_only_years(rows[2])


def _is_complete(names: Row, other_row: Row) -> bool:
    """Return whether `names` are distinct and cover every column that is filled in `other_row`."""
    pairs = list(zip(names, other_row, strict=True))
    return _are_distinct(names) and all(name or not cell or _is_placeholder(cell) for name, cell in pairs)


def _is_placeholder(cell: str) -> bool:
    return cell.lower() in NULL_LITERALS or cell.lower().rstrip("s:") == "unit"


def _has_groups(row: Row) -> bool:
    """Return whether a name in `row` spans several columns, by repetition or with blank cells after it."""
    return not _are_distinct(row) or any(left and not right for left, right in pairwise(row))


def _has_repeats(row: Row) -> bool:
    return any(left and left == right for left, right in pairwise(row))


def _are_distinct(names: Row) -> bool:
    return len(set(filled := list(filter(None, names)))) == len(filled)


def _has_values(row: Row) -> bool:
    return any(map(is_number_or_date, row))


def _has_only_units(row: Row) -> bool:
    return all(_is_placeholder(cell) or _is_unit(cell) for cell in row)


def _is_unit(cell: str) -> bool:
    return len(cell) <= 30 and re.fullmatch(_UNIT, cell) is not None


def _quote_cells(row: Row) -> str:
    return format_truncated_list((repr(cell[:20]) for cell in row if cell), 3)
