"""The number and date formats of the training table, which a model stores in order to parse later tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from netlet.data.reading.inference.column_statistics import (
    FORMATS_BY_TYPE,
    TIME_FORMATS,
    ColumnStatistics,
    ParseSpec,
    ValueFormat,
)
from netlet.data.reading.inference.zones import MULTIPLE_ZONES, NAIVE, is_zone
from netlet.data.reading.options import ColumnType, ReadOptions

_PER_COLUMN_FORMATS = (*TIME_FORMATS, "month", "format")  # these never apply to a whole table
_STORED_FORMATS = {*FORMATS_BY_TYPE["number"], *FORMATS_BY_TYPE["date"], *_PER_COLUMN_FORMATS}


@dataclass(frozen=True)
class TableLocale:
    """A table's number and date formats. Each dict is keyed by column name.

    All fields have their defaults for a table of plain numbers and text.
    """

    decimal: ValueFormat | None = None
    date_order: ValueFormat | None = None
    delimiter: str | None = None  # stored only with `decimal`, because the two are correlated
    column_formats: dict[str, ValueFormat] = field(default_factory=dict)
    """The formats of columns that disagree with each other, or have values such as `13:45` or `2025-03`."""
    lenient_columns: tuple[str, ...] = ()  # the columns whose invalid values become null
    units: dict[str, str] = field(default_factory=dict)  # such as `kg`, or `units.SCALED`
    symbols: dict[str, list[str]] = field(default_factory=dict)  # currencies and `%`
    zones: dict[str, str] = field(default_factory=dict)  # an IANA name, `NAIVE` or `MULTIPLE_ZONES`
    first_years: dict[str, int] = field(default_factory=dict)  # of the 100-year window for two-digit years
    date_format: str | None = None  # the strptime pattern of the columns whose format is `format`
    legacy: bool = False  # the model file has format 1, where `12%` is 12 and a naive timestamp is UTC

    @classmethod
    def from_specs(
        cls,
        specs: Mapping[str, ParseSpec],
        statistics: Mapping[str, ColumnStatistics],
        options: ReadOptions,
        delimiter: str | None,
    ) -> Self:
        """Return the locale of a table, from each column's parse specification and statistics."""
        table_formats: dict[ColumnType, ValueFormat | None] = {
            "number": options.decimal,
            "date": options.date_order,
        }
        formats = {
            name: value_format
            for name, spec in specs.items()
            if (value_format := statistics[name].time_format or spec.value_format)
        }
        column_formats = {
            name: value_format
            for name, value_format in formats.items()
            if value_format in (*_PER_COLUMN_FORMATS, "ymd")
        }
        for column_type, option_value in table_formats.items():
            significant_formats = {
                name: value_format
                for name, value_format in formats.items()
                if value_format in FORMATS_BY_TYPE[column_type]
                and (value_format == "ymd" or statistics[name].depends_on_locale(column_type))
            }
            counts = Counter(significant_formats.values())
            may_use_commas = delimiter == ";" or any(
                "comma" in statistics[name].flags for name in significant_formats
            )
            if counts and not option_value and (may_use_commas or set(counts) != {"point"}):
                table_formats[column_type] = counts.most_common(1)[0][0]
            if len(counts) > 1:
                column_formats |= significant_formats
        date_specs = {name: spec for name, spec in specs.items() if spec.column_type == "date"}
        number_specs = {name: spec for name, spec in specs.items() if spec.column_type == "number"}
        return cls(
            decimal=table_formats["number"],
            date_order=table_formats["date"],
            delimiter=table_formats["number"] and delimiter,
            column_formats=column_formats,
            lenient_columns=tuple(name for name, spec in specs.items() if spec.is_lenient),
            units={name: spec.unit for name, spec in number_specs.items() if spec.unit},
            symbols={
                name: sorted(symbols)
                for name in number_specs
                if (symbols := statistics[name].first_by_symbol)
            },
            zones={name: _get_stored_zone(spec) for name, spec in date_specs.items()},
            first_years={name: spec.first_year for name, spec in date_specs.items()},
            date_format=options.date_format if "format" in column_formats.values() else None,
        )

    def get_format(self, column_type: ColumnType, name: str) -> ValueFormat | None:
        """Return the decimal separator or date order of the column `name`, or else that of the table."""
        column_format = self.column_formats.get(name)
        if column_format in FORMATS_BY_TYPE[column_type]:
            return column_format
        return self.decimal if column_type == "number" else self.date_order

    def needs_zone_conversion(self, name: str, has_zone: bool) -> bool:
        """Return whether the column `name` was naive in training and `has_zone` now, or the reverse."""
        zone = self.zones.get(name)
        return zone is not None and has_zone == (zone == NAIVE)

    def _get_stored_fields(self) -> dict[str, Any]:
        """Return each field under its key in model files. The keys must not change."""
        return {
            "decimal": self.decimal,
            "date_order": self.date_order,
            "delimiter": self.delimiter,
            "columns": dict(self.column_formats),
            "lenient": self.lenient_columns,
            "units": dict(self.units),
            "symbols": {name: list(symbols) for name, symbols in self.symbols.items()},
            "zones": dict(self.zones),
            "first_years": dict(self.first_years),
            "date_format": self.date_format,
            "legacy": self.legacy,
        }

    def get_state(self) -> dict[str, Any]:
        """Return the entry `style` of a model's settings, or no entry if all fields have their defaults."""
        stored = {key: value for key, value in self._get_stored_fields().items() if value}
        return {"style": stored} if stored else {}

    @classmethod
    def from_state(cls, settings: Mapping[str, Any]) -> Self:
        """Return the locale in a model's untrusted `settings`. Raise `ValueError` if it is invalid."""
        stored = dict(settings.get("style", {}))
        locale = cls(
            decimal=stored.pop("decimal", None),
            date_order=stored.pop("date_order", None),
            delimiter=stored.pop("delimiter", None),
            column_formats=stored.pop("columns", {}),
            lenient_columns=tuple(stored.pop("lenient", ())),
            units=stored.pop("units", {}),
            symbols=stored.pop("symbols", {}),
            zones=stored.pop("zones", {}),
            first_years=stored.pop("first_years", {}),
            date_format=stored.pop("date_format", None),
            legacy=stored.pop("legacy", False),
        )
        if stored or not locale._is_valid():
            raise ValueError("the number and date formats under the key 'style' are invalid")
        return locale

    def _is_valid(self) -> bool:
        mappings = (self.column_formats, self.units, self.symbols, self.zones, self.first_years)
        return (
            all(isinstance(mapping, dict) for mapping in mappings)
            and self.decimal in (None, *FORMATS_BY_TYPE["number"])
            and self.date_order in (None, *FORMATS_BY_TYPE["date"])
            and isinstance(self.delimiter, str | None)
            and set(self.column_formats.values()) <= _STORED_FORMATS
            and all(isinstance(unit, str) for unit in self.units.values())
            and all(type(names) is list and set(map(type, names)) == {str} for names in self.symbols.values())
            and all(zone in (NAIVE, MULTIPLE_ZONES) or is_zone(zone) for zone in self.zones.values())
            and all(type(year) is int and 1000 <= year <= 9899 for year in self.first_years.values())
            and isinstance(self.date_format, str if "format" in self.column_formats.values() else str | None)
            and isinstance(self.legacy, bool)
        )


def _get_stored_zone(spec: ParseSpec) -> str:
    """Return the time zone in which the column's naive timestamps are interpreted at prediction."""
    if spec.zone is None:
        return NAIVE
    return spec.local_zone or MULTIPLE_ZONES
