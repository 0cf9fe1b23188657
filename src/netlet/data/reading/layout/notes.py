"""Distinguish the notes under a table from data rows that have missing values."""

import re
from collections.abc import Sequence

from netlet.data.reading.inference.column_parser import is_number_or_date
from netlet.data.reading.inference.literals import NULL_LITERALS
from netlet.data.reading.layout.multirow_headers import Row, profile_columns

MAX_NOTE_ROWS = 200
# Text counts as a sentence only if it is longer than a name, and than this many values of its column.
_MAX_NAME_WORDS, _MIN_SAMPLE_SIZE = 3, 3
_MARKER = re.compile(
    r"[^\W\d_][^:：]{0,30}(?::\s|:$|：)|[*†‡©※]+\s*\w|#\s|\(?\[?\w[)\]]\s+\w+\s|\(\d+ rows?\b"
)


def may_be_note(row: Row, width: int) -> bool:
    """Return whether `row` fills at most half of the table's `width` columns, or starts as a note does."""
    cells = list(filter(None, row))
    if len(cells) <= max(1, width // 2):
        return True
    return _has_marker(row) and (
        len(cells) < width or cells[0].endswith(":") or not any(map(is_number_or_date, cells))
    )


def count_note_rows(last_rows: Sequence[Row], first_rows: Sequence[Row], row_count: int) -> int:
    """Return how many of `last_rows` are notes, including the empty rows among and above them.

    `first_rows` show what data looks like. The two may overlap, in a table that has only `row_count` rows.
    """
    width = max(sum(map(bool, row)) for row in first_rows)
    start = len(last_rows)
    while start and may_be_note(last_rows[start - 1], width):
        start -= 1
    rows = last_rows[start:]
    if width == 1:  # every row is sparse, so the rows of data are the first half
        rows = last_rows[-(row_count // 2) :] if row_count > 1 else []
    data_rows = [row for row in first_rows[: row_count - len(rows)] if any(row)]
    if not rows or not data_rows:
        return 0
    profile = _DataProfile(data_rows)
    if width == 1 and not profile.value_indices:
        return 0
    for index, row in enumerate(rows):
        if _has_marker(row) and profile.rejects_marker(row):
            rows, marked_count = rows[:index], len(rows) - index
            break
    else:
        marked_count = 0
    return marked_count + (
        _count_unmarked_notes(rows, profile, width, bool(marked_count)) if width > 1 else 0
    )


def _count_unmarked_notes(
    rows: Sequence[Row], profile: _DataProfile, width: int, has_more_notes: bool
) -> int:
    """Count the last of `rows` that follow an empty row, or that hold text which does not fit its column."""
    start = len(rows)
    while start and not profile.accepts_cells(rows[start - 1]):
        start -= 1
    rows = rows[start:]
    first_empty = next((index for index, row in enumerate(rows) if not any(row)), len(rows))
    adjacent_rows = rows[:first_empty]
    if any(profile.has_unexpected_text(row, width) for row in adjacent_rows):
        data_indices = (index for index, row in enumerate(adjacent_rows, 1) if profile.has_same_blanks(row))
        return len(rows) - max(data_indices, default=0)
    separated_rows = [row for row in rows[first_empty:] if any(row)]
    if separated_rows and (
        width > 2 or any(profile.has_unexpected_text(row, width) for row in separated_rows)
    ):
        return len(rows) - first_empty
    return len(rows) - first_empty if has_more_notes and not separated_rows else 0


class _DataProfile:
    """What a sample of the rows of data holds in each column."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.columns, self.value_indices = profile_columns(rows, sample_size=20)
        self.blank_patterns = {tuple(map(bool, row)) for row in rows}

    def has_same_blanks(self, row: Row) -> bool:
        return tuple(map(bool, row)) in self.blank_patterns

    def accepts_cells(self, row: Row) -> bool:
        """Return whether `row` has a value in a column of values, or only text that its columns have."""
        cells = {index: cell for index, cell in enumerate(row) if cell}
        is_labelled = (
            bool(cells) and min(cells) not in self.value_indices and not is_number_or_date(cells[min(cells)])
        )
        return any(
            is_number_or_date(row[index]) for index in (self.value_indices if is_labelled else cells)
        ) or (
            bool(cells)
            and all(
                cell.lower() in NULL_LITERALS or _mask_digits(cell) in map(_mask_digits, self.columns[index])
                for index, cell in cells.items()
            )
        )

    def rejects_marker(self, row: Row) -> bool:
        """Return whether the first cell of `row`, such as `Source: ...`, is unlike the text of its column."""
        cells = self.columns[next(index for index, cell in enumerate(row) if cell)]
        if any(_MARKER.match(cell) for cell in cells):
            return False
        return not self.has_same_blanks(row) or any(
            row[index].lower() not in NULL_LITERALS and not is_number_or_date(row[index])
            for index in self.value_indices
        )

    def has_unexpected_text(self, row: Row, width: int) -> bool:
        """Return whether `row` has text in a column of values, or a sentence in a column of short text."""
        for index, cell in enumerate(row):
            if cell.lower() in NULL_LITERALS:
                continue
            word_count = len(cell.split())
            if index in self.value_indices and (width > 2 or word_count > 1):
                return True
            word_counts = [len(other.split()) for other in self.columns[index]]
            if len(word_counts) >= _MIN_SAMPLE_SIZE and word_count > max(
                max(word_counts) + 1, _MAX_NAME_WORDS
            ):
                return True
        return False


def _has_marker(row: Row) -> bool:
    cell = next(filter(None, row), "")
    return _MARKER.match(cell) is not None and not is_number_or_date(cell)


def _mask_digits(cell: str) -> str:
    return re.sub("[0-9]+", "0", cell)
