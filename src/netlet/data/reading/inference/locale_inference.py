"""Resolve an ambiguous decimal separator or date order from the options, other columns and training."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from netlet.data.reading.column_names import get_name_key
from netlet.data.reading.inference import dates, numbers
from netlet.data.reading.inference.column_statistics import FORMATS_BY_TYPE, ValueFormat
from netlet.data.reading.inference.literals import normalize_value
from netlet.data.reading.inference.table_locale import TableLocale
from netlet.data.reading.options import ColumnType, DateOrder, ReadOptions
from netlet.data.reading.raw_table import Dialect

# The locale is inferred from this many leading rows and columns of a table.
LOCALE_SAMPLE_ROW_COUNT = 200
_SAMPLE_COLUMN_COUNT = 200


@dataclass(frozen=True)
class LocaleResolver:
    """The evidence about a column's format that comes from outside the column."""

    options: ReadOptions = field(default_factory=ReadOptions)
    sample_columns: Sequence[pl.Series] = ()  # the table's first rows; empty for a standalone series
    dialect: Dialect | None = None
    training_locale: TableLocale = field(default_factory=TableLocale)
    training_types: Mapping[str, ColumnType] = field(default_factory=dict)  # empty except at prediction

    @property
    def accepts_options(self) -> bool:
        """Whether the user can pass reader options, which is not the case for a standalone series."""
        return bool(self.sample_columns)

    @property
    def has_semicolon_delimiter(self) -> bool:
        return self.dialect is not None and self.dialect.delimiter == ";"

    def list_formats(self, column_type: ColumnType) -> tuple[ValueFormat, ...]:
        """Return the decimal separators or date orders that the options allow."""
        option_value = self.options.decimal if column_type == "number" else self.options.date_order
        if option_value and option_value != "ymd":  # `25/03/2025` is not year-first even with `ymd`
            return (option_value,)
        return FORMATS_BY_TYPE[column_type]

    def get_date_format(self, name: str) -> str | None:
        """Return the strptime pattern for the column `name`. --date limits the option to its columns."""
        date_columns = {get_name_key(column) for column in self.options.date}
        if self.options.date_format and (not date_columns or get_name_key(name) in date_columns):
            return self.options.date_format
        locale = self.training_locale
        return locale.date_format if locale.column_formats.get(name) == "format" else None

    def is_dot_decimal(self, name: str) -> bool:
        """Return whether `1.234` in the column `name` can be read with a decimal point without more checks.

        It cannot if decimal commas in the table or in training, or a semicolon delimiter, suggest 1234.
        """
        if self.options.decimal:
            return self.options.decimal == "point"
        locale = self.training_locale
        training_separator = locale.get_format("number", name)
        if training_separator == "comma":
            may_differ = locale.legacy or self._delimiter_contradicts("comma")
            return may_differ and name not in locale.column_formats and self._table_separator == "point"
        if self.has_semicolon_delimiter:
            return self._table_separator == "point" and training_separator is None
        return not self._has_numeric_commas or self._table_separator != "comma"

    def get_training_format(self, column_type: ColumnType, name: str) -> ValueFormat | None:
        """Return the column's format in training, or None if this file's delimiter contradicts it."""
        training_format = self.training_locale.get_format(column_type, name)
        if training_format and column_type == "number" and self._delimiter_contradicts(training_format):
            return None
        return training_format

    def get_fallback_format(self, column_type: ColumnType, name: str) -> tuple[ValueFormat | None, str]:
        """Return the format for a column whose values are all ambiguous, and the reason for a message."""
        table_format = self._table_separator if column_type == "number" else self._table_date_order
        training_format = self.training_locale.get_format(column_type, name)
        if table_format and name not in self.training_locale.column_formats:
            return table_format, "to agree with the other columns"
        if training_format and column_type == "number" and self._delimiter_contradicts(training_format):
            return None, f", since training had a decimal {training_format} but a different delimiter"
        return training_format, "as in training" if training_format else ""

    def _delimiter_contradicts(self, training_separator: ValueFormat) -> bool:
        """Return whether the delimiter changed since training to one that suggests the other separator.

        Semicolon-delimited files usually have decimal commas, and comma-delimited files decimal points.
        """
        delimiter = self.dialect.delimiter if self.dialect else None
        contradicting_delimiter = "," if training_separator == "comma" else ";"
        return delimiter != self.training_locale.delimiter and delimiter == contradicting_delimiter

    @cached_property
    def _table_separator(self) -> ValueFormat | None:
        return self._infer_table_format(
            numbers.list_decimal_separators, "number", self.training_locale.decimal
        )

    @cached_property
    def _table_date_order(self) -> ValueFormat | None:
        training_order = self.training_locale.date_order
        # A format-1 model reads a date as year-first only if it did so in training.
        skips_ymd = self.training_locale.legacy and training_order != "ymd"

        def list_orders(text: str) -> list[DateOrder]:
            return [order for order in dates.list_orders(text) if not (skips_ymd and order == "ymd")]

        return self._infer_table_format(list_orders, "date", training_order)

    @cached_property
    def _has_numeric_commas(self) -> bool:
        """Whether a sampled string has a comma next to a digit."""
        return any(
            re.search(
                "[0-9][,，]|[,，][0-9]",
                "\n".join(filter(None, column.head(LOCALE_SAMPLE_ROW_COUNT).to_list())),
            )
            for column in self.sample_columns[:_SAMPLE_COLUMN_COUNT]
            if column.dtype == pl.String
        )

    def _infer_table_format(
        self,
        list_valid_formats: Callable[[str], Sequence[ValueFormat]],
        column_type: ColumnType,
        training_format: ValueFormat | None,
    ) -> ValueFormat | None:
        """Return the format that all unambiguous values of the sample have, or None if there is not one.

        Only the model's columns of `column_type` can override `training_format`, so that a version
        number such as `1.2` in an unrelated column has no effect.
        """
        columns = [
            column
            for column in self.sample_columns
            if not training_format or self.training_types.get(column.name) == column_type
        ]
        formats = {
            valid_formats[0]
            for text in _sample_values(columns)
            if len(valid_formats := list_valid_formats(text)) == 1
        }
        return formats.pop() if len(formats) == 1 else None


def _sample_values(table: Sequence[pl.Series]) -> set[str]:
    """Return the distinct normalized strings in the first rows of the String and Float64 columns."""
    columns = (column for column in table[:_SAMPLE_COLUMN_COUNT] if column.dtype in (pl.String, pl.Float64))
    heads = (column.head(LOCALE_SAMPLE_ROW_COUNT).drop_nulls().cast(pl.String) for column in columns)
    return set(map(normalize_value, {text for head in heads for text in head.to_list()}))
