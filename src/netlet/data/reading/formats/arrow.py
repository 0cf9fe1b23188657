"""Convert Arrow tables to Polars frames, including the Arrow types that Polars rejects or leaves opaque."""

import json
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from netlet.data.reading.column_names import deduplicate_names
from netlet.data.reading.inference.calendar_names import MONTH_ABBREVIATIONS
from netlet.data.reading.inference.zones import is_zone
from netlet.errors import InputError

UNNAMED_INDEX = "__index_level_0__"  # pandas' column name for an index that has no name
# Polars accepts whole-hour UTC offsets only. Each fractional offset maps to the IANA zone that uses it.
_ZONE_BY_OFFSET = {
    "-09:30": "Pacific/Marquesas",
    "-03:30": "America/St_Johns",
    "-02:30": "America/St_Johns",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
    "+10:30": "Australia/Adelaide",
    "+12:45": "Pacific/Chatham",
    "+13:45": "Pacific/Chatham",
}
_MONTH_CODES = [name.upper() for name in MONTH_ABBREVIATIONS]
_WEEKDAY_CODES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_MICROSECONDS_BY_FREQUENCY = {"h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_FREQUENCY_ALIASES = {
    "A": "Y",
    "H": "h",
    "T": "min",
    "S": "s",
    "L": "ms",
    "U": "us",
    "N": "ns",
}  # pandas < 2.2


