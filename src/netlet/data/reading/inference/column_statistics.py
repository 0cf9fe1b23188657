"""Mergeable statistics of a column's values, and the parse specification that is inferred from them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from netlet.data.reading.inference.date_inference import DateStatistics, expand_years
from netlet.data.reading.inference.dates import POSIX_FIRST_YEAR
from netlet.data.reading.inference.durations import TimeFormat
from netlet.data.reading.options import ColumnType, DateOrder, DecimalSeparator

ValueFormat = DecimalSeparator | DateOrder | TimeFormat | Literal["true_false", "month", "compact", "format"]
"""How a string is parsed. `compact` is `20250304`, and `format` is the pattern of --date-format.

All but `true_false` and `compact` are stored in model files.
"""

ColumnFlag = Literal[
    "comma",  # a number contains a comma
    "ambiguous dot",  # 1.234
    "non-dot separator",  # a date is not written like 04.03.2025
    "month name",
    "digit loss",  # 007, or an integer that exceeds Int64
    "non-digit",
    "non-boolean",
    "unit after fraction",  # 51.5kg
    "unit after space",  # 74 bhp
]
"""A property of at least one value of a column."""

FORMATS_BY_TYPE: dict[ColumnType, tuple[ValueFormat, ...]] = {
    "number": ("point", "comma"),
    "date": ("dmy", "mdy", "ymd"),
    "boolean": ("true_false",),
}
TIME_FORMATS: tuple[TimeFormat, ...] = ("clock", "duration", "minutes")
MAX_DISTINCT_TEXTS = 1000  # enough to detect a column of codes or symbols


class CellReference(NamedTuple):
    """A value and its location, for messages."""

    file_name: str  # "" if the table has one file
    row: int  # 1-based
    text: str

    def __str__(self) -> str:
        file_suffix = f" of {self.file_name}" if self.file_name else ""
        return f"row {self.row}{file_suffix}: {self.text[:60]!r}"


class FormatConflict(NamedTuple):
    """A string that parses to different values in two formats."""

    cell: CellReference
    values: dict[ValueFormat, object]  # None for a format in which it does not parse


@dataclass
class ColumnStatistics:
    """The statistics from which a column's type is inferred. `earlier + later` merges those of two chunks."""

    non_missing_count: int = 0  # the number of non-missing values
    native_type: ColumnType | None = None  # if the file declares a type; "text" for a categorical
    match_counts: Counter[ValueFormat | ColumnType] = field(default_factory=Counter)
    """The number of values that parse in each format or look like each type. `5 kg` counts as a number."""
    first_invalid: dict[ValueFormat | ColumnType, CellReference] = field(default_factory=dict)
    """The first value that does not match each format or type."""
    conflicts: dict[frozenset[ValueFormat], FormatConflict] = field(default_factory=dict)
    """The first conflict between each pair of formats."""
    wide_formats: set[ValueFormat] = field(default_factory=set)  # those that give Float64 or Datetime
    flags: set[ColumnFlag] = field(default_factory=set)
    distinct_counts: Counter[bool] = field(default_factory=Counter)  # keyed by whether values are numbers
    first_by_symbol: dict[str, CellReference] = field(default_factory=dict)  # keyed by currency or `%`
    percent_count: int = 0
    unit_counts: Counter[str] = field(default_factory=Counter)  # keyed by unit or scale suffix
    first_by_unit: dict[str, CellReference] = field(default_factory=dict)
    date_statistics: dict[ValueFormat, DateStatistics] = field(default_factory=dict)
    first_by_zone: dict[str, CellReference] = field(default_factory=dict)
    """The first timestamp with each ambiguous zone label, and under `zones.NAIVE` the first with no label."""
    time_format: ValueFormat | None = None  # of a Time or Duration column
    boolean_literals: set[str] = field(default_factory=set)
    distinct_texts: set[str] = field(default_factory=set)  # the first `MAX_DISTINCT_TEXTS` in sorted order
    null_literals: set[str] = field(default_factory=set)  # the members of `TEXT_NULL_LITERALS` that occur

    def __add__(self, later: Self) -> Self:
        date_statistics = self.date_statistics | later.date_statistics
        for date_format in self.date_statistics.keys() & later.date_statistics.keys():
            date_statistics[date_format] = (
                self.date_statistics[date_format] + later.date_statistics[date_format]
            )
        distinct_texts = self.distinct_texts
        if not later.distinct_texts <= distinct_texts:
            distinct_texts = set(sorted(distinct_texts | later.distinct_texts)[:MAX_DISTINCT_TEXTS])
        # The right operand of `|` takes precedence, so `later | self` keeps first occurrences.
        return type(self)(
            self.non_missing_count + later.non_missing_count,
            self.native_type or later.native_type,
            self.match_counts + later.match_counts,
            later.first_invalid | self.first_invalid,
            later.conflicts | self.conflicts,
            self.wide_formats | later.wide_formats,
            self.flags | later.flags,
            self.distinct_counts | later.distinct_counts,
            later.first_by_symbol | self.first_by_symbol,
            self.percent_count + later.percent_count,
            self.unit_counts + later.unit_counts,
            later.first_by_unit | self.first_by_unit,
            date_statistics,
            later.first_by_zone | self.first_by_zone,
            self.time_format or later.time_format,
            self.boolean_literals | later.boolean_literals,
            distinct_texts,
            self.null_literals | later.null_literals,
        )

    def find_conflict(self, formats: Collection[ValueFormat]) -> FormatConflict | None:
        """Return the first string that parses to different values in two of `formats`."""
        conflicts = [conflict for pair, conflict in self.conflicts.items() if pair.issubset(formats)]
        return min(conflicts, key=lambda conflict: conflict.cell, default=None)

    def depends_on_locale(self, column_type: ColumnType) -> bool:
        """Return whether some value depends on the decimal separator, or on the order of day and month."""
        formats = FORMATS_BY_TYPE.get(column_type, ())[:2]
        match_counts = {self.match_counts[value_format] for value_format in formats}
        return bool(self.find_conflict(formats)) or len(match_counts) > 1


