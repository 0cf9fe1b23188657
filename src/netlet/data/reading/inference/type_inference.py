"""Infer the type of in-memory columns, or convert them to the type that they had in training."""

import polars as pl

from netlet.data.reading.inference.column_parser import ChunkOffset, ColumnParser
from netlet.data.reading.inference.dates import is_compact_date
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.data.reading.inference.locale_inference import LocaleResolver
from netlet.data.reading.inference.table_locale import TableLocale
from netlet.data.reading.inference.type_resolver import TypeResolver
from netlet.data.reading.inference.zones import get_zone
from netlet.data.reading.options import ColumnType


def infer_series(series: pl.Series) -> pl.Series:
    """Parse a String column as numbers, booleans, dates or normalized text, according to all its values."""
    return _parse_standalone(series, None, LocaleResolver())


def infer_columns(
    frame: pl.DataFrame, regression_target: pl.Series | None = None
) -> tuple[pl.DataFrame, TableLocale]:
    """Infer and parse each String column independently, and return the typed frame and its locale.

    A typed column is unchanged, unless its numbers are dates such as 20250304. The locale also covers
    `regression_target`, which must be numeric.
    """
    locale_resolver = LocaleResolver()
    parsers = {
        column.name: ColumnParser(column, locale_resolver, None, ChunkOffset())
        for column in frame
        if _needs_inference(column)
    }
    statistics = {name: parser.compute_statistics() for name, parser in parsers.items()}
    specs = {name: TypeResolver(name, statistics[name], locale_resolver).infer_spec() for name in parsers}
    if regression_target is not None and regression_target.name not in frame.columns:
        statistics[regression_target.name] = ColumnParser(
            regression_target, locale_resolver, "number", ChunkOffset()
        ).compute_statistics()
        type_resolver = TypeResolver(
            regression_target.name, statistics[regression_target.name], locale_resolver
        )
        specs[regression_target.name] = type_resolver.build_spec("number", allow_times=True)

    def parse_if_needed(column: pl.Series) -> pl.Series:
        name = column.name
        if name in parsers and (not statistics[name].native_type or specs[name].value_format == "compact"):
            return parsers[name].parse(specs[name])
        return column

    typed_frame = pl.DataFrame([parse_if_needed(column) for column in frame])
    return typed_frame, TableLocale.from_specs(specs, statistics, locale_resolver.options, None)


def _needs_inference(series: pl.Series) -> bool:
    """Return whether `series` is text or temporal, or has numbers that may be dates such as 20250304."""
    if series.dtype.is_numeric():
        endpoints = series.gather([0, -1]).drop_nulls() if len(series) else ()
        return (len(endpoints) < 2 and series.has_nulls()) or any(map(is_compact_date, endpoints))
    return series.dtype in (pl.String, pl.Binary, MIXED_DTYPE) or series.dtype.is_temporal()


def convert_series(
    series: pl.Series, column_type: ColumnType, locale: TableLocale | None = None
) -> pl.Series:
    """Convert a column of any dtype to `column_type`.

    `locale` is that of the training table, if the column is input to a trained model. An invalid value
    raises an `InputError` that names the column, the row and the value.
    """
    if locale is None:
        return _parse_standalone(series, column_type, LocaleResolver())
    locale_resolver = LocaleResolver(training_locale=locale, training_types={series.name: column_type})
    return _parse_standalone(series, column_type, locale_resolver)


def _parse_standalone(
    series: pl.Series, column_type: ColumnType | None, locale_resolver: LocaleResolver
) -> pl.Series:
    """Parse `series` without evidence from other columns. Its type is inferred if `column_type` is None."""
    parser = ColumnParser(series, locale_resolver, column_type, ChunkOffset())
    locale = locale_resolver.training_locale
    has_zone = get_zone(series) is not None
    if parser.values.dtype != pl.String and not locale.needs_zone_conversion(series.name, has_zone):
        return parser.values
    type_resolver = TypeResolver(series.name, parser.compute_statistics(), locale_resolver)
    if column_type:
        spec = type_resolver.build_spec(column_type, series.name in locale.lenient_columns)
    else:
        spec = type_resolver.infer_spec()
    return parser.parse(spec._replace(is_categorical=False))
