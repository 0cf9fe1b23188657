"""Read the files of a table as a sequence of untyped chunks with consistent column names."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from netlet.data.reading.chunking import read_raw_tables, read_sample
from netlet.data.reading.column_names import get_name_key, match_columns
from netlet.data.reading.column_selection import is_unnamed, select_data_columns
from netlet.data.reading.file_discovery import InputFile, add_file_context
from netlet.data.reading.inference.column_parser import ChunkOffset
from netlet.data.reading.layout.trimming import RowTrimmer
from netlet.data.reading.raw_table import Dialect, NoTableError, RawTable, ReadContext
from netlet.errors import InputError, NetletWarning
from netlet.utils.log import get_message_handler, iterate_in_context, redirect_messages, suppress_messages
from netlet.utils.option_names import format_option

_SAMPLE_POSITIONS = (0.25, 0.5, 0.75, 1.0)  # as fractions of the table's length
_MAX_LISTED_NAMES = 5


class RawChunk(NamedTuple):
    """Consecutive rows of one file. An unnamed column or a JSON field is absent if it is blank in all."""

    columns: dict[str, pl.Series]
    row_count: int
    offset: ChunkOffset
    metadata: RawTable  # with an empty frame


class _FirstFile(NamedTuple):
    """The first file that has rows. Later files are checked against it."""

    file_name: str
    required_names: list[str]  # the columns that every file must have
    column_names: list[str]  # the matching columns of later chunks are renamed to these
    dialect: Dialect | None


@dataclass
class RawChunkReader:
    """Reads `files` as `RawChunk`s. Layout decisions and logged messages are remembered between passes."""

    table_name: str
    files: list[InputFile]
    _first_file: _FirstFile | None = None
    _row_label_names: set[str] = field(default_factory=set)
    _is_scalar_by_name: dict[str, bool] = field(default_factory=dict)
    _trimmers: dict[str, RowTrimmer] = field(default_factory=lambda: defaultdict(RowTrimmer))
    _logged_messages: set[str] = field(default_factory=set)

    def read_chunks(
        self, context: ReadContext, piece_bytes: int | None, verbose: bool = True
    ) -> Iterator[RawChunk]:
        """Yield the non-empty chunks. At prediction, a table without rows yields one empty chunk."""
        first_empty_table, has_rows = None, False
        ignored_errors = [NoTableError] if len(self.files) > 1 else []
        for file in self.files:
            with add_file_context(file.name), suppress(*ignored_errors):
                row_offset = 0
                file_context = self._get_file_context(file, context)
                message_context = partial(self._prefix_messages, file) if verbose else suppress_messages
                read_file = partial(read_raw_tables, file.source, piece_bytes=piece_bytes)
                raw_tables = self._trimmers[file.name].trim_tables(read_file, file_context)
                for raw_table in iterate_in_context(raw_tables, message_context):
                    if raw_table.frame.height:
                        yield self._build_chunk(raw_table, file, file_context, row_offset, verbose)
                        row_offset += raw_table.frame.height
                        has_rows = True
                    elif raw_table.frame.width:
                        first_empty_table = first_empty_table or (raw_table, file, file_context)
        if not has_rows:
            with add_file_context(self.table_name):
                if first_empty_table is None or context.training_names is None:
                    raise InputError("it has no rows of data")
                yield self._build_chunk(*first_empty_table, 0, verbose)

    def read_samples(self, context: ReadContext, piece_bytes: int) -> Iterator[RawChunk]:
        """Yield a small chunk from each of `_SAMPLE_POSITIONS`. Samples are hints, so errors are ignored."""
        if self._first_file and self._first_file.dialect and len(self.files) == 1:
            options = replace(context.options, delimiter=self._first_file.dialect.delimiter)
            context = replace(context, options=options)
        for position in _SAMPLE_POSITIONS:
            index = min(int(position * len(self.files)), len(self.files) - 1)
            position_in_file = position * len(self.files) - index
            file = self.files[index]
            file_context = self._get_file_context(file, context)
            if isinstance(file.source, Path):
                with suppress(InputError, OSError):
                    if sample := read_sample(file.source, file_context, position_in_file, piece_bytes):
                        training_context = replace(file_context, training_names=None)
                        sample = self._trimmers[file.name].trim_sample(sample, training_context)
                        yield self._build_chunk(sample, file, file_context, 0, verbose=False)

    def pop_revision(self) -> bool:
        """Return whether a row that was yielded since the last call has turned out to be a summary row."""
        is_revised = any(trimmer.is_revised for trimmer in self._trimmers.values())
        for trimmer in self._trimmers.values():
            trimmer.is_revised = False
        return is_revised

    def _prefix_messages(self, file: InputFile) -> AbstractContextManager[object]:
        """Log each distinct message once, prefixed with the name of `file` if there are several files."""
        outer_handler = get_message_handler()

        def handle_message(message: str, category: type[NetletWarning]) -> None:
            if message not in self._logged_messages:
                self._logged_messages.add(message)
                outer_handler(f"{file.name}: {message}" if len(self.files) > 1 else message, category)

        return redirect_messages(handle_message)

    def _get_file_context(self, file: InputFile, context: ReadContext) -> ReadContext:
        """Return `context` with the column names that `file` must have, unless it is the first file."""
        names = []
        if self._first_file and self._first_file.file_name != file.name:
            names = [name for name in self._first_file.required_names if name not in file.partition_values]
        return replace(context, first_file_names=names)

    def _build_chunk(
        self, raw_table: RawTable, file: InputFile, context: ReadContext, row_offset: int, verbose: bool
    ) -> RawChunk:
        """Select the data and partition columns, and name them as in training or in the first file."""
        first_file = self._first_file
        with self._prefix_messages(file) if verbose else suppress_messages():
            columns = select_data_columns(
                raw_table, context, self._row_label_names, self._is_scalar_by_name, first_file is None
            )
        row_count = raw_table.frame.height
        stored_partitions = match_columns(file.partition_values, columns)
        partition_names = [name for name in file.partition_values if name not in stored_partitions]
        for name in partition_names:
            columns[name] = pl.repeat(file.partition_values[name], row_count, dtype=pl.String, eager=True)
        required_names = [
            raw_table.get_column_name(index)
            for index in range(raw_table.frame.width)
            if not (raw_table.names and is_unnamed(raw_table, index))
        ]
        required_names += partition_names
        if first_file and not row_offset and not raw_table.is_sparse:
            _check_same_columns(required_names, first_file)
            if not context.options.decimal:
                _check_delimiter(raw_table.dialect, first_file)

        canonical_names = [*(first_file.column_names if first_file else ()), *(context.training_names or ())]
        new_names = {match: name for name, match in match_columns(canonical_names, columns).items()}
        columns = {new_names.get(name, name): column for name, column in columns.items()}
        columns = {name: column.alias(name) for name, column in columns.items()}
        if first_file is None:
            self._first_file = _FirstFile(file.name, required_names, list(columns), raw_table.dialect)
        offset = ChunkOffset(
            file.name if len(self.files) > 1 else "", row_offset, raw_table.dialect is not None
        )
        return RawChunk(columns, row_count, offset, replace(raw_table, frame=pl.DataFrame()))


def _check_same_columns(names: list[str], first_file: _FirstFile) -> None:
    """Raise `InputError` if `names` differ from the first file's required names, in any order."""
    differences = {
        "lacks": _format_difference(first_file.required_names, names),
        "has": _format_difference(names, first_file.required_names),
    }
    if description := " and ".join(f"{verb} {text}" for verb, text in differences.items() if text):
        raise InputError(f"its columns differ from those of {first_file.file_name}: it {description}")


def _format_difference(names: list[str], excluded_names: list[str]) -> str:
    """Format the `names` that have no match in `excluded_names`. The result is "" if there are none."""
    excluded_keys = set(map(get_name_key, excluded_names))
    quoted_names = [repr(name) for name in names if get_name_key(name) not in excluded_keys]
    omitted_count = len(quoted_names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:_MAX_LISTED_NAMES]) + suffix


def _check_delimiter(dialect: Dialect | None, first_file: _FirstFile) -> None:
    """Reject a mix of comma and semicolon delimiters, which suggests different decimal separators."""
    if dialect and first_file.dialect and {dialect.delimiter, first_file.dialect.delimiter} == {",", ";"}:
        raise InputError(
            f"of this file and {first_file.file_name}, one is delimited by commas and one by semicolons, so "
            f"their decimal separators may differ too; if they do not, pass {format_option('decimal')}"
        )
