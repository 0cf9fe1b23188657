"""Read an entire table into a frame of named, typed columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from netlet.data.fork_proxy import fork_safe
from netlet.data.reading.chunked_reader import Pieces
from netlet.data.reading.options import ColumnType
from netlet.utils.atomic_write import StrPath
from netlet.utils.log import MessageCallback, forward_messages


def read_table(
    path: StrPath,
    *,
    types: Mapping[str, ColumnType] | None = None,
    labels: Iterable[str] = (),
    notify: MessageCallback | None = None,
    **options: Any,
) -> pl.DataFrame:
    """Read delimited text, a workbook, Parquet, Arrow, JSON or NumPy arrays; "-" is standard input.

    The files of a directory or a glob pattern are concatenated into one table.
    Columns are returned as Int64, Float64, Boolean, Date, Datetime or String, with null for a missing value.

    Args:
        types: The column types from training. These columns are matched by name, renamed and parsed as
            those types; other columns are not parsed.
        labels: Columns whose strings are kept unchanged, such as a target: `yes` does not become true.
        notify: Called with each message for the user. The default is the logger "netlet".
        options: The fields of `ReadOptions`.
    """
    with forward_messages(notify):
        return _read_entire_table(path, types=types, labels=labels, **options)


@fork_safe
def _read_entire_table(path: StrPath, **options: Any) -> pl.DataFrame:
    return Pieces(path, None, **options).read_all()
