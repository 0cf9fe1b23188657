"""Cast a typed column to one of the reader's standard dtypes, without losing precision."""

import polars as pl

from netlet.data.reading.column_names import check_column_name
from netlet.data.reading.inference import dates, zones
from netlet.data.reading.options import ColumnType
from netlet.errors import InputError

MIXED_DTYPE = pl.Struct({"number": pl.Float64, "text": pl.String})
"""A column of typed numbers and text, as in a workbook. At most one field of a row is non-null."""

_TYPE_BY_DTYPE: dict[object, ColumnType] = {
    pl.Int64: "number",
    pl.Float64: "number",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "date",
}


def get_native_type(values: pl.Series) -> ColumnType | None:
    """Return the column type of the standardized `values`, or None for String."""
    return _TYPE_BY_DTYPE.get(values.dtype.base_type())


def standardize_dtype(column: pl.Series, column_type: ColumnType | None = None) -> pl.Series:
    """Return `column` as Int64, Float64, Boolean, Date, Datetime or String. A Datetime keeps its zone."""
    check_column_name(column.name)
    if column.dtype == pl.Time and column_type in (
        None,
        "number",
    ):  # a duration since midnight counts as a number
        column = column.cast(pl.Duration("us"))
    dtype = column.dtype
    if dtype in (pl.String, pl.Int64, pl.Boolean, pl.Date):
        return column
    if dtype == MIXED_DTYPE:
        return _merge_mixed_fields(column, column_type)
    if dtype == pl.Object:
        return pl.Series(column.name, [None if value is None else str(value) for value in column], pl.String)
    if dtype.is_nested():
        raise InputError(f"column {column.name!r} has the nested dtype {dtype}; expected one scalar per row")
    if dtype == pl.Binary:
        return _decode_binary(column)
    if dtype == pl.Datetime:
        if column_type == "text" and zones.get_zone(column):  # one instant is one category in any zone
            column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return dates.narrow_datetime(column)
    if isinstance(dtype, pl.Duration):
        return column.to_physical() / {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
    if dtype == pl.Decimal:
        return _convert_decimal(column, column_type)
    if dtype.is_integer():
        return _convert_integers(column)
    if not dtype.is_numeric():
        return column.cast(pl.String)
    column = column.cast(pl.Float64)
    total = column.sum()  # NaN if any value is NaN, and faster than `is_nan`
    return column.fill_nan(None) if total != total else column


def format_as_text(values: pl.Series) -> pl.Series:
    """Cast to String. A frame stores the category `1` as 1.0 if its column has a null, so `.0` is removed."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype == pl.Float64 else text


def _convert_integers(column: pl.Series) -> pl.Series:
    """Return Int64, or the digits as String if some value exceeds it."""
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.count() == column.count() else column.cast(pl.String)


def _convert_decimal(column: pl.Series, column_type: ColumnType | None) -> pl.Series:
    """Convert a Decimal column through its digits, so that integers stay exact."""
    digits = column.cast(pl.String).str.replace(r"[.]0*$|([.][0-9]*[1-9])0+$", "$1")
    if column_type == "text":
        return digits
    has_fraction = digits.str.contains(".", literal=True).any()
    return digits.cast(pl.Float64) if has_fraction else _convert_integers(digits)


def _decode_binary(column: pl.Series) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"column {column.name!r} has Binary values that are not UTF-8 text") from None


def _merge_mixed_fields(column: pl.Series, column_type: ColumnType | None) -> pl.Series:
    """Convert `MIXED_DTYPE` to text. 1.125 becomes `1125e-3`, which is exact with either separator."""
    typed, text = column.struct.field("number").fill_nan(None), column.struct.field("text")
    if not text.count():
        return typed.alias(column.name)
    digits = format_as_text(typed)
    if column_type != "text":
        groups = digits.str.extract_groups(r"^(-?[0-9]+)[.]([0-9]+)(?:e([+-]?[0-9]+))?$").struct.unnest()
        exponent = pl.nth(2).cast(pl.Int64).fill_null(0) - pl.nth(1).str.len_bytes()
        scientific = pl.format("{}{}e{}", pl.nth(0), pl.nth(1), exponent)
        digits = groups.select(scientific).to_series().fill_null(digits)
    return digits.fill_null(text).alias(column.name)
