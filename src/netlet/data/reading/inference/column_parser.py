"""Compute the statistics of one chunk of a column, and parse its values once the column's type is known."""

import re
from collections import Counter
from datetime import datetime
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, cast

import polars as pl

from netlet.data.reading.inference import dates, durations, literals, numbers, units, zones
from netlet.data.reading.inference.column_statistics import (
    FORMATS_BY_TYPE,
    MAX_DISTINCT_TEXTS,
    TIME_FORMATS,
    CellReference,
    ColumnStatistics,
    FormatConflict,
    ParseSpec,
    ValueFormat,
)
from netlet.data.reading.inference.date_inference import DateStatistics
from netlet.data.reading.inference.dtypes import (
    MIXED_DTYPE,
    format_as_text,
    get_native_type,
    standardize_dtype,
)
from netlet.data.reading.inference.literals import WHITESPACE
from netlet.data.reading.inference.locale_inference import LOCALE_SAMPLE_ROW_COUNT, LocaleResolver
from netlet.data.reading.inference.table_locale import TableLocale
from netlet.data.reading.options import ColumnType, DecimalSeparator
from netlet.data.unique import find_unique_values
from netlet.errors import InputError

TYPE_DESCRIPTIONS = {"number": "a number", "boolean": "true or false", "date": "a date"}
_TEXT_NULL_LIST = list(literals.TEXT_NULL_LITERALS)
_ALL_MATCH_KEYS: tuple[ValueFormat | ColumnType, ...] = (
    *("number", "month", "compact", "format"),
    *TIME_FORMATS,
    *(value_format for formats in FORMATS_BY_TYPE.values() for value_format in formats),
)
_TIME_FORMAT_BY_DTYPE: dict[object, ValueFormat] = {pl.Time: "clock", pl.Duration: "duration"}
_INFINITY_LITERALS = {"inf", "-inf", "infinity", "-infinity"}
_ACCOUNTING_DASH = " -   "  # how Excel writes zero in its accounting format without a currency
_MAX_PYTHON_VALUES = 1000  # Python checks this many strings within the fixed cost of a Polars expression
_MAX_UNIT_COUNT = 8  # a column with more distinct units contains codes or addresses


class ChunkOffset(NamedTuple):
    """The position of a chunk in its file, for row numbers in messages."""

    file_name: str = ""  # "" if the table has one file
    row_offset: int = 0  # the number of the file's rows before the chunk
    is_from_text: bool = False  # the file is delimited text, so the CSV reader parsed any typed numbers


def is_number_or_date(text: str) -> bool:
    """Return whether the stripped `text` looks like a number or a date."""
    text = literals.normalize_value(text)
    if not re.search("[0-9]", text):  # only an accounting zero, such as `$ -`, counts
        return (
            "-" in text
            and len(text) < 12
            and "inf" not in text.lower()
            and bool(numbers.list_decimal_separators(text))
        )
    return bool(numbers.list_decimal_separators(text) or dates.is_date(text))


