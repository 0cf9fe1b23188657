"""Choose a column's type and value format from its statistics, and report invalid or ambiguous values."""

import re
from dataclasses import dataclass, replace
from typing import Self

from netlet.data.reading.inference import literals, units, unparsed
from netlet.data.reading.inference.calendar_names import MONTH_ABBREVIATIONS, MONTH_BY_NAME
from netlet.data.reading.inference.column_parser import TYPE_DESCRIPTIONS
from netlet.data.reading.inference.column_statistics import (
    FORMATS_BY_TYPE,
    TIME_FORMATS,
    ColumnStatistics,
    ParseSpec,
    ValueFormat,
)
from netlet.data.reading.inference.date_inference import MIN_DAY_RANGE, DateStatistics, infer_order
from netlet.data.reading.inference.date_reading import choose_first_year, choose_zones
from netlet.data.reading.inference.locale_inference import LocaleResolver
from netlet.data.reading.options import ColumnType
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

_MAX_LABEL_COUNT = 20  # a target with more distinct durations or measurements is a regression target
_LOCALE_OPTION_BY_TYPE = {"number": "decimal", "date": "date_order"}
_NOT_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(?:u?id|key|no|nr|number|code|serial|sku|zip|phone|account|amount|price|total)(?![a-z]))"
    r"|[a-z](?:I[Dd]|Key|No|Number|Code)$"
)
_DATE_NAME = re.compile("(?i)date|day|time|datum|fecha|日")


