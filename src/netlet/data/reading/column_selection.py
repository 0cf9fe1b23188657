"""Select the columns of a `RawTable` that hold data, and give each a unique name."""

import polars as pl

from netlet.data.reading.column_names import deduplicate_names, get_name_key, get_positional_name
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.data.reading.layout.header_detection import get_blank_mask, is_row_label_column
from netlet.data.reading.raw_table import RawTable, ReadContext
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option


def select_data_columns(
    raw_table: RawTable,
    context: ReadContext,
    row_label_names: set[str],
    is_scalar_by_name: dict[str, bool],
    is_first_chunk: bool,
) -> dict[str, pl.Series]:
    """Return the data columns by name, without blank unnamed columns, row labels or nested columns.

    `row_label_names` is shared by all chunks of a table. The first chunk adds its row label column to it.
    `is_scalar_by_name` is shared too: the first chunk with values decides whether a Binary column is text.
    """
    is_training = context.training_names is None
    copied_keys = set(map(get_name_key, context.copied_names))
    required_keys = set(map(get_name_key, context.training_names or ())) | copied_keys
    columns: list[tuple[str, pl.Series]] = []
    for index, column in enumerate(raw_table.frame):
        name = raw_table.get_column_name(index)
        has_no_name = is_unnamed(raw_table, index)
        if has_no_name and get_name_key(name) not in required_keys and get_blank_mask(column).all():
            continue
        may_hold_labels = is_first_chunk and is_training and has_no_name and not columns
        if may_hold_labels and raw_table.names and is_row_label_column(raw_table.names[index], column):
            row_label_names.add(name)
        if is_training and column.dtype == pl.Binary and column.count() and name not in is_scalar_by_name:
            is_scalar_by_name[name] = is_scalar(column)
        if get_name_key(name) in copied_keys:
            columns.append((name, column))
        elif has_no_name and name in row_label_names:
            log_message("dropped the first column, which is unnamed and holds row labels")
        elif is_training and not (
            is_scalar_by_name[name] if name in is_scalar_by_name else is_scalar(column)
        ):
            log_message(f"dropped column {name!r}, which has the non-scalar type {column.dtype}")
        else:
            columns.append((name, column))
    if is_training and not columns:
        raise InputError("it has no column of scalar values")
    unique_names = deduplicate_names([name for name, _ in columns])
    for (name, _), unique_name in zip(columns, unique_names, strict=True):
        if name == unique_name or context.options.rename_duplicates:
            continue
        if is_training or get_name_key(name) in required_keys:
            raise InputError(
                f"two columns are named {name!r}; rename one, or pass "
                f"{format_option('rename_duplicates', True)} to rename the second to {unique_name!r}"
            )
    return {name: column for name, (_, column) in zip(unique_names, columns, strict=True)}


def is_scalar(column: pl.Series) -> bool:
    """Return whether each value of `column` is one number, date, boolean or (UTF-8) string."""
    if column.dtype == pl.Binary:
        try:
            column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return False
    return column.dtype == MIXED_DTYPE or not column.dtype.is_nested()


def is_unnamed(raw_table: RawTable, index: int) -> bool:
    """Return whether the column at `index` has no name, or pandas' placeholder for an unnamed index."""
    if raw_table.is_record_format:
        return False
    return raw_table.get_column_name(index) in (get_positional_name(index), "Unnamed: 0")
