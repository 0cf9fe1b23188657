"""Read table files of any supported format. `docs/reference/reading.md` specifies the rules."""

from netlet.data.reading.chunked_reader import Pieces, Revised
from netlet.data.reading.column_names import find_column, match_columns
from netlet.data.reading.file_discovery import find_input_files
from netlet.data.reading.inference.literals import TEXT_NULL_LITERALS
from netlet.data.reading.inference.table_locale import TableLocale
from netlet.data.reading.inference.type_inference import convert_series, infer_columns, infer_series
from netlet.data.reading.options import ColumnType, ReadOptions
from netlet.data.reading.table import read_table

__all__ = [
    "TEXT_NULL_LITERALS",
    "ColumnType",
    "Pieces",
    "ReadOptions",
    "Revised",
    "TableLocale",
    "convert_series",
    "find_column",
    "find_input_files",
    "infer_columns",
    "infer_series",
    "match_columns",
    "read_table",
]