class ColumnParser:
    """Computes the statistics of one chunk of a column, and parses it.

    Both steps share cached intermediate results. Clean numbers and ISO dates are parsed by one cast (the
    fast path). Otherwise each distinct string is parsed once, and the results are mapped back to the rows.

    Args:
        column_type: The column's type if it is known in advance, or None if it is to be inferred.
    """

    def __init__(
        self,
        column: pl.Series,
        locale_resolver: LocaleResolver,
        column_type: ColumnType | None,
        offset: ChunkOffset,
    ) -> None:
        values = standardize_dtype(column, column_type)
        if column_type == "date" and not locale_resolver.get_date_format(column.name):
            values = _convert_numeric_dates(column, values, locale_resolver.training_locale)
        if column_type == "number" and values.dtype == pl.Boolean:
            values = values.cast(pl.Int64)
        if column_type and column_type != get_native_type(values):
            values = format_as_text(values)
        self.values = values
        self._raw_column = column
        self._locale_resolver = locale_resolver
        self._column_type = column_type
        self._offset = offset
        self._fast_path_input = values  # replaced by the normalized values if only those cast to numbers
        self._parsed_by_format: dict[ValueFormat, pl.Series] = {}

    def compute_statistics(self, try_decimal_comma: bool = False) -> ColumnStatistics:
        """Return the chunk's statistics. With `try_decimal_comma`, `1.234` is also tried as 1234."""
        values, column_type = self.values, self._column_type
        if column_type in (None, "text") and self._raw_column.dtype in (pl.Categorical, pl.Enum):
            statistics = ColumnStatistics(native_type="text")
            self._record_texts(statistics)
            return statistics
        if column_type == "text" or not values.count():
            return ColumnStatistics(native_type=get_native_type(values))
        if values.dtype != pl.String:
            statistics = self._compute_typed_statistics(values)
        elif column_type is None and self._is_plain_text():
            statistics = self._compute_text_statistics()
        else:
            typed = self._fast_path_result
            if typed is None or (
                try_decimal_comma and typed.dtype == pl.Float64 and self._has_ambiguous_dots(typed)
            ):
                statistics = self._compute_general_statistics()
            else:
                statistics = self._compute_typed_statistics(typed)
        if column_type in (None, "date") and get_native_type(values) in (None, "number"):
            self._record_custom_dates(statistics)
        return statistics

    def parse(self, spec: ParseSpec) -> pl.Series:
        """Return the chunk's values, parsed according to `spec`."""
        native_type = get_native_type(self.values)
        is_mixed_as_text = spec.column_type == "text" and self._column_type != "text" and self._is_mixed
        if (native_type and native_type != spec.column_type) or is_mixed_as_text:
            return ColumnParser(
                self._raw_column, self._locale_resolver, spec.column_type, self._offset
            ).parse(spec)
        if spec.is_categorical and self._raw_column.dtype in (pl.Categorical, pl.Enum):
            return self.values.cast(pl.Categorical)
        if spec.column_type == "text":
            text = self._parse_text(spec.null_literals)
            return text.cast(pl.Categorical) if spec.is_categorical else text
        typed: pl.Series | None = self.values
        if not native_type:
            typed = None if spec.value_format == "format" else self._fast_path_result
            if spec.value_format == "comma" and typed is not None and typed.dtype == pl.Float64:
                typed = None  # the fast path took thousands separators for decimal points
        if typed is None or get_native_type(typed) != spec.column_type:
            typed = self._parse_rows(spec)
        elif spec.column_type == "date":
            typed = _apply_zone(typed, None, spec)
        if spec.is_wide and not spec.zone:
            return typed.cast(pl.Float64 if spec.column_type == "number" else pl.Datetime("us"))
        return typed

    @property
    def _is_mixed(self) -> bool:
        """Whether the raw column has `MIXED_DTYPE`, so that `values` has numbers in exponent notation."""
        return self._raw_column.dtype == MIXED_DTYPE

    @cached_property
    def _sample_counts(self) -> Counter[str]:
        """The counts of the normalized non-missing values in up to 200 evenly spaced rows."""
        sample = format_as_text(self.values.gather_every(len(self.values) // 200 + 1).drop_nulls())
        counts: Counter[str] = Counter()
        for raw_text, count in Counter(sample.to_list()).items():
            if (text := literals.normalize_value(raw_text)).lower() not in literals.NULL_LITERALS:
                counts[text] += count
        return counts

    @cached_property
    def _lowercase_sample(self) -> list[str]:
        return list(map(str.lower, self._sample_counts))

    def _is_plain_text(self) -> bool:
        """Return whether the sample rules out every type but text, so that slow parsing can be skipped."""
        if is_number_or_date(self.values[0] or ""):
            return False
        lowercase_sample, sample = set(self._lowercase_sample), set(self._sample_counts)
        if self._sample_counts.total() < min(20, len(self.values)) or any(map(is_number_or_date, sample)):
            return False
        if lowercase_sample <= literals.BOOLEAN_BY_LITERAL.keys() or lowercase_sample <= _INFINITY_LITERALS:
            return False
        candidates = [text for text in sample if len(text) < 60 and re.search("[0-9]", text)]
        if 2 * len(candidates) < len(sample):
            return True
        sample_units = [unit for text in candidates if (unit := units.find_unit(text))]
        if 2 * len(sample_units) >= len(sample) and len(set(sample_units)) <= _MAX_UNIT_COUNT:
            return False
        return not any(
            dates.is_month(text) or durations.is_time(text) for text in map(str.lower, candidates[:20])
        )

    @cached_property
    def _fast_path_result(self) -> pl.Series | None:
        """The parsed column if all its values are plain numbers or ISO 8601 dates, or else None."""
        values = self.values
        if self._column_type in (None, "number"):
            parsed = numbers.parse_plain_numbers(values)
            if (
                parsed is None
                and self._lowercase_sample
                and numbers.parse_plain_numbers(pl.Series(self._lowercase_sample)) is not None
            ):
                self._fast_path_input = _normalize_and_mask_missing(values)
                parsed = numbers.parse_plain_numbers(self._fast_path_input)
            if parsed is not None and parsed.null_count() > values.null_count() and self._has_accounting_dash:
                return None
            if parsed is not None and parsed.count():
                is_unambiguous = parsed.dtype == pl.Int64 or self._locale_resolver.is_dot_decimal(values.name)
                return standardize_dtype(parsed) if is_unambiguous else None
        if self._column_type in (None, "date") and self._lowercase_sample:
            return dates.parse_iso(values, self._lowercase_sample[0].upper())
        return None

    @cached_property
    def _has_accounting_dash(self) -> bool:
        if self._locale_resolver.training_locale.legacy or self.values.dtype != pl.String:
            return False
        return (self.values == _ACCOUNTING_DASH).any()

    def _has_ambiguous_dots(self, parsed: pl.Series) -> bool:
        """Return whether the first 20 numbers are all valid with either decimal separator, as `1.234` is."""
        head = self.values.filter(parsed.is_not_null()).head(20)
        return all(len(numbers.list_decimal_separators(text.strip(WHITESPACE))) == 2 for text in head)

    def _get_cell(self, index: int) -> CellReference:
        """Return the value and file row number of the chunk's row `index`."""
        if self._is_mixed:
            value = format_as_text(standardize_dtype(self._raw_column[index : index + 1], "text"))[0]
        else:
            value = self.values[index]
        row = self._offset.row_offset + index + 1
        return CellReference(self._offset.file_name, row, str(value).strip(WHITESPACE))

    def _get_distinct_cell(self, index: int) -> CellReference:
        """Return the first occurrence of the value at `index` in `_distinct`."""
        return self._get_cell(self._distinct["row"][index])

    def _compute_typed_statistics(self, typed: pl.Series) -> ColumnStatistics:
        """Return the statistics of a chunk that is typed in the file, or that the fast path parsed."""
        column_type, count = cast(ColumnType, get_native_type(typed)), typed.count()
        is_string = self.values.dtype == pl.String
        statistics = ColumnStatistics(
            count,
            native_type=None if is_string else column_type,
            time_format=_TIME_FORMAT_BY_DTYPE.get(self._raw_column.dtype.base_type()),
        )
        if not count:
            return statistics
        formats = FORMATS_BY_TYPE[column_type]
        if typed.dtype == pl.Float64 and (is_string or self._offset.is_from_text):
            formats = ("point",)
        statistics.match_counts.update(dict.fromkeys((column_type, *formats), count))
        first_index = int(typed.is_not_null().arg_max() or 0) if typed[0] is None else 0
        first_cell = self._get_cell(first_index)
        statistics.first_invalid = {
            key: first_cell for key in _ALL_MATCH_KEYS if key not in statistics.match_counts
        }
        statistics.distinct_counts[column_type == "number"] = typed.head(LOCALE_SAMPLE_ROW_COUNT).n_unique()
        if typed.dtype in (pl.Float64, pl.Datetime):
            statistics.wide_formats.update(FORMATS_BY_TYPE[column_type])
        if column_type == "date":
            zone = zones.get_zone(typed)
            statistics.date_statistics = dict.fromkeys(formats, DateStatistics.from_typed(typed, zone))
            if not zone:
                statistics.first_by_zone[zones.NAIVE] = first_cell
        if column_type == "boolean":
            statistics.boolean_literals.add("true")
        elif is_string and self._are_binary_digits(typed):
            statistics.boolean_literals.update({str(typed.min()), str(typed.max())})
        elif (
            is_string
            and typed[first_index] in (0, 1)
            and typed.max() in (0, 1)
            and set(self._lowercase_sample) <= literals.BOOLEAN_BY_LITERAL.keys()
            and self._are_boolean_literals()
        ):
            statistics.boolean_literals.update(self._lowercase_distinct)
        else:
            statistics.flags.add("non-boolean")
            if column_type == "date":
                statistics.flags.add("non-dot separator")
        if self._column_type is None and column_type == "number":
            self._record_digit_flags(statistics, self._fast_path_input, typed, is_plain=True)
            if not statistics.time_format and any(
                dates.is_compact_date(typed[index] or 0) for index in (first_index, -1)
            ):
                self._record_date_format(statistics, "compact")
        return statistics

    def _record_digit_flags(
        self, statistics: ColumnStatistics, text: pl.Series, parsed: pl.Series, is_plain: bool
    ) -> None:
        """Set the flags that identify numeric codes, such as `007` or a 20-digit key.

        `parsed` has the numeric value of each row of `text`. `is_plain` means that it came from a cast.
        """
        if text.dtype == pl.String and numbers.has_digit_loss(text, parsed):
            text, parsed, is_plain = text.filter(parsed.is_not_null()), parsed.drop_nulls(), False
            if numbers.has_digit_loss(text, parsed):  # the first match may have been a typo, such as `0x`
                statistics.flags.add("digit loss")
        if is_plain:
            has_only_digits = parsed.dtype == pl.Int64 and cast(int, parsed.min()) >= 0
        else:
            has_only_digits = bool(text.filter(parsed.is_not_null()).str.contains("^[0-9]+$").all())
        if not has_only_digits:
            statistics.flags.add("non-digit")

    @cached_property
    def _distinct_texts(self) -> tuple[pl.Series, pl.Series]:
        """The distinct non-null values, before and after `_normalize_text`."""
        raw_texts = find_unique_values(self.values)
        raw_texts = raw_texts.drop_nulls() if raw_texts.has_nulls() else raw_texts
        return raw_texts, _normalize_text(raw_texts)

    def _record_texts(self, statistics: ColumnStatistics) -> None:
        """Fill in `statistics.null_literals` and `statistics.distinct_texts`."""
        _, texts = self._distinct_texts
        is_short = len(texts) <= MAX_DISTINCT_TEXTS
        null_candidates = texts if is_short else texts.filter(texts.is_in(_TEXT_NULL_LIST))
        statistics.null_literals.update(literals.TEXT_NULL_LITERALS.intersection(null_candidates.to_list()))
        if not is_short:
            texts = texts.filter(~texts.is_in(_TEXT_NULL_LIST)).bottom_k(MAX_DISTINCT_TEXTS)
        statistics.distinct_texts.update(set(texts.to_list()) - statistics.null_literals)

    def _compute_text_statistics(self) -> ColumnStatistics:
        """Return the statistics of a chunk in which no value is assumed to parse."""
        raw_texts, texts = self._distinct_texts
        statistics = ColumnStatistics(
            self.values.count(), flags={"non-boolean"}, distinct_counts=Counter({False: len(texts)})
        )
        self._record_texts(statistics)
        is_present = self.values.is_not_null()
        if statistics.null_literals:
            raw_null_literals = raw_texts.filter(texts.is_in(list(statistics.null_literals)))
            is_present &= ~self.values.is_in(raw_null_literals.implode())
            statistics.non_missing_count = int(is_present.sum())
        statistics.first_invalid = dict.fromkeys(_ALL_MATCH_KEYS, self._get_cell(is_present.arg_max() or 0))
        return statistics

    @cached_property
    def _distinct(self) -> pl.DataFrame:
        """The distinct non-missing values, in order of first occurrence.

        The columns are the `raw` value, the normalized `value`, its `count` and its first `row`.
        """
        rows = self.values.alias("raw").to_frame().with_row_index("row")
        groups = rows.group_by("raw").agg(pl.col("row").min(), count=pl.len()).sort("row")
        values = _normalize_and_mask_missing(format_as_text(groups["raw"]))
        is_numeric = self._column_type == "number" or (
            self._column_type is None
            and any(map(numbers.list_decimal_separators, values.drop_nulls().head(3)))
        )
        if is_numeric and self._has_accounting_dash:
            values = values.set((groups["raw"] == _ACCOUNTING_DASH).fill_null(False), "0")
        if self._column_type in (None, "number") and (bare_units := self._list_bare_units(values)):
            values = values.set(values.is_in(bare_units).fill_null(False), None)
        return groups.with_columns(value=values).drop_nulls("value")

    def _list_bare_units(self, values: pl.Series) -> list[str]:
        """Return the `values` that have the column's unit but no number, as `bhp` and `null bhp` do."""
        candidates = values.filter(~values.str.contains("[0-9]"))
        if not 0 < len(candidates) <= 5:
            return []
        column_units = {
            units.normalize_unit(unit)
            for text in list(self._sample_counts)[:20]
            if (unit := units.find_unit(text))
        }
        column_units.add(self._locale_resolver.training_locale.units.get(self.values.name, ""))
        splits = {value: value.rpartition(" ") for value in candidates}
        return [
            value
            for value, (number, _, unit) in splits.items()
            if number.lower() in literals.NULL_LITERALS and units.normalize_unit(unit) in column_units
        ]

    @cached_property
    def _lowercase_distinct(self) -> pl.Series:
        return self._distinct["value"].str.to_lowercase()

    def _are_binary_digits(self, typed: pl.Series) -> bool:
        """Return whether every string is `0` or `1`. This is much faster than `_are_boolean_literals`."""
        return typed.dtype == pl.Int64 and typed.max() in (0, 1) and self.values.str.len_bytes().max() == 1

    def _are_boolean_literals(self) -> bool:
        return (
            len(self._lowercase_distinct) < 200
            and set(self._lowercase_distinct) <= literals.BOOLEAN_BY_LITERAL.keys()
        )

    def _compute_general_statistics(self) -> ColumnStatistics:
        """Return the statistics of any String chunk, by parsing each distinct value in each likely format."""
        values, column_type = self._distinct["value"], self._column_type
        statistics = ColumnStatistics(int(self._distinct["count"].sum()))
        if column_type is None:
            self._record_texts(statistics)
        if not statistics.non_missing_count:
            return statistics
        statistics.first_invalid = dict.fromkeys(_ALL_MATCH_KEYS, self._get_distinct_cell(0))
        if self._are_boolean_literals():
            statistics.boolean_literals.update(self._lowercase_distinct)
        else:
            statistics.flags.add("non-boolean")
        if column_type in ("boolean", "number"):
            self._record_matches(statistics, "true_false", self._parse_as("true_false").is_not_null())
        if column_type == "boolean" or (
            column_type is None and literals.are_booleans(statistics.boolean_literals)
        ):
            return statistics
        tries_dates_first = column_type == "date" or (
            column_type is None
            and dates.is_date(values[0])
            and not numbers.list_decimal_separators(values[0])
        )
        if tries_dates_first:
            self._record_calendar_dates(statistics)
        if column_type == "date" or statistics.match_counts["date"] == statistics.non_missing_count:
            statistics.distinct_counts[False] = len(values)
            return statistics
        is_number = self._quantities["number"].str.contains(numbers.NUMBER)
        if self._record_matches(statistics, "number", is_number):
            self._record_numbers(statistics, is_number)
        number_count = int((is_number & self._quantities["unit"].is_null()).sum())
        statistics.distinct_counts.update({True: number_count, False: len(values) - number_count})
        if number_count == len(values):
            return statistics
        self._record_times(statistics)
        if (
            column_type is None
            and not tries_dates_first
            and statistics.match_counts["clock"] < statistics.non_missing_count
            and self._may_have_dates()
        ):
            self._record_calendar_dates(statistics)
        return statistics

    def _record_matches(
        self, statistics: ColumnStatistics, key: ValueFormat | ColumnType, is_match: pl.Series
    ) -> int:
        """Record the count and first mismatch of `is_match`, a mask of `_distinct`. Return the count."""
        statistics.match_counts[key] = int(self._distinct["count"].filter(is_match).sum())
        statistics.first_invalid.pop(key, None)
        if not is_match.all():
            statistics.first_invalid[key] = self._get_distinct_cell(is_match.arg_min() or 0)
        return statistics.match_counts[key]

    def _record_formats(self, statistics: ColumnStatistics, formats: tuple[ValueFormat, ...]) -> None:
        """Count the values that parse in each of `formats`, and record the first conflict of each pair."""
        parsed = {value_format: self._parse_as(value_format) for value_format in formats}
        for value_format, values in parsed.items():
            if not values.count():
                continue
            self._record_matches(statistics, value_format, values.is_not_null())
            if values.dtype == pl.Float64 or (
                values.dtype == pl.Datetime and dates.narrow_datetime(values).dtype != pl.Date
            ):
                statistics.wide_formats.add(value_format)
        matching_formats = [value_format for value_format in formats if statistics.match_counts[value_format]]
        for first, second in combinations(matching_formats, 2):
            for index in (parsed[first] != parsed[second]).arg_true().head(1):
                value_by_format = {name: _get_display_value(values, index) for name, values in parsed.items()}
                conflict = FormatConflict(self._get_distinct_cell(index), value_by_format)
                statistics.conflicts[frozenset((first, second))] = conflict

    def _record_numbers(self, statistics: ColumnStatistics, is_number: pl.Series) -> None:
        """Record the separators, symbols and units of the distinct values that `is_number` selects."""
        separators = self._locale_resolver.list_formats("number")
        self._record_formats(statistics, separators)
        rows = self._quantities.with_columns(self._distinct["row"], self._distinct["count"]).filter(is_number)
        symbols = rows["number"].str.strip_chars("0123456789.,'’ ()+−–▲△e-")
        for index in symbols.arg_unique():
            if symbol := re.search(numbers.SYMBOL, symbols[index]):
                cell = self._get_cell(rows["row"][index])
                statistics.first_by_symbol.setdefault(units.normalize_unit(symbol[0]), cell)
        if "%" in statistics.first_by_symbol:
            is_percentage = symbols.str.contains("%", literal=True)
            statistics.percent_count = int(rows["count"].filter(is_percentage).sum())
        if len(quantities := rows.drop_nulls("unit")):
            self._record_units(statistics, quantities)
        if rows["number"].str.contains(",", literal=True).any():
            statistics.flags.add("comma")
        if statistics.conflicts:
            ambiguous = self._quantities["number"].filter(self._parse_as("point") != self._parse_as("comma"))
            if ambiguous.str.contains(".", literal=True).any():
                statistics.flags.add("ambiguous dot")
        if self._column_type is None:
            parsed = max(map(self._parse_as, separators), key=pl.Series.count)
            self._record_digit_flags(statistics, self._quantities["number"], parsed, is_plain=False)
            if "non-digit" not in statistics.flags and any(
                dates.is_compact_date(parsed[index] or 0) for index in (0, -1)
            ):
                self._record_date_format(statistics, "compact")

    def _record_units(self, statistics: ColumnStatistics, quantities: pl.DataFrame) -> None:
        """Count the `_MAX_UNIT_COUNT` most frequent units. The next one gets the count of all the rest."""
        totals = quantities.group_by("unit").agg(pl.col("count").sum(), pl.col("row").min())
        totals = totals.sort("count", "row", descending=[True, False])
        for rank, (unit, count, row) in enumerate(totals.head(_MAX_UNIT_COUNT + 1).rows()):
            statistics.unit_counts[unit] = (
                count if rank < _MAX_UNIT_COUNT else int(totals["count"][rank:].sum())
            )
            statistics.first_by_unit[unit] = self._get_cell(row)
        if quantities["has_space"].any():
            statistics.flags.add("unit after space")
        if quantities["number"].str.contains("[.,][0-9]").any():
            statistics.flags.add("unit after fraction")

    def _record_times(self, statistics: ColumnStatistics) -> None:
        """Count the values that are times of day or durations."""
        values = self._lowercase_distinct
        if not values.str.contains(durations.POSSIBLE_TIME).any():
            return
        for time_format in TIME_FORMATS:
            self._record_matches(statistics, time_format, durations.match_times(values, time_format))
        training_format = self._locale_resolver.training_locale.column_formats.get(self.values.name)
        if self._column_type == "number" and training_format == "clock":  # `25:00:00` is then valid too
            self._record_matches(statistics, "clock", self._parse_as("clock").is_not_null())

    def _may_have_dates(self) -> bool:
        """Return whether slow date parsing is worthwhile: there are few values, or the sample has a date."""
        return len(self._distinct) <= 20 or any(
            dates.is_date(text) or dates.is_month(text) for text in self._lowercase_sample[:50]
        )

    def _record_calendar_dates(self, statistics: ColumnStatistics) -> None:
        """Record the statistics of each date order, and of months such as `Mar-25`."""
        counts, parser = statistics.match_counts, self._timestamp_parser
        if self._record_matches(statistics, "date", parser.match_shape()):
            orders = self._locale_resolver.list_formats("date")
            self._record_formats(statistics, orders)
            order_counts = [counts[order] for order in orders]
            is_tied = order_counts.count(max(order_counts)) > 1
            for order in filter(counts.__getitem__, orders):
                self._record_date_statistics(statistics, order, keep_days=is_tied and parser.depends_on_order)
            if not self._distinct["value"].str.contains("^[0-9]+[.]").all():
                statistics.flags.add("non-dot separator")
            if parser.has_month_names:
                statistics.flags.add("month name")
        if counts["date"] < statistics.non_missing_count and parser.match_shape("month").any():
            self._record_date_format(statistics, "month")

    def _record_custom_dates(self, statistics: ColumnStatistics) -> None:
        """Record the values that match --date-format, if this is a date column or its sample matches."""
        if pattern := self._locale_resolver.get_date_format(self.values.name):
            sample = pl.Series(list(self._sample_counts), dtype=pl.String)
            if self._column_type == "date" or dates.StrptimeParser(sample, pattern).parse("format").count():
                self._record_date_format(statistics, "format")

    def _record_date_format(self, statistics: ColumnStatistics, date_format: ValueFormat) -> None:
        """Record the matches and date statistics of a format that has no competing date order."""
        self._record_formats(statistics, (date_format,))
        self._record_date_statistics(statistics, date_format, keep_days=False)

    def _record_date_statistics(
        self, statistics: ColumnStatistics, date_format: ValueFormat, keep_days: bool
    ) -> None:
        """Record the years and time zones of the values that parse in `date_format`."""
        parser, wall_times = self._get_date_parser(date_format), self._parse_as(date_format)
        labels = parser.labels
        date_statistics = DateStatistics.from_parsed(
            wall_times, labels, parser.match_short_year(date_format), keep_days
        )
        statistics.date_statistics[date_format] = date_statistics
        quoted_labels = {label for label, _ in date_statistics.zone_ranges if label in zones.AMBIGUOUS_LABELS}
        if date_statistics.has_naive and wall_times.count():
            quoted_labels.add(zones.NAIVE)
        for label in quoted_labels - statistics.first_by_zone.keys():
            is_match = wall_times.is_not_null()
            if labels is not None:
                is_match &= labels.fill_null(zones.NAIVE) == label
            statistics.first_by_zone[label] = self._get_distinct_cell(is_match.arg_max() or 0)

    @cached_property
    def _quantities(self) -> pl.DataFrame:
        """The distinct values, split into number and unit."""
        values, locale = self._distinct["value"], self._locale_resolver.training_locale
        quantities = units.split_units(values)
        if locale.legacy and self.values.name in locale.lenient_columns:  # training read these as missing
            is_invalid = values.str.contains(numbers.FORMAT_2_NOTATION) | quantities["unit"].is_not_null()
            return units.split_units(values.set(is_invalid, ""))
        return quantities

    @cached_property
    def _timestamp_parser(self) -> dates.TimestampParser:
        return dates.TimestampParser(self._distinct["value"])

    def _get_date_parser(self, date_format: ValueFormat) -> dates.TimestampParser | dates.StrptimeParser:
        pattern = self._locale_resolver.get_date_format(self.values.name) if date_format == "format" else None
        return dates.StrptimeParser(self._distinct["value"], pattern) if pattern else self._timestamp_parser

    def _parse_as(self, value_format: ValueFormat) -> pl.Series:
        """Return each distinct value in `value_format`, or null. Units and time zones are ignored."""
        if value_format not in self._parsed_by_format:
            if value_format == "true_false":
                parsed = self._lowercase_distinct.replace_strict(
                    literals.BOOLEAN_BY_LITERAL, default=None, return_dtype=pl.Boolean
                )
            elif value_format in TIME_FORMATS:
                parsed = durations.parse_seconds(self._lowercase_distinct, value_format)
            elif value_format in FORMATS_BY_TYPE["number"]:
                parsed = self._parse_numbers(cast(DecimalSeparator, value_format), None)
            else:
                parsed = self._get_date_parser(value_format).parse(value_format)
            self._parsed_by_format[value_format] = parsed
        return self._parsed_by_format[value_format]

    def _parse_numbers(self, separator: DecimalSeparator, exponents: pl.Series | None) -> pl.Series:
        scale_percent = not self._locale_resolver.training_locale.legacy
        return numbers.parse_numbers(self._quantities["number"], separator, exponents, scale_percent)

    def _parse_distinct(self, spec: ParseSpec) -> pl.Series:
        """Return each distinct value parsed according to `spec`, or null where it is invalid."""
        value_format = spec.value_format or FORMATS_BY_TYPE[spec.column_type][0]
        parsed = self._parse_as(value_format)
        if spec.column_type == "date":
            parser = self._get_date_parser(value_format)
            if parser.match_short_year(value_format).any():
                parsed = parser.parse(value_format, spec.first_year)
            return _apply_zone(parsed, parser.labels, spec)
        if value_format in FORMATS_BY_TYPE["number"] and (value_units := self._quantities["unit"]).count():
            if spec.unit in (None, units.SCALED):
                parsed = self._parse_numbers(
                    cast(DecimalSeparator, value_format), self._quantities["exponent"]
                )
            is_accepted = value_units.is_in(units.list_accepted_units(spec.unit)).fill_null(True)
            return parsed.set(~is_accepted, None)
        return (
            parsed.cast(pl.Int64) if spec.column_type == "number" and parsed.dtype == pl.Boolean else parsed
        )

    def _parse_rows(self, spec: ParseSpec) -> pl.Series:
        """Parse the distinct values according to `spec`, and map the results back to the rows."""
        values, parsed = self.values, self._parse_distinct(spec)
        if parsed.has_nulls() and not spec.is_lenient:  # possible if the file changed between two passes
            cell = self._get_distinct_cell(parsed.is_null().arg_max() or 0)
            raise InputError(f"column {values.name!r}, {cell} is not {TYPE_DESCRIPTIONS[spec.column_type]}")
        if parsed.is_empty():
            return pl.Series(values.name, dtype=parsed.dtype).extend_constant(None, len(values))
        return values.replace_strict(self._distinct["raw"], parsed, default=None, return_dtype=parsed.dtype)

    def _parse_text(self, null_literals: tuple[str, ...]) -> pl.Series:
        """Return the normalized text, with null in place of `null_literals`."""
        raw_texts, texts = self._distinct_texts
        values = self.values if texts.equals(raw_texts) else _normalize_text(self.values)
        if len(texts) <= _MAX_PYTHON_VALUES:
            has_missing = not set(null_literals).isdisjoint(texts.to_list())
        else:
            has_missing = texts.is_in(null_literals).any()
        return values.set(values.is_in(null_literals), None) if has_missing else values


def _get_display_value(values: pl.Series, index: int) -> object:
    """Return `values[index]` for a message. A timestamp at midnight becomes a date."""
    value = values[index : index + 1]
    return (dates.narrow_datetime(value) if value.dtype == pl.Datetime else value)[0]


def _convert_numeric_dates(column: pl.Series, values: pl.Series, training_locale: TableLocale) -> pl.Series:
    """Return the standardized `values` of a date `column` as Datetime if they are numeric timestamps."""
    # Format 1 read a worksheet's times as dates.
    if training_locale.legacy and column.dtype in (pl.Time, pl.Duration):
        return (column.cast(pl.Duration("us")) + datetime(1899, 12, 31)).alias(column.name)
    if (timestamps := dates.parse_epoch_milliseconds(values)) is None:
        return values
    had_zone = training_locale.needs_zone_conversion(column.name, has_zone=False)
    return timestamps.cast(pl.Datetime("us", "UTC")) if had_zone else timestamps


def _apply_zone(times: pl.Series, labels: pl.Series | None, spec: ParseSpec) -> pl.Series:
    """Convert `times` to the time zone of `spec`. Their zone, if any, is in their dtype or `labels`."""
    if not zones.get_zone(times):
        if not spec.zone and (labels is None or not spec.local_zone):
            return dates.narrow_datetime(times) if times.dtype == pl.Datetime else times
        times = zones.convert_to_utc(times.cast(pl.Datetime("us")), labels, spec.local_zone or "UTC")
    if zone := spec.zone or spec.local_zone:
        times = times.dt.convert_time_zone(zone)
    return times if spec.zone else dates.narrow_datetime(times.dt.replace_time_zone(None))


def _normalize_and_mask_missing(values: pl.Series) -> pl.Series:
    """Normalize `values` for parsing as numbers, booleans or dates, and replace null literals by null."""
    values = literals.normalize_values(values)
    return values.set(values.str.to_lowercase().is_in(list(literals.NULL_LITERALS)), None)


def _normalize_text(values: pl.Series) -> pl.Series:
    """Strip whitespace, replace no-break spaces, and apply Unicode NFC."""
    if len(values) <= _MAX_PYTHON_VALUES and all(
        not text or (text.isascii() and text == text.strip(WHITESPACE)) for text in values.to_list()
    ):
        return values
    return (
        values.str.strip_chars(WHITESPACE).str.replace_all("\u00a0", " ", literal=True).str.normalize("NFC")
    )
