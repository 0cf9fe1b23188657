"""Read a table of any size as typed frames, within a memory limit."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from netlet.data.reading import memory_estimate
from netlet.data.reading.chunking import needs_chunking
from netlet.data.reading.column_names import find_column, get_name_key, match_columns
from netlet.data.reading.column_selection import is_scalar
from netlet.data.reading.file_discovery import add_file_context, buffer_pipe, is_pipe, list_input_files
from netlet.data.reading.inference import numbers
from netlet.data.reading.inference.column_parser import ColumnParser
from netlet.data.reading.inference.column_statistics import ColumnStatistics, ParseSpec
from netlet.data.reading.inference.dtypes import MIXED_DTYPE, standardize_dtype
from netlet.data.reading.inference.locale_inference import LOCALE_SAMPLE_ROW_COUNT, LocaleResolver
from netlet.data.reading.inference.table_locale import TableLocale
from netlet.data.reading.inference.type_resolver import TypeResolver
from netlet.data.reading.options import ColumnType, ReadOptions
from netlet.data.reading.raw_chunks import RawChunk, RawChunkReader
from netlet.data.reading.raw_table import RawTable, ReadContext
from netlet.errors import InputError
from netlet.utils.atomic_write import StrPath
from netlet.utils.log import MessageCallback, forward_messages, iterate_in_context, suppress_messages
from netlet.utils.parallel import map_columns

TableStatistics = dict[str, ColumnStatistics]
ParseSchema = dict[str, ParseSpec | None]  # every column, in order; None for a column that is not parsed

_SAMPLE_CHUNK_BYTES = 1 << 20
_BYTES_PER_VALUE = 16  # in a yielded frame


class Revised(Exception):  # noqa: N818 (it requests a restart, and reports no error)
    """Later rows changed how the table is parsed. Discard the frames so far, and iterate again."""


class Pieces:
    """The table that `read_table` returns, as an iterable of non-empty frames with the same columns.

    It can be iterated repeatedly. The first pass infers column types from the rows so far and from samples
    of later rows. If later rows contradict them, the types are inferred from the entire table and `Revised`
    is raised, at most once. During the first pass, Int64 may widen to Float64, and Date to Datetime.

    Args:
        piece_bytes: Approximate limit on the peak memory of reading, in bytes; None for no limit.
        keep: Columns to copy without parsing. Each copy is an extra column, named by `get_copy_name`.
        labels_are_classes: Whether the `labels` columns keep their text even if it looks numeric.
        style: The number and date formats of the training table. Other arguments are as in `read_table`.
    """

    def __init__(
        self,
        path: StrPath,
        piece_bytes: int | None,
        *,
        types: Mapping[str, ColumnType] | None = None,
        labels: Iterable[str] = (),
        notify: MessageCallback | None = None,
        style: TableLocale | None = None,
        labels_are_classes: bool = False,
        keep: Collection[str] = (),
        **options: Any,
    ) -> None:
        self.piece_bytes, self.types, self.notify = piece_bytes, types, notify
        self._options = ReadOptions(**options)
        self._training_locale = style or TableLocale()
        self.labels = [labels] if isinstance(labels, str) else list(labels)
        self._labels_are_classes = labels_are_classes
        self._training_name_by_key = {get_name_key(name): name for name in types or ()}
        self.files = list_input_files(path, types or ())
        if is_pipe(path):
            max_buffer_bytes = piece_bytes and piece_bytes // 32 + 1
            with add_file_context(self.files[0].name):
                source = buffer_pipe(path, max_buffer_bytes, self._create_spill_path)
            self.files = [self.files[0]._replace(source=source, partition_values={})]
        self.name = self.files[0].name if len(self.files) == 1 else str(path)
        self._raw_reader = RawChunkReader(self.name, self.files)
        self._context = ReadContext(
            self._options,
            types,
            copied_names=keep,
            guess_schema=self._guess_polars_schema,
            has_multiple_files=len(self.files) > 1,
        )
        self._locale_resolver: LocaleResolver | None = None
        self._schema: ParseSchema = {}
        self._is_schema_final = False
        self._is_sparse = False
        self.style = TableLocale()  # the number and date formats of this table, once a pass is complete

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (frame for frame in self.iterate_frames() if frame.height)

    def iterate_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the frames. Unlike `__iter__`, yield one empty frame if `types` is set and no row exists."""
        frames = self._run_pass(self.piece_bytes)
        for frame in iterate_in_context(frames, lambda: forward_messages(self.notify)):
            if self.piece_bytes and frame.height:
                max_row_count = self.piece_bytes // (_BYTES_PER_VALUE * max(frame.width, 1))
                yield from frame.iter_slices(max(max_row_count, 1))
            else:
                yield frame

    def read_all(self) -> pl.DataFrame:
        """Return the entire table as one frame, ignoring `piece_bytes`."""
        with forward_messages(self.notify):
            with suppress(Revised):
                return _concatenate_frames(list(self._run_pass(None)))
            return _concatenate_frames(list(self._run_pass(None)))

    @property
    def table_bytes(self) -> int:
        """The estimated peak memory of reading the entire table, in bytes. It may be up to twice too high."""
        total_bytes = 0
        for file in self.files:
            if isinstance(file.source, Path):
                with add_file_context(file.name):
                    total_bytes += memory_estimate.estimate_memory(file.source, self._options.member)
        return total_bytes

    def _create_spill_path(self) -> Path:
        self._spill_directory = TemporaryDirectory(prefix="netlet-")  # deleted together with this object
        return Path(self._spill_directory.name, "input")

    def _run_pass(self, piece_bytes: int | None) -> Iterator[pl.DataFrame]:
        """Yield one typed frame for each raw chunk of the table."""
        with add_file_context(self.files[0].name):
            is_single_chunk = len(self.files) == 1 and not needs_chunking(
                self.files[0].source, self._context, piece_bytes
            )
        if is_single_chunk and not self._is_schema_final:
            (chunk,) = self._raw_reader.read_chunks(self._context, None)
            self._initialize_locale([chunk])
            parsers, statistics = self._analyze_chunk(chunk)
            self._finalize_schema(statistics)
            yield self._parse_chunk(chunk, self._schema, parsers)
            return
        resume_index: int | None = 0
        if not self._is_schema_final:
            resume_index = yield from self._run_first_pass(piece_bytes)
        if resume_index is not None:
            for chunk in islice(self._raw_reader.read_chunks(self._context, piece_bytes), resume_index, None):
                yield self._parse_chunk(chunk, self._schema, {})

    def _run_first_pass(self, piece_bytes: int | None) -> Generator[pl.DataFrame, None, int | None]:
        """Yield frames for as long as a provisional schema fits the rows, and then finalize the schema.

        Returns:
            The index of the first chunk that was not yielded, or None if the pass is complete.

        Raises:
            Revised: The final schema, or a summary row, invalidates frames that were already yielded.
        """
        sample_statistics = self._sample_statistics()
        yielded_statistics, yielded_count = TableStatistics(), 0
        active_schema = self._infer_provisional_schema(sample_statistics)
        is_complete = False
        if active_schema is not None:
            self._schema = active_schema
            for chunk in self._raw_reader.read_chunks(self._context, piece_bytes):
                parsers, chunk_statistics = self._analyze_chunk(chunk)
                statistics = _merge_statistics(yielded_statistics, chunk_statistics)
                schema = self._infer_provisional_schema(_merge_statistics(statistics, sample_statistics))
                if schema is None:
                    break
                if yielded_count and _find_changed_column(active_schema, schema, yielded_statistics):
                    break
                if yielded_count and self.types is not None:
                    schema = {name: schema[name] for name in active_schema}
                self._schema = active_schema = schema
                yielded_statistics, yielded_count = statistics, yielded_count + 1
                frame = self._parse_chunk(chunk, schema, parsers)
                del chunk, parsers
                yield frame
            else:
                is_complete = self._infer_provisional_schema(yielded_statistics) is not None
        statistics = yielded_statistics if is_complete else self._compute_full_statistics(piece_bytes)
        is_revised = self._raw_reader.pop_revision()
        self._finalize_schema(self._compute_full_statistics(piece_bytes) if is_revised else statistics)
        if is_revised and yielded_count:
            raise Revised("later rows show that an earlier row is a total")
        if active_schema and yielded_count:
            if name := _find_changed_column(active_schema, self._schema, yielded_statistics):
                raise Revised(f"later rows change how column {name!r} is read")
            self._schema = {name: self._schema.get(name) for name in active_schema}
        return None if is_complete else yielded_count

    def _sample_statistics(self) -> TableStatistics:
        """Initialize the locale from the first rows, and return the statistics of those and later samples."""
        context = replace(self._context, guess_schema=None)
        chunk_bytes = min(self.piece_bytes or _SAMPLE_CHUNK_BYTES, _SAMPLE_CHUNK_BYTES)
        first_chunks = []
        for chunk in self._raw_reader.read_chunks(context, chunk_bytes, verbose=False):
            first_chunks.append(chunk)
            if sum(chunk.row_count for chunk in first_chunks) >= LOCALE_SAMPLE_ROW_COUNT:
                break
        self._raw_reader.pop_revision()  # no row has been yielded to the caller yet
        self._initialize_locale(first_chunks)
        with suppress_messages():
            samples = list(self._raw_reader.read_samples(context, chunk_bytes))
        statistics = TableStatistics()
        for chunk in (*first_chunks, *samples):
            statistics = _merge_statistics(statistics, self._analyze_chunk(chunk)[1])
        return statistics

    def _initialize_locale(self, first_chunks: list[RawChunk]) -> None:
        """Create the locale resolver from the first rows of the table."""
        heads = [
            pl.DataFrame([column.head(LOCALE_SAMPLE_ROW_COUNT) for column in chunk.columns.values()])
            for chunk in first_chunks
        ]
        if len(heads) > 1:
            heads = [head.select(pl.col(pl.String, pl.Float64).cast(pl.String)) for head in heads]
        columns = pl.concat(heads, how="diagonal").get_columns() or [pl.Series([""])]
        self._locale_resolver = self._build_locale_resolver(columns, first_chunks[0].metadata)
        self._is_sparse = first_chunks[0].metadata.is_sparse

    def _build_locale_resolver(self, columns: list[pl.Series], raw_table: RawTable) -> LocaleResolver:
        return LocaleResolver(
            self._options, columns, raw_table.dialect, self._training_locale, self.types or {}
        )

    def _compute_full_statistics(self, piece_bytes: int | None) -> TableStatistics:
        """Read the entire table, and return statistics that cover every candidate format."""
        statistics = TableStatistics()
        for chunk in self._raw_reader.read_chunks(replace(self._context, guess_schema=None), piece_bytes):
            statistics = _merge_statistics(statistics, self._analyze_chunk(chunk, try_all_formats=True)[1])
        return statistics

    def _get_option_types(self) -> Iterator[tuple[str, ColumnType]]:
        """Return the name and type of each column in the options `text`, `number` and `date`."""
        column_types: tuple[ColumnType, ...] = ("text", "number", "date")
        return ((name, option) for option in column_types for name in getattr(self._options, option))

    def _get_declared_types(self, names: Iterable[str]) -> Mapping[str, ColumnType]:
        """Return the column types that are not inferred: `types`, or else those set by the options."""
        if self.types is not None:
            return self.types
        option_types = dict(self._get_option_types())
        return {match: option_types[name] for name, match in match_columns(option_types, names).items()}

    def _analyze_chunk(
        self, chunk: RawChunk, try_all_formats: bool = False
    ) -> tuple[dict[str, ColumnParser], TableStatistics]:
        """Return a parser for each column of `chunk` that needs one, and the statistics of every column."""
        assert self._locale_resolver is not None
        declared_types = self._get_declared_types(chunk.columns)
        parsers = {
            name: ColumnParser(column, self._locale_resolver, declared_types.get(name), chunk.offset)
            for name, column in chunk.columns.items()
            if name in declared_types or (self.types is None and is_scalar(column))
        }

        def compute_statistics(parser: ColumnParser) -> ColumnStatistics:
            return parser.compute_statistics(try_all_formats)

        results = map_columns(compute_statistics, parsers.values(), chunk.row_count)
        statistics = dict(zip(parsers, results, strict=True))
        return parsers, {name: statistics.get(name) or ColumnStatistics() for name in chunk.columns}

    def _infer_schema(self, statistics: TableStatistics) -> ParseSchema:
        """Return how to parse each column, or raise `InputError` if a column is invalid or ambiguous."""
        assert self._locale_resolver is not None
        declared_types = self._get_declared_types(statistics)
        label_names = set(match_columns(self.labels, statistics).values())
        option_types = {find_column(name, statistics): option for name, option in self._get_option_types()}
        copied_names = match_columns(self._context.copied_names, statistics).values()
        schema: ParseSchema = dict.fromkeys(statistics)
        for name, column_statistics in statistics.items():
            resolver = TypeResolver(name, column_statistics, self._locale_resolver)
            if column_type := declared_types.get(name):
                is_lenient = column_type != "text" and (
                    option_types.get(name) == column_type or name in self._training_locale.lenient_columns
                )
                schema[name] = resolver.build_spec(column_type, is_lenient)
            elif self.types is None and name not in copied_names:
                schema[name] = resolver.infer_spec(name in label_names, self._labels_are_classes)
            elif self.types is None and column_statistics.non_missing_count:
                with suppress(InputError):  # a copied column needs a type only if it is also an input
                    schema[name] = resolver.infer_spec(name in label_names)
        return schema

    def _infer_provisional_schema(self, statistics: TableStatistics) -> ParseSchema | None:
        """Return the schema for the `statistics` of some rows, or None if inference needs all rows."""
        if self._is_sparse and not statistics.keys() >= (self.types or {}).keys():
            return None
        try:
            with suppress_messages():
                schema = self._infer_schema(statistics)
        except InputError:
            return None
        for name, spec in schema.items():
            # Only the full statistics try `1.234` with a decimal comma, which may turn text into numbers.
            if spec and (
                spec.is_from_context or (spec.column_type == "text" and "comma" in statistics[name].flags)
            ):
                return None
        return schema

    def _finalize_schema(self, statistics: TableStatistics) -> None:
        """Set the final schema and the table's locale from the `statistics` of all rows."""
        assert self._locale_resolver is not None
        self._schema = self._infer_schema(statistics)
        self._is_schema_final = True
        specs = {name: spec for name, spec in self._schema.items() if spec}
        dialect = self._locale_resolver.dialect
        self.style = TableLocale.from_specs(
            specs, statistics, self._options, dialect.delimiter if dialect else None
        )

    def _parse_chunk(
        self, chunk: RawChunk, schema: ParseSchema, parsers: Mapping[str, ColumnParser]
    ) -> pl.DataFrame:
        """Return the typed columns of `chunk`, and then the copied ones. Existing `parsers` are reused."""

        def get_raw_column(name: str) -> pl.Series:
            if (column := chunk.columns.get(name)) is None:
                return pl.Series(name, dtype=pl.String).extend_constant(None, chunk.row_count)
            return column

        def copy_column(name: str) -> pl.Series:
            column = get_raw_column(name)
            if column.dtype == MIXED_DTYPE:
                column = standardize_dtype(column, "text")
            return column.alias(get_copy_name(name))

        def parse_column(name: str) -> pl.Series:
            assert self._locale_resolver is not None
            column = get_raw_column(name)
            if (spec := schema[name]) is None:
                return column
            parser = parsers.get(name) or ColumnParser(
                column, self._locale_resolver, spec.column_type, chunk.offset
            )
            return parser.parse(spec)

        copied_names = dict.fromkeys(
            match for name in self._context.copied_names for match in match_columns([name], schema).values()
        )
        typed_columns = map_columns(parse_column, schema, chunk.row_count)
        return pl.DataFrame([*typed_columns, *map(copy_column, copied_names)])

    def _guess_polars_schema(self, sample: RawTable) -> pl.Schema:
        """Return the dtypes with which Polars may parse rows like `sample`: Int64, Float64 or String."""
        keys = [get_name_key(sample.get_column_name(index)) for index in range(sample.frame.width)]
        keyed_columns = list(zip(keys, sample.frame, strict=True))
        locale_resolver = self._locale_resolver or self._build_locale_resolver(
            [column.alias(self._training_name_by_key.get(key, "")) for key, column in keyed_columns], sample
        )
        spec_by_key = {get_name_key(name): spec for name, spec in self._schema.items() if spec}
        declared_types = self.types if self.types is not None else dict(self._get_option_types())
        text_keys = {
            get_name_key(name) for name, column_type in declared_types.items() if column_type != "number"
        }
        text_keys |= set(map(get_name_key, self._context.copied_names))
        text_keys |= {key for key, spec in spec_by_key.items() if spec.column_type != "number"}

        def guess_dtype(key: str, column: pl.Series) -> pl.DataType:
            if key in text_keys or (self.types is not None and key not in self._training_name_by_key):
                return pl.String()
            parsed = numbers.parse_plain_numbers(column)
            if (
                parsed is None
                or not 0 < parsed.count() == column.count()
                or numbers.has_digit_loss(column, parsed)
            ):
                return pl.String()
            has_decimal_comma = key in spec_by_key and spec_by_key[key].value_format == "comma"
            name = self._training_name_by_key.get(key, key)
            has_decimal_point = not has_decimal_comma and locale_resolver.is_dot_decimal(name)
            return parsed.dtype if has_decimal_point or parsed.dtype == pl.Int64 else pl.String()

        return pl.Schema({column.name: guess_dtype(key, column) for key, column in keyed_columns})