class ParseSpec(NamedTuple):
    """The type of a column, and everything that is needed to parse its values."""

    column_type: ColumnType
    value_format: ValueFormat | None = None
    null_literals: tuple[str, ...] = ()  # the strings that become null in a text column
    is_wide: bool = False  # Float64 rather than Int64, or Datetime rather than Date
    is_lenient: bool = False  # an invalid value becomes null instead of raising
    is_from_context: bool = False  # the format was chosen from context, because no single value determines it
    is_categorical: bool = False  # text that keeps the dtype Categorical
    unit: str | None = None  # the unit that numbers may have, or `units.SCALED`
    first_year: int = POSIX_FIRST_YEAR  # the start of the 100-year window for two-digit years
    zone: str | None = None  # the time zone of the result; None gives wall-clock times
    local_zone: str | None = None  # the time zone of naive inputs, and of wall-clock results

    def is_equivalent(self, other: Self, statistics: ColumnStatistics) -> bool:
        """Return whether both give the same type and values for the rows that `statistics` describes."""
        differing_literals = set(self.null_literals) ^ set(other.null_literals)
        if self.column_type != other.column_type or statistics.null_literals & differing_literals:
            return False
        if (self.zone, self.local_zone) != (other.zone, other.local_zone):
            return False
        if self.is_categorical != other.is_categorical:
            return False
        date_statistics = statistics.date_statistics
        short_years = (
            date_statistics[self.value_format].short_years if self.value_format in date_statistics else ()
        )
        if expand_years(short_years, self.first_year) != expand_years(short_years, other.first_year):
            return False
        if self.unit != other.unit and statistics.unit_counts:
            return False
        if self.value_format == other.value_format or not statistics.non_missing_count:
            return True
        formats = [
            name
            for name in FORMATS_BY_TYPE.get(self.column_type, ())
            if name in (self.value_format, other.value_format)
        ]
        return (
            len(formats) == 2
            and not statistics.find_conflict(formats)
            and statistics.match_counts[formats[0]] == statistics.match_counts[formats[1]]
        )