def convert_arrow_table(table: Any) -> pl.DataFrame:
    """Convert a `pyarrow.Table` or `pyarrow.RecordBatch` to a Polars frame, with no loss of precision.

    A period becomes its start date, an interval a category such as `(0, 1]`, and a UUID its canonical text.
    Dictionary columns and pandas categoricals become `pl.Categorical`. The field `b` of a struct `a` becomes
    the column `a.b`. An unnamed pandas index is handled by `restore_index`.

    Raises:
        InputError: Two columns have the same name, or a column has a type with no Polars equivalent.
    """
    import pyarrow as pa

    table = pa.table(table)
    categorical_names = find_pandas_categoricals((table.schema.metadata or {}).get(b"pandas"))
    columns: dict[str, pl.Series] = {}
    pending = list(zip(table.schema, table.columns, strict=True))[::-1]
    while pending:
        field, column = pending.pop()
        if pa.types.is_struct(field.type) and b"ARROW:extension:name" not in (field.metadata or {}):
            pending += list(zip(field.flatten(), column.flatten(), strict=True))[::-1]
            continue
        if field.name in columns:
            raise InputError(f"two columns are named {field.name!r}; rename one")
        try:
            series = _convert_column(column, field.metadata or {})
        except (pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(f"column {field.name!r} has the unsupported Arrow type {field.type}") from error
        series = series.alias(field.name)
        columns[field.name] = convert_to_categorical(series) if field.name in categorical_names else series
    return restore_index(pl.DataFrame(columns))


def restore_index(frame: pl.DataFrame) -> pl.DataFrame:
    """Rename an unnamed pandas index of dates or times to `index`, and drop any other unnamed index."""
    if UNNAMED_INDEX not in frame:
        return frame
    if not frame[UNNAMED_INDEX].dtype.is_temporal():
        return frame.drop(UNNAMED_INDEX)
    return frame.rename({UNNAMED_INDEX: deduplicate_names([*frame.columns, "index"])[-1]})


def find_pandas_categoricals(pandas_metadata: str | bytes | None) -> set[str]:
    """Return the names of the categorical columns. Parquet stores numeric categories as plain numbers."""
    try:
        columns = json.loads(pandas_metadata or "")["columns"]
        return {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except ValueError, LookupError, TypeError:  # the metadata is optional, and other writers imitate it
        return set()


def convert_to_categorical(series: pl.Series) -> pl.Series:
    """Convert a column of numbers or strings to `pl.Categorical`. Dates and booleans keep their type."""
    if series.dtype.is_float():  # pandas stores integer categories as floats if a value is missing
        series = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if series.dtype == pl.String or series.dtype.is_numeric():
        return series.cast(pl.String).cast(pl.Categorical)
    return series


def normalize_zone(zone: str) -> str:
    """Return an IANA name for an Arrow time zone. Arrow stores instants, so UTC serves for an unknown one."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-]\d\d):?(\d\d)", zone):
        zone = f"Etc/GMT{-int(offset[1]):+d}" if offset[2] == "00" and int(offset[1]) else ""
        zone = _ZONE_BY_OFFSET.get(f"{offset[1]}:{offset[2]}", zone)
    zone = re.sub("^dateutil/(?:.*zoneinfo/)?", "", zone)
    return zone if is_zone(zone) else "UTC"


def _convert_column(column: Any, field_metadata: Mapping[bytes, bytes]) -> pl.Series:
    import pyarrow as pa
    import pyarrow.compute

    arrow_type = column.type
    if isinstance(arrow_type, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], arrow_type.storage_type)
        parameters = arrow_type.__arrow_ext_serialize__() if isinstance(arrow_type, pa.ExtensionType) else b""
        return _convert_extension(storage, arrow_type.extension_name, parameters)
    if pa.types.is_dictionary(arrow_type):
        chunks = [chunk.dictionary.take(chunk.indices) for chunk in column.chunks]
        values = pa.chunked_array(chunks, arrow_type.value_type)
        return convert_to_categorical(_convert_column(values, field_metadata))
    if extension_name := field_metadata.get(b"ARROW:extension:name"):  # a type that is not registered
        parameters = field_metadata.get(b"ARROW:extension:metadata", b"")
        return _convert_extension(column, extension_name.decode(), parameters)
    if pa.types.is_run_end_encoded(arrow_type):
        return _convert_column(pyarrow.compute.run_end_decode(column), {})
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        column = column.cast(pa.timestamp(arrow_type.unit, normalize_zone(arrow_type.tz)))
    elif pa.types.is_decimal256(arrow_type):
        fits_decimal128 = arrow_type.precision <= 38
        column = column.cast(pa.decimal128(38, arrow_type.scale) if fits_decimal128 else pa.string())
    elif pa.types.is_string_view(arrow_type):  # Polars follows the views of null values, which may be invalid
        column = column.cast(pa.large_string())
    return pl.Series(column)


def _convert_extension(storage: Any, extension_name: str, parameters: bytes) -> pl.Series:
    """Convert the storage array of an extension type. An unknown extension keeps its storage type."""
    if extension_name == "pandas.interval":
        left, right = (_convert_column(bounds, {}).cast(pl.String) for bounds in storage.flatten())
        closed = json.loads(parameters)["closed"]
        opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
        return (opening + left + ", " + right + closing).cast(pl.Categorical)
    values = _convert_column(storage, {})
    match extension_name:
        case "pandas.period":
            return _convert_periods(values, json.loads(parameters)["freq"])
        case "arrow.uuid":
            return values.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        case "arrow.bool8":
            return values.cast(pl.Boolean)
    return values


def _convert_periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Return the start of each pandas period. `ordinals` count periods of `frequency` from 1970."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    unit = _FREQUENCY_ALIASES.get(unit, unit)
    if unit in ("Y", "Q", "M"):  # `anchor` is the last month of the fiscal year
        months = ordinals * {"Y": 12, "Q": 3, "M": 1}[unit] + _MONTH_CODES.index(anchor or "DEC") - 11
        return pl.select(pl.date(pl.lit(months // 12 + 1970), pl.lit(months % 12 + 1), 1)).to_series()
    if unit == "W":  # `anchor` is the last day of the week
        return (7 * ordinals + (_WEEKDAY_CODES.index(anchor or "SUN") + 1) % 7 - 10).cast(pl.Date)
    if unit == "B":  # business days; 1970-01-01 is a Thursday
        return ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).cast(pl.Date)
    if unit == "D":
        return ordinals.cast(pl.Date)
    if unit == "ns":
        return ordinals.cast(pl.Datetime("ns"))
    if unit not in _MICROSECONDS_BY_FREQUENCY:
        raise InputError(f"the period frequency {frequency!r} is not supported")
    return (ordinals * _MICROSECONDS_BY_FREQUENCY[unit]).cast(pl.Datetime("us"))