def get_copy_name(name: str) -> str:
    """Return the name of the untyped copy of a column in `keep`. No file's column starts with a space."""
    return " " + name


def _find_changed_column(
    old_schema: ParseSchema, new_schema: ParseSchema, statistics: TableStatistics
) -> str | None:
    """Return a column whose values, in the rows that `statistics` cover, the schemas parse differently."""
    for name in old_schema | new_schema:
        old_spec, new_spec = old_schema.get(name), new_schema.get(name)
        if old_spec == new_spec:
            continue
        if not (
            old_spec
            and new_spec
            and old_spec.is_equivalent(new_spec, statistics.get(name, ColumnStatistics()))
        ):
            return name
    return None


def _merge_statistics(earlier: TableStatistics, later: TableStatistics) -> TableStatistics:
    """Add the statistics by column. A column that is new in `later` follows its predecessor there."""
    names = list(earlier)
    if earlier and later.keys() - earlier.keys():
        for previous_name, name in zip([None, *later], later, strict=False):
            if name not in earlier:
                names.insert(0 if previous_name is None else names.index(previous_name) + 1, name)
    return {
        name: earlier.get(name, ColumnStatistics()) + later.get(name, ColumnStatistics()) for name in names
    } or later


def _concatenate_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed", rechunk=False)