@dataclass
class TypeResolver:
    """Derives the `ParseSpec` of the column `name` from its statistics."""

    name: str
    statistics: ColumnStatistics
    locale_resolver: LocaleResolver

    def infer_spec(self, is_label: bool = False, is_class_label: bool = False) -> ParseSpec:
        """Infer the column's type, and return its parse specification.

        With `is_label`, as for a target, booleans and months stay text. So do times and numbers with a
        unit, if they have few distinct values or if `is_class_label` is also set.
        """
        statistics = self.statistics
        counts, value_count, native_type = (
            statistics.match_counts,
            statistics.non_missing_count,
            statistics.native_type,
        )
        if native_type == "text":
            return self._build_text_spec()._replace(is_categorical=True)
        if native_type and counts[native_type] == value_count and native_type != "number":
            return self.build_spec(native_type)
        if not value_count:
            return self.build_spec(native_type) if native_type else self._build_text_spec()
        if "non-boolean" not in statistics.flags and literals.are_booleans(statistics.boolean_literals):
            return self._build_text_spec() if is_label else ParseSpec("boolean", "true_false")
        if not is_label and (date_format := self._find_special_date_format()):
            spec = self._build_date_spec(date_format)
            self._check_all_valid("date", date_format)
            return spec
        distinct_count = len(statistics.distinct_texts)
        has_few_values = distinct_count <= max(2, min(_MAX_LABEL_COUNT, value_count // 5))
        keeps_labels = is_label and (is_class_label or has_few_values)
        unit = None if keeps_labels else self._infer_unit()
        resolver = self._restrict_to_unit(unit)
        number_count = resolver.statistics.match_counts["number"]
        if number_count < value_count and not keeps_labels:
            time_format = max(TIME_FORMATS, key=counts.__getitem__)
            if counts[time_format] == value_count and not self._are_durations_codes():
                return self._build_time_spec(time_format)
            is_mostly_times = value_count > counts[time_format] > max(value_count / 2, number_count)
            if is_mostly_times and distinct_count > 10:
                return self._fall_back_to_text("number", time_format)
        return resolver._infer_numbers_or_dates(unit)

    def _infer_numbers_or_dates(self, unit: str | None) -> ParseSpec:
        """Return a number or date specification if nearly all values have that type, or else a text one."""
        statistics = self.statistics
        counts, value_count = statistics.match_counts, statistics.non_missing_count
        column_type: ColumnType = "number" if counts["number"] >= counts["date"] else "date"
        if counts[column_type] <= value_count / 2:
            # Many distinct numbers may be outnumbered by one placeholder, such as `<LOD`.
            if statistics.distinct_counts[True] > 10 * statistics.distinct_counts[False]:
                return self._fall_back_to_text("number", "number")
            return self._report_unparsed_text()
        if (
            column_type == "number"
            and "digit loss" in statistics.flags
            and "non-digit" not in statistics.flags
        ):
            return self._report_unparsed_text()
        if not any(counts[value_format] for value_format in self.locale_resolver.list_formats(column_type)):
            return self._report_unparsed_text()
        value_format, is_from_context = self._choose_locale_format(column_type)
        invalid_count = value_count - counts[value_format]
        if (unit not in (None, units.SCALED) and invalid_count > 0) or invalid_count > max(
            2, value_count / 10
        ):
            return self._fall_back_to_text(column_type, value_format)
        self._check_all_valid(column_type, value_format)
        if column_type == "number":
            spec = self._build_number_spec(value_format, unit)
        else:
            spec = self._build_date_spec(value_format)
        return spec._replace(is_from_context=is_from_context or spec.is_from_context)

    def _check_all_valid(self, column_type: ColumnType, value_format: ValueFormat) -> None:
        """Raise `InputError` if a value does not parse. A few such values are typos, not categories."""
        if self.statistics.match_counts[value_format] >= self.statistics.non_missing_count:
            return
        if value_format == "compact":
            alternative = f"{format_option('number', self.name, quote=True)} to read the column as numbers"
        else:
            alternative = f"{format_option('text', self.name, quote=True)} to read the column as categories"
        hint = self._format_hint(f", {self._describe_lenient_option(column_type)}, or {alternative}")
        raise InputError(f"{self._describe_invalid(column_type, value_format)}; correct the value{hint}")

    def build_spec(
        self, column_type: ColumnType, lenient: bool = False, allow_times: bool = False
    ) -> ParseSpec:
        """Return the specification that parses the column as `column_type`.

        An invalid value raises `InputError`; with `lenient`, it is logged and becomes null. With `lenient`
        or `allow_times`, numbers may be times of day or durations even if they were not in training.
        """
        if column_type == "text":
            is_categorical = self.statistics.native_type == "text"
            return ParseSpec(
                "text", null_literals=literals.UNAMBIGUOUS_NULL_LITERALS, is_categorical=is_categorical
            )
        unit = self._get_expected_unit() if column_type == "number" else None
        resolver = self._restrict_to_unit(unit)
        value_format, is_from_context = resolver._choose_format(column_type, lenient or allow_times)
        if resolver.statistics.match_counts[value_format] < self.statistics.non_missing_count:
            description = resolver._describe_invalid(column_type, value_format)
            if not lenient:
                if column_type == "number":
                    self._check_unambiguous_durations(value_format)
                hint = ""
                if column_type != "boolean":  # no option makes a boolean column lenient
                    hint = self._format_hint(f", or {self._describe_lenient_option(column_type)}")
                raise InputError(f"{description}; correct the value{hint}")
            log_message(f"{description}; read as missing")
        if value_format == "true_false":
            spec = ParseSpec(column_type, value_format)
        elif column_type == "date":
            spec = self._build_date_spec(value_format)
        elif value_format in TIME_FORMATS:
            spec = self._build_time_spec(value_format)
        else:
            spec = self._build_number_spec(value_format, unit)
        return spec._replace(is_lenient=lenient, is_from_context=is_from_context or spec.is_from_context)

    def _check_unambiguous_durations(self, value_format: ValueFormat) -> None:
        """Raise `InputError` if a column that had durations in training has a value such as `01:30`."""
        counts = self.statistics.match_counts
        had_durations = self.locale_resolver.training_locale.column_formats.get(self.name) == "duration"
        if had_durations and counts["minutes"] == self.statistics.non_missing_count:
            raise InputError(
                f"column {self.name!r}, {self.statistics.first_invalid[value_format]} could be hours and "
                "minutes, or minutes and seconds; write durations as H:MM:SS"
            )

    def _choose_format(self, column_type: ColumnType, allow_times: bool) -> tuple[ValueFormat, bool]:
        """Return the format that parses the values as `column_type`, and `ParseSpec.is_from_context`."""
        counts = self.statistics.match_counts
        if column_type == "boolean":
            return "true_false", False
        if column_type == "date" and counts["format"]:
            return "format", False
        # A column that had 0 and 1 in training may now have false and true.
        alternatives: list[ValueFormat] = ["month"] if column_type == "date" else ["true_false"]
        training_format = self.locale_resolver.training_locale.column_formats.get(self.name)
        if column_type == "number" and training_format in TIME_FORMATS:
            alternatives.append(training_format)
        elif column_type == "number" and allow_times:
            alternatives += TIME_FORMATS
        alternative = max(alternatives, key=counts.__getitem__)
        max_count = max(map(counts.__getitem__, self.locale_resolver.list_formats(column_type)))
        if counts[alternative] > max_count and (not max_count or alternative in TIME_FORMATS):
            return alternative, False
        return self._choose_locale_format(column_type)

    def _find_special_date_format(self) -> ValueFormat | None:
        """Return the format of dates that would otherwise be numbers or text, such as `20250304`, or None."""
        counts, value_count = self.statistics.match_counts, self.statistics.non_missing_count
        if counts["format"] == value_count or counts["format"] > max(value_count / 2, counts["number"]):
            return "format"
        is_compact = counts["compact"] == value_count or (
            counts["compact"] >= 0.9 * value_count and self.statistics.distinct_counts[True] >= 20
        )
        is_compact &= not self.locale_resolver.training_locale.legacy
        if is_compact and (_DATE_NAME.search(self.name) or not _NOT_DATE_NAME.search(self.name)):
            return "compact"
        return "month" if counts["month"] == value_count and self._are_months() else None

    def _are_months(self) -> bool:
        """Return whether the values are months (`Mar-25`), not days (`Jan 31`) or codes (`Set 10`)."""
        years = self.statistics.date_statistics["month"].short_years
        if not years:
            return True
        words = {
            word for text in self.statistics.distinct_texts for word in re.findall(r"[^\W\d_]+", text.lower())
        }
        are_month_names = len(words) > 1 or any(
            word[:3] in MONTH_ABBREVIATIONS or word not in MONTH_BY_NAME for word in words
        )
        are_days = min(years) >= 1 and MIN_DAY_RANGE + min(years) <= max(years) <= 31
        return are_month_names and not are_days

    def _are_durations_codes(self) -> bool:
        """Return whether values that parse as durations are a few codes, such as `2D` and `3D`."""
        unit_counts = self.statistics.unit_counts
        return (
            unit_counts.total() == self.statistics.non_missing_count
            and not self._are_quantities(unit_counts.most_common(1)[0][0])
            and (len(unit_counts) == 1 or any(unit.isupper() for unit in unit_counts))
        )

    def _are_quantities(self, unit: str) -> bool:
        """Return whether values with `unit` are quantities (`51.5kg`, `74 bhp`), not a few codes (`2WD`)."""
        if self.statistics.flags & {"unit after fraction", "unit after space"}:
            return True
        max_code_count = 12 if len(unit) == 1 and unit.isupper() else 4
        return len(self.statistics.distinct_texts) > max_code_count

    def _infer_unit(self, is_numeric: bool = False) -> str | None:
        """Return the column's unit, `units.SCALED` or None. `is_numeric` rules out a column of codes."""
        statistics, unit_counts = self.statistics, self.statistics.unit_counts
        if not unit_counts:
            return None
        unit, count = unit_counts.most_common(1)[0]
        if set(unit_counts) <= set(units.list_accepted_units(units.SCALED)):
            if statistics.first_by_symbol.keys() - {"%"}:
                return units.SCALED
            # As the only suffix, `m` means meters, and the `K` of `300 K` means kelvins.
            is_unit = len(unit_counts) == 1 and (
                unit in "mbBT" or (unit in "KM" and "unit after space" in statistics.flags)
            )
            if not is_unit:
                has_fraction = "unit after fraction" in statistics.flags
                is_quantity = has_fraction or len(statistics.distinct_texts) > 12 or len(unit) > 1
                is_typo = not has_fraction and unit_counts.total() <= 2 < statistics.non_missing_count
                return units.SCALED if (is_quantity or is_numeric) and not is_typo else None
        number_count = statistics.match_counts["number"]
        is_majority = 2 * count > number_count or (is_numeric and 2 * unit_counts.total() > number_count)
        return unit if is_majority and (is_numeric or self._are_quantities(unit)) else None

    def _get_expected_unit(self) -> str | None:
        """Return the stored unit at prediction, or the inferred unit in training."""
        if not self.locale_resolver.training_types:
            return self._infer_unit(is_numeric=True)
        locale = self.locale_resolver.training_locale
        currencies = set(locale.symbols.get(self.name, ())) - {"%"}
        return locale.units.get(self.name) or (units.SCALED if currencies else None)

    def _restrict_to_unit(self, unit: str | None) -> Self:
        """Return a resolver whose statistics count a number with a unit other than `unit` as invalid."""
        statistics = self.statistics
        rejected_units = statistics.unit_counts.keys() - set(units.list_accepted_units(unit))
        if not rejected_units:
            return self
        rejected_count = sum(statistics.unit_counts[name] for name in rejected_units)
        first_rejected = min(statistics.first_by_unit[name] for name in rejected_units)
        counts, first_invalid = statistics.match_counts.copy(), dict(statistics.first_invalid)
        keys: tuple[ValueFormat | ColumnType, ...] = ("number", *FORMATS_BY_TYPE["number"])
        for key in keys:
            counts[key] = max(counts[key] - rejected_count, 0)
            first_invalid[key] = min(first_invalid.get(key, first_rejected), first_rejected)
        return replace(self, statistics=replace(statistics, match_counts=counts, first_invalid=first_invalid))

    def _build_text_spec(self) -> ParseSpec:
        return ParseSpec("text", null_literals=literals.select_null_literals(self.statistics.distinct_texts))

    def _build_time_spec(self, time_format: ValueFormat) -> ParseSpec:
        if time_format == "minutes" and not self.locale_resolver.training_types:
            cell = self.statistics.first_invalid["duration"]
            log_message(f"column {self.name!r}, {cell} is read as minutes and seconds")
        return ParseSpec("number", time_format, is_wide=True)

    def _build_number_spec(self, separator: ValueFormat, unit: str | None) -> ParseSpec:
        """Return the specification for numbers. Raise `InputError` if a symbol differs from training's."""
        statistics, locale = self.statistics, self.locale_resolver.training_locale
        symbols = statistics.first_by_symbol
        expected_symbols = [
            *locale.symbols.get(self.name, ()),
            *{locale.units.get(self.name)} - {None, units.SCALED},
        ]
        mismatches = [cell for symbol, cell in symbols.items() if symbol not in expected_symbols]
        if expected_symbols and mismatches:
            expected = " or ".join(map(repr, expected_symbols))
            raise InputError(
                f"column {self.name!r}, {min(mismatches)} does not have the unit of the training data, "
                f"{expected}; convert the value"
            )
        if len(symbols) > 1 and not expected_symbols:
            log_message(
                f"column {self.name!r} mixes {' and '.join(sorted(symbols))}, which are not converted"
            )
        if 0 < statistics.percent_count < statistics.match_counts[separator] and not locale.legacy:
            log_message(
                f"column {self.name!r} mixes percentages and plain numbers; only the percentages, such as "
                f"{symbols['%']}, are divided by 100"
            )
        is_training = not self.locale_resolver.training_types
        if unit == units.SCALED and is_training and statistics.unit_counts.keys() - {units.SCALED}:
            cell = min(statistics.first_by_unit.values())
            log_message(f"column {self.name!r}, {cell}: the suffix is read as a multiplier")
        is_scaled = bool(statistics.unit_counts) and unit in (None, units.SCALED)
        is_wide = separator in statistics.wide_formats or is_scaled
        return ParseSpec("number", separator, is_wide=is_wide, unit=unit)

    def _build_date_spec(self, date_format: ValueFormat) -> ParseSpec:
        date_statistics = self.statistics.date_statistics.get(date_format, DateStatistics())
        has_times = date_format in self.statistics.wide_formats
        zone, local_zone = choose_zones(
            self.name, date_statistics, self.statistics.first_by_zone, has_times, self.locale_resolver
        )
        first_year = choose_first_year(self.name, date_statistics, self.locale_resolver)
        return ParseSpec(
            "date", date_format, is_wide=has_times, first_year=first_year, zone=zone, local_zone=local_zone
        )

    def _choose_locale_format(self, column_type: ColumnType) -> tuple[ValueFormat, bool]:
        """Return the separator or date order that parses the most values, and `ParseSpec.is_from_context`."""
        counts, locale_resolver = self.statistics.match_counts, self.locale_resolver
        if column_type == "date" and locale_resolver.options.date_order == "ymd" and counts["ymd"]:
            return "ymd", False
        formats = locale_resolver.list_formats(column_type)
        max_count = max(map(counts.__getitem__, formats))
        candidates = [candidate for candidate in formats if counts[candidate] == max_count]
        conflict = self.statistics.find_conflict(candidates)
        value_format, reason = self._break_tie(column_type, candidates) if conflict else (candidates[0], "")
        if len(formats) > 1 and locale_resolver.training_types and not locale_resolver.training_locale.legacy:
            self._check_row_independence(column_type, value_format)
        if reason and conflict:
            hint = self._format_hint(f"; see {format_option(_LOCALE_OPTION_BY_TYPE[column_type])}")
            value = conflict.values[value_format]
            log_message(f"column {self.name!r}, {conflict.cell} is read as {value}, {reason}{hint}")
        return value_format, bool(reason)

    def _break_tie(self, column_type: ColumnType, candidates: list[ValueFormat]) -> tuple[ValueFormat, str]:
        """Choose among `candidates`, which parse equally many values but conflict on some.

        Return the format and the reason for a message, which is "" if a common convention decides.
        Raise `InputError` if nothing decides.
        """
        statistics, locale_resolver = self.statistics, self.locale_resolver
        flags, locale = statistics.flags, locale_resolver.training_locale
        training_format = locale.get_format(column_type, self.name)
        if column_type == "number" and "comma" not in flags and locale_resolver.is_dot_decimal(self.name):
            return "point", ""
        if column_type == "date":
            was_ymd = training_format == "ymd" and (locale.legacy or self.name in locale.column_formats)
            if "month name" in flags and not was_ymd and not statistics.find_conflict(("dmy", "mdy")):
                return candidates[0], ""  # `04-Mar-25`
            if "non-dot separator" not in flags and training_format != "mdy":  # no locale has month.day.year
                candidates = [order for order in candidates if order != "mdy"]
            if training_format not in candidates and statistics.find_conflict(candidates):
                days_by_order = {order: list(statistics.date_statistics[order].days) for order in candidates}
                if inferred := infer_order(days_by_order):
                    order, pattern = inferred
                    return order, f"since the column's dates are {pattern} only in that order"
            if locale.legacy and training_format != "ymd":
                candidates = [order for order in candidates if order != "ymd"]
        if not (conflict := statistics.find_conflict(candidates)):
            if locale.legacy and not training_format and statistics.find_conflict((*candidates, "ymd")):
                return candidates[0], "since a format-1 model assumes that the year is last"
            return candidates[0], ""
        fallback_format, reason = locale_resolver.get_fallback_format(column_type, self.name)
        if fallback_format in candidates:
            return fallback_format, reason
        choices = " or ".join(
            f"{conflict.values[candidate]} ({format_option(_LOCALE_OPTION_BY_TYPE[column_type], candidate)})"
            for candidate in candidates
            if conflict.values[candidate] is not None
        )
        reason = "" if fallback_format else reason
        raise InputError(
            f"column {self.name!r}, {conflict.cell} could be {choices}{reason}; pass one of these options"
        )

    def _check_row_independence(self, column_type: ColumnType, value_format: ValueFormat) -> None:
        """At prediction, raise `InputError` if a value would parse differently without the other rows."""
        flags, locale = self.statistics.flags, self.locale_resolver.training_locale
        single_row_format = self.locale_resolver.get_training_format(column_type, self.name)
        source = "as in training"
        if column_type == "date" and "month name" in flags and self.name not in locale.column_formats:
            single_row_format = None
        if single_row_format is None and not locale.get_format(column_type, self.name):
            source = "the default"
            has_semicolon_delimiter = self.locale_resolver.has_semicolon_delimiter
            if column_type == "number" and "ambiguous dot" in flags and not has_semicolon_delimiter:
                single_row_format = "point"
            elif column_type == "date" and "non-dot separator" not in flags and value_format == "mdy":
                single_row_format = "dmy"
        if single_row_format and (
            conflict := self.statistics.find_conflict((value_format, single_row_format))
        ):
            option = _LOCALE_OPTION_BY_TYPE[column_type]
            raise InputError(
                f"column {self.name!r}, {conflict.cell} could be "
                f"{conflict.values[single_row_format]} ({format_option(option, single_row_format)}, {source})"
                f" or {conflict.values[value_format]} ({format_option(option, value_format)}, "
                "as in other rows); pass one of these options"
            )

    def _fall_back_to_text(
        self, column_type: ColumnType, value_format: ValueFormat | ColumnType
    ) -> ParseSpec:
        """Log the first value that is invalid in `value_format`, and return a text specification."""
        description = self._describe_invalid(column_type, value_format)
        hint = self._format_hint(f"; {self._describe_lenient_option(column_type)} instead")
        log_message(f"{description}, so the column is read as text{hint}")
        return self._build_text_spec()

    def _report_unparsed_text(self) -> ParseSpec:
        """Return a text specification, and log a message if the values look like dates or numbers."""
        texts, unit_counts = sorted(self.statistics.distinct_texts), self.statistics.unit_counts
        are_labels = len(unit_counts) == 1 and unit_counts.total() == self.statistics.non_missing_count
        if not are_labels and (column_type := unparsed.detect_unparsed_type(texts)):
            log_message(
                f"column {self.name!r} looks like {column_type}s, such as {texts[len(texts) // 2][:40]!r}, "
                f"but cannot be parsed, so it is read as text; {unparsed.format_parsing_hint(column_type)}"
            )
        return self._build_text_spec()

    def _describe_invalid(self, column_type: ColumnType, value_format: ValueFormat | ColumnType) -> str:
        """Return the start of a message: the column, its first invalid value, and the number of others."""
        statistics = self.statistics
        cell = statistics.first_invalid[value_format]
        expected = TYPE_DESCRIPTIONS[column_type]
        unit = self._get_expected_unit() if cell in statistics.first_by_unit.values() else None
        if unit not in (None, units.SCALED):
            expected += f" in the column's unit, {unit!r}"
        invalid_count = statistics.non_missing_count - statistics.match_counts[value_format]
        total = f" ({invalid_count:,} invalid values in total)" if invalid_count > 1 else ""
        return f"column {self.name!r}, {cell} is not {expected}{total}"

    def _describe_lenient_option(self, column_type: ColumnType) -> str:
        return f"pass {format_option(column_type, self.name, quote=True)} to read invalid values as missing"

    def _format_hint(self, hint: str) -> str:
        """Return `hint`, which names an option, or "" if the caller cannot pass options."""
        return hint if self.locale_resolver.accepts_options else ""
