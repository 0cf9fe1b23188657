"""Remove the copies of the header row that concatenating several exports leaves among the data rows."""

from dataclasses import replace

import polars as pl

from netlet.data.reading.inference.column_parser import is_number_or_date
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.data.reading.inference.literals import WHITESPACE
from netlet.data.reading.raw_table import RawTable
from netlet.utils.log import log_message

_PADDING = f'{WHITESPACE}\ufeff"'  # each export may start with a BOM, which hides an opening quotation mark


def remove_repeated_headers(raw_table: RawTable) -> RawTable:
    """Return `raw_table` without the rows whose cells equal the column names.

    At least two names must be text, since a data row can equal one name, or names such as `0,1,2`.
    """
    if raw_table.is_record_format or not raw_table.names:
        return raw_table
    frame, candidates, text_name_count = raw_table.frame, None, 0
    named_columns = [
        (name, index)
        for index, raw_name in enumerate(raw_table.names[: frame.width])
        if (name := raw_name.strip(_PADDING))
    ]
    dtypes = frame.dtypes
    if any(dtypes[index] not in (pl.String, MIXED_DTYPE) for _, index in named_columns):
        return raw_table
    for name, index in named_columns:
        column = frame.to_series(index)
        texts = column if column.dtype == pl.String else column.struct.field("text")
        if candidates is None:
            candidates = texts.str.contains(name, literal=True).arg_true()
        if candidates.is_empty():
            return raw_table
        candidates = candidates.filter(texts.gather(candidates).str.strip_chars(_PADDING) == name)
        text_name_count += not is_number_or_date(name)
    if candidates is None or candidates.is_empty() or text_name_count < 2:
        return raw_table
    log_message("dropped the rows that repeat the header")
    is_header = pl.int_range(len(frame), eager=True).is_in(candidates.cast(pl.Int64).implode())
    return replace(raw_table, frame=frame.filter(~is_header))
