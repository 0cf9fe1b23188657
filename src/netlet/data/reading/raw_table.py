"""The input (`ReadContext`) and the output (`RawTable`) of every format reader."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import polars as pl

from netlet.data.reading.column_names import clean_name, get_positional_name
from netlet.data.reading.options import ReadOptions
from netlet.errors import InputError

MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class ReadContext:
    """The options and prior information with which a file is read.

    Attributes:
        training_names: The column names of a trained model, at prediction. None in training.
        first_file_names: The column names of the table's first file, when a later file is read.
        copied_names: The columns that are copied to the output, and so must not be parsed or dropped.
        guess_schema: Returns, from a sample of text rows, the dtypes with which Polars may parse the others.
        has_multiple_files: Whether the table consists of more than one file.
    """

    options: ReadOptions
    training_names: Collection[str] | None = None
    first_file_names: Collection[str] = ()
    copied_names: Collection[str] = ()
    guess_schema: Callable[[RawTable], pl.Schema] | None = None
    has_multiple_files: bool = False


class NoTableError(InputError):
    """The file is empty. It is skipped if the table has several files."""


@dataclass(frozen=True)
class Dialect:
    """The syntax of a delimited text file."""

    delimiter: str
    literal_quotes: bool = False
    line_offset: int = 0  # the number of lines before the first data row


@dataclass(frozen=True)
class RawTable:
    """Consecutive rows of one file, before type inference."""

    names: Sequence[str] | None  # "" for an unnamed column; None if the file has no header
    frame: pl.DataFrame
    dialect: Dialect | None = None  # None unless the file is delimited text
    is_record_format: bool = False  # as in Parquet: every row is data, never a title, a note or a total
    is_sparse: bool = False  # as in JSON: a record may omit fields
    is_last: bool = True  # whether the rows reach the end of the file

    def get_column_name(self, index: int) -> str:
        """Return the cleaned name of the column at `index`, or its positional name if it is unnamed."""
        return (clean_name(self.names[index]) if self.names else "") or get_positional_name(index)


def check_column_count(column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(f"the table has {column_count:,} columns, over the limit of {MAX_COLUMNS:,}")


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's error message, truncated to 120 characters."""
    return str(error).strip().partition("\n")[0][:120]
