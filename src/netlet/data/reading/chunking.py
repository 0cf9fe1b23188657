"""Split one file into `RawTable` chunks that can each be read within a memory limit."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from netlet.data.reading import memory_estimate
from netlet.data.reading.column_names import match_columns
from netlet.data.reading.formats.archives import open_decompressed
from netlet.data.reading.formats.columnar import build_raw_table, read_columnar_batches
from netlet.data.reading.formats.csv_fast_path import try_fast_path
from netlet.data.reading.formats.delimited import DelimitedParser, count_byte, parse_with_polars
from netlet.data.reading.formats.dispatch import read_raw_table, transcode_to_utf8, translate_errors
from netlet.data.reading.formats.json_tables import RecordReader, is_json_lines, read_json
from netlet.data.reading.formats.signatures import COLUMNAR, JSON, NUMPY, XLS, ZIP, is_text
from netlet.data.reading.layout.header_detection import SAMPLE_ROWS
from netlet.data.reading.limits import CHUNK_BYTES, check_file_lines, read_chunks
from netlet.data.reading.raw_table import Dialect, RawTable, ReadContext

# Takes data and a limit, and returns the end offset of the last row that ends before the limit, or 0.
_RowEndFinder = Callable[[bytes | bytearray, int], int]

_TEXT_SAMPLE_BYTES = 1 << 16  # small enough to search or parse quickly
_JSON_SAMPLE_BYTES = 1 << 18
_MAX_ROW_BYTES = 1 << 25  # a longer row is assumed to have an unmatched quotation mark
_RESIDENT_CHUNK_COUNT = 2  # the caller holds one chunk while the next is read
_DTYPES_BY_WIDTH: list[pl.DataType] = [pl.Int64(), pl.Float64(), pl.String()]


def needs_chunking(source: Path | bytes, context: ReadContext, piece_bytes: int | None) -> bool:
    """Return whether the file is too large for `piece_bytes`, and has a format that can be split."""
    if piece_bytes is None or isinstance(source, bytes) or context.options.sheet:
        return False
    head = memory_estimate.inspect_file(source, context.options.member).head
    if head.startswith((ZIP, NUMPY, XLS)) or (JSON.match(head) and not is_json_lines(head)):
        return False
    table_bytes = memory_estimate.estimate_memory(source, context.options.member)
    return _RESIDENT_CHUNK_COUNT * table_bytes > piece_bytes


def read_raw_tables(
    source: Path | bytes, context: ReadContext, piece_bytes: int | None
) -> Iterator[RawTable]:
    """Yield the chunks of a file in order. The same arguments always give the same chunk boundaries."""
    if isinstance(source, bytes):
        yield read_raw_table(source, context)
    elif piece_bytes is None or not needs_chunking(source, context, piece_bytes):
        yield _read_entire_file(source, context)
    else:
        head = memory_estimate.inspect_file(source, context.options.member).head
        memory_bytes = piece_bytes // _RESIDENT_CHUNK_COUNT
        with (
            source.open("rb") as file,
            translate_errors(),
            open_decompressed(file, context.options.member) as stream,
        ):
            if not head.startswith(COLUMNAR):
                yield from _read_text_chunks(stream, context, memory_bytes)
            elif stream is file:
                yield from _read_columnar_chunks(source, memory_bytes)
            else:
                with TemporaryDirectory(prefix="netlet-") as directory:
                    decompressed_path = Path(directory, "decompressed")
                    with decompressed_path.open("wb") as decompressed_file:
                        shutil.copyfileobj(stream, decompressed_file)
                    yield from _read_columnar_chunks(decompressed_path, memory_bytes)


def _read_entire_file(path: Path, context: ReadContext) -> RawTable:
    check_file_lines(path)
    with path.open("rb") as file:
        head = file.read(512)
    raw_table = try_fast_path(path, context) if is_text(head) and not JSON.match(head) else None
    return raw_table or read_raw_table(path.read_bytes(), context)


def read_sample(path: Path, context: ReadContext, position: float, piece_bytes: int) -> RawTable | None:
    """Read the first lines of a text file, and about 200 lines from `position`, a fraction of its size.

    The sample may start inside a quoted field. For a file without seekable lines, return its first chunk.
    """
    head, file_bytes, is_compressed = memory_estimate.inspect_file(path, context.options.member)
    if is_compressed or b"\0" in head or b"\n" not in head or not needs_chunking(path, context, piece_bytes):
        return next(read_raw_tables(path, context, piece_bytes), None)
    with path.open("rb") as stream:
        first_lines = b"".join(islice(stream, _get_head_line_count(context)))
        offset = min(int(position * file_bytes), file_bytes - 2 * len(first_lines))
        stream.seek(max(offset, len(first_lines) - 1))
        return read_raw_table(first_lines + b"".join(islice(stream, 1, 200)), context)


def _get_head_line_count(context: ReadContext) -> int:
    """Return the number of leading lines that dialect and header detection need."""
    return int(context.options.skip_rows or 0) + SAMPLE_ROWS + 2


def _read_columnar_chunks(path: Path, memory_bytes: int) -> Iterator[RawTable]:
    return (build_raw_table(frame) for frame in read_columnar_batches(path, memory_bytes))


def _read_text_chunks(stream: IO[bytes], context: ReadContext, memory_bytes: int) -> Iterator[RawTable]:
    """Yield delimited text or JSON Lines in chunks that take about `memory_bytes` each to parse."""
    read_bytes = min(max(memory_bytes // 64 * 4, 4096), CHUNK_BYTES)
    byte_chunks = transcode_to_utf8(read_chunks(stream, read_bytes), context)
    head, line_count = b"", 0
    for byte_chunk in byte_chunks:
        head += byte_chunk
        line_count += _count_lines(byte_chunk)
        has_enough_lines = line_count > _get_head_line_count(context)
        if has_enough_lines and (len(head) >= _JSON_SAMPLE_BYTES or not JSON.match(head)):
            break
    memory_ratio = memory_estimate.estimate_text_memory_ratio(head[:_TEXT_SAMPLE_BYTES])
    block_bytes = max(int(memory_bytes / memory_ratio), 1)
    if not JSON.match(head):
        yield from _read_delimited_chunks(head, byte_chunks, context, block_bytes)
    elif not is_json_lines(head):
        yield read_json(b"".join([head, *byte_chunks]), context)
    else:
        # Parse a sample first, so that a file that exceeds the input limits fails early.
        RecordReader(context).read_lines(head[: _find_line_end(head, _JSON_SAMPLE_BYTES)])
        reader = RecordReader(context)
        for block, _ in _split_into_blocks(chain([head], byte_chunks), block_bytes, _find_line_end):
            if block.strip():
                yield _drop_null_columns(reader.read_lines(block), context)


def _drop_null_columns(raw_table: RawTable, context: ReadContext) -> RawTable:
    """Drop unexpected JSON keys that are null in all of `raw_table`: later records may hold objects there."""
    names = raw_table.names or []
    null_names = {name for name, column in zip(names, raw_table.frame, strict=True) if not column.count()}
    null_names -= set(match_columns(context.training_names or (), null_names).values())
    indices = [index for index, name in enumerate(names) if name not in null_names]
    if not indices:
        return raw_table
    return replace(raw_table, names=[names[i] for i in indices], frame=raw_table.frame[:, indices])


def _read_delimited_chunks(
    head: bytes, byte_chunks: Iterator[bytes], context: ReadContext, block_bytes: int
) -> Iterator[RawTable]:
    """Yield one `RawTable` for each block of about `block_bytes` of delimited text.

    As in `try_fast_path`, numeric columns are parsed with a schema that is guessed from the first rows.
    A block that does not fit the schema is parsed again as text.
    """
    parser = DelimitedParser(head, context)
    dialect, line_offset = replace(parser.dialect, line_offset=0), parser.dialect.line_offset
    find_row_end = _build_row_end_finder(dialect)
    body, schema = parser.strip_header(head), parser.text_schema
    if context.guess_schema and parser.is_polars_compatible:
        sample_end = find_row_end(body, _TEXT_SAMPLE_BYTES) or find_row_end(body, len(body))
        sample = parse_with_polars(body[:sample_end], dialect, schema)
        if sample is not None:
            schema = context.guess_schema(RawTable(parser.names, sample, dialect))
    for block, is_last in _split_into_blocks(chain([body], byte_chunks), block_bytes, find_row_end):
        guess_schema = context.guess_schema if schema != parser.text_schema else None
        frame = parse_with_polars(block, dialect, schema) if guess_schema else None
        if frame is None:
            frame = parser.parse(block, line_offset)
            if guess_schema:  # dtypes only widen; otherwise rare invalid values would fail many guesses
                block_schema = guess_schema(RawTable(parser.names, frame, dialect))
                schema = pl.Schema(
                    {
                        name: max(schema[name], block_schema[name], key=_DTYPES_BY_WIDTH.index)
                        for name in schema
                    }
                )
        line_offset += _count_lines(block)
        del block
        yield RawTable(parser.names, frame, dialect, is_last=is_last)
    parser.finalize()


def _split_into_blocks(
    byte_chunks: Iterable[bytes], block_bytes: int, find_row_end: _RowEndFinder
) -> Iterator[tuple[bytes, bool]]:
    """Yield blocks of complete rows, of about `block_bytes`, each with whether it is the last.

    Some bytes are always reserved for the last block, so that it contains any notes and total rows.
    """
    buffer, search_limit = bytearray(), block_bytes
    reserved_bytes = min(max(block_bytes // 2, 1024), _TEXT_SAMPLE_BYTES)
    for byte_chunk in byte_chunks:
        buffer += byte_chunk
        while len(buffer) > search_limit + reserved_bytes:
            end = find_row_end(buffer, search_limit)
            if not end and search_limit > _MAX_ROW_BYTES:
                end = _find_line_end(buffer, search_limit)
            search_limit = block_bytes if end else 2 * search_limit
            if end:
                pending = [bytes(memoryview(buffer)[:end])]
                del buffer[:end]
                yield pending.pop(), False  # the suspended generator must hold no reference to the block
    yield bytes(buffer), True


def _count_lines(data: bytes) -> int:
    return count_byte(data, ord("\n")) or data.count(b"\r")


def _find_line_end(data: bytes | bytearray, limit: int) -> int:
    """Return the offset after the last line terminator before `limit`, or 0 if there is none."""
    return data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, max(limit - 1, 0)) + 1


def _build_row_end_finder(dialect: Dialect) -> _RowEndFinder:
    """Return a function that finds a line end outside quotes. A quote opens only at the start of a field."""
    if dialect.literal_quotes:
        return _find_line_end
    boundary = re.escape(dialect.delimiter.encode()) + (rb"\t\r\n" if dialect.delimiter == " " else rb"\r\n")
    padding = b"\0" if dialect.delimiter == " " else b" "
    quoted_field = rb'(?<![^%s])%s*+"(?:[^"]++|"")*+"' % (boundary, padding)
    balanced_text = re.compile(
        rb'(?:[^"%s]++|%s|(?<=[^%s])%s*+"|%s++(?!"))*+' % (padding, quoted_field, boundary, padding, padding)
    )
    # A single quotation mark after an ordinary character leaves the parser outside quotes, from any state.
    sync_point = re.compile(rb'[^"%s%s]"(?=[^"])' % (boundary, padding))

    def find_row_end(data: bytes | bytearray, limit: int) -> int:
        while (end := _find_line_end(data, limit)) and (last_quote := data.rfind(b'"', 0, end)) >= 0:
            sync_match = sync_point.search(data, max(last_quote - 4096, 0), end)
            balanced_match = balanced_text.match(data, sync_match.end() if sync_match else 0, end)
            assert balanced_match is not None
            limit = balanced_match.end()
            if limit == end:
                break
        return end

    return find_row_end
