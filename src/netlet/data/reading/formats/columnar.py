"""Read Parquet and Arrow IPC (Feather) files, entirely or in batches."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import polars as pl

from netlet.data.expansion import check_expansion
from netlet.data.reading.formats.arrow import (
    convert_arrow_table,
    find_pandas_categoricals,
    normalize_zone,
    restore_index,
)
from netlet.data.reading.formats.signatures import ARROW_FILE, PARQUET
from netlet.data.reading.raw_table import RawTable, check_column_count
from netlet.utils.log import log_message

_FIXED_WIDTH_VALUE_BYTES, _VARIABLE_WIDTH_VALUE_BYTES = 10, 24  # measured peak memory
_UNITS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_VALID_DAYS = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31, counted from 1970-01-01
_STDERR_LOCK = Lock()
_MIN_VALUE_BYTES = 2  # of a value in delimited text; run-length encoding stores one in far less


def read_columnar(data: bytes) -> pl.DataFrame:
    """Read the entire Parquet or Arrow IPC file that `data` holds."""
    if not data.startswith(PARQUET):
        schema, batches = _open_ipc(data)
        return _convert_batches(schema, list(batches))
    with suppress(NotImplementedError), _open_parquet(data) as parquet:  # PyArrow lacks Polars' Int128
        if _needs_conversion(parquet.schema_arrow):
            return _convert_batches(parquet.schema_arrow, parquet.read().to_batches())
    with _suppress_panic_output():
        return pl.read_parquet(data)


def read_columnar_batches(path: Path, memory_bytes: int) -> Iterator[pl.DataFrame]:
    """Read a Parquet or Arrow IPC file in frames that each take about `memory_bytes`."""
    yield from (_read_parquet_batches if _is_parquet(path) else _read_ipc_batches)(path, memory_bytes)


def estimate_columnar_bytes(path: Path) -> int:
    """Estimate the peak memory of reading an entire Parquet or Arrow IPC file."""
    if _is_parquet(path):
        try:
            with _open_parquet(path) as parquet:
                row_count, row_bytes = parquet.metadata.num_rows, _estimate_row_bytes(parquet.schema_arrow)
        except NotImplementedError:
            row_count, row_bytes = _measure_with_polars(path)
        return int(2 * path.stat().st_size + row_count * row_bytes)
    schema, batches = _open_ipc(path)
    return sum(2 * batch.nbytes + len(batch) * _estimate_row_bytes(schema) for batch in batches)


def build_raw_table(frame: pl.DataFrame) -> RawTable:
    """Return the columns of `frame`, with the field `b` of a struct `a` as the column `a.b`."""
    check_column_count(frame.width)
    while structs := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    frame = restore_index(frame)
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.Date | pl.Datetime):
            units_per_day = _UNITS_PER_DAY[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
            is_valid = (frame[name].to_physical() // units_per_day).is_between(*_VALID_DAYS)
            if not is_valid.all():  # databases store an infinite date as the largest integer
                log_message(
                    f"column {name!r} has dates outside the years 1 to 9999, which are read as missing"
                )
                frame = frame.with_columns(pl.when(is_valid).then(frame[name]))
    return RawTable(frame.columns, frame, is_record_format=True)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET


def _open_source(source: Path | bytes) -> tuple[Any, int]:
    """Return a PyArrow file over `source`, and its size in bytes."""
    import pyarrow as pa

    file = pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(str(source))
    return file, file.size()


def _open_parquet(source: Path | bytes) -> Any:
    """Open a `ParquetFile`, and check the sizes that its footer declares."""
    import pyarrow.parquet

    file, file_bytes = _open_source(source)
    parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    groups = _get_row_groups(parquet)
    check_column_count(parquet.metadata.num_columns)
    row_count = max(parquet.metadata.num_rows, sum(group.num_rows for group in groups))
    value_bytes = _MIN_VALUE_BYTES * row_count * max(parquet.metadata.num_columns, 1)
    check_expansion(max(value_bytes, sum(group.total_byte_size for group in groups)), file_bytes)
    return parquet


def _scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def _read_parquet_slice(path: Path, offset: int, row_count: int) -> pl.DataFrame:
    with _suppress_panic_output():
        return _scan_parquet(path).slice(offset, row_count).collect()


@contextmanager
def _suppress_panic_output() -> Iterator[None]:
    """Buffer standard error and discard it on failure: Rust prints a panic before Python receives it."""
    with _STDERR_LOCK, ExitStack() as stack:
        try:
            stderr = stack.enter_context(open(os.dup(2), "wb"))
            buffer = stack.enter_context(TemporaryFile())
        except OSError:  # the process has no standard error, or no temporary directory
            yield
            return
        os.dup2(buffer.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
        buffer.seek(0)
        stderr.write(buffer.read())


def _measure_with_polars(path: Path) -> tuple[int, int]:
    """Return the row count and the memory per row of a Parquet file with a type that PyArrow lacks."""
    with _suppress_panic_output():
        scan = _scan_parquet(path)
        return scan.select(pl.len()).collect().item(), _VARIABLE_WIDTH_VALUE_BYTES * len(
            scan.collect_schema()
        )


def _get_row_groups(parquet: Any) -> list[Any]:
    return [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]


def _needs_conversion(schema: Any) -> bool:
    """Return whether a Parquet file needs `convert_arrow_table`. If not, Polars reads it faster."""
    import pyarrow as pa

    def has_unsupported_type(field: Any) -> bool:
        arrow_type = field.type
        if pa.types.is_struct(arrow_type):
            return bool(field.metadata) or any(map(has_unsupported_type, arrow_type))
        return bool(
            isinstance(arrow_type, pa.BaseExtensionType)
            or b"ARROW:extension:name" in (field.metadata or {})
            or pa.types.is_decimal256(arrow_type)
            or (
                pa.types.is_timestamp(arrow_type)
                and arrow_type.tz
                and normalize_zone(arrow_type.tz) != arrow_type.tz
            )
            or (field.name in categorical_names and not pa.types.is_dictionary(arrow_type))
        )

    categorical_names = find_pandas_categoricals((schema.metadata or {}).get(b"pandas"))
    return any(map(has_unsupported_type, schema))


def _estimate_row_bytes(schema: Any) -> int:
    """Estimate the memory for one row, apart from its long strings."""
    import pyarrow as pa

    fixed_width_count = sum(map(pa.types.is_primitive, schema.types))
    variable_width_count = len(schema) - fixed_width_count
    return fixed_width_count * _FIXED_WIDTH_VALUE_BYTES + variable_width_count * _VARIABLE_WIDTH_VALUE_BYTES


def _read_parquet_batches(path: Path, memory_bytes: int) -> Iterator[pl.DataFrame]:
    """Yield batches with Polars, which is faster, or with PyArrow, which can stream a large row group."""
    try:
        parquet = _open_parquet(path)
    except NotImplementedError:
        row_count, row_bytes = _measure_with_polars(path)
        step = max(memory_bytes // row_bytes, 1)
        yield from (_read_parquet_slice(path, start, step) for start in range(0, row_count or 1, step))
        return
    with parquet:
        schema, groups = parquet.schema_arrow, _get_row_groups(parquet)
        sample = next(parquet.iter_batches(100, use_threads=False), None)
        if not sample:
            yield _convert_batches(schema, [])
            return
        stored_row_bytes = max(group.total_byte_size / group.num_rows for group in groups if group.num_rows)
        row_bytes = _estimate_row_bytes(schema) + int(max(stored_row_bytes, sample.nbytes / len(sample)))
        batch_rows = max(int(memory_bytes / row_bytes), 1)
        if _needs_conversion(schema) or max(group.num_rows for group in groups) > 2 * batch_rows:
            for batch in parquet.iter_batches(batch_rows):
                yield _convert_batches(schema, [batch])
            return
    start = end = 0
    for index, group in enumerate(groups, 1):  # entire groups or halves, to limit repeated decoding
        end += group.num_rows
        if end > start and (index == len(groups) or end + groups[index].num_rows - start > batch_rows):
            step = end - start if end - start <= batch_rows else (end - start + 1) // 2
            for offset in range(start, end, step):
                yield _read_parquet_slice(path, offset, min(step, end - offset))
            start = end


def _open_ipc(source: Path | bytes) -> tuple[Any, Iterator[Any]]:
    """Return the schema and the record batches of an Arrow IPC file or stream."""
    import pyarrow as pa

    file, file_bytes = _open_source(source)
    is_file_format = file.read(len(ARROW_FILE)) == ARROW_FILE
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file_format else pa.ipc.open_stream(file)

    def read_batches() -> Iterator[Any]:
        expanded_bytes = 0
        with file:
            for batch in (
                map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader
            ):
                batch.validate()
                expanded_bytes += max(batch.nbytes, _MIN_VALUE_BYTES * len(batch) * batch.num_columns)
                check_expansion(expanded_bytes, file_bytes)
                yield batch

    return reader.schema, read_batches()


def _read_ipc_batches(path: Path, memory_bytes: int) -> Iterator[pl.DataFrame]:
    schema, batches = _open_ipc(path)
    pending: list[Any] = []
    pending_bytes = 0.0
    for batch in batches:
        row_bytes = _estimate_row_bytes(schema) + 2 * batch.nbytes / max(len(batch), 1)
        batch_rows = max(int(memory_bytes / max(row_bytes, 1)), 1)
        for offset in range(0, len(batch), batch_rows):
            rows = batch.slice(offset, batch_rows)
            if pending and pending_bytes + len(rows) * row_bytes > memory_bytes:
                yield _convert_batches(schema, pending)
                pending, pending_bytes = [], 0.0
            pending.append(rows)
            pending_bytes += len(rows) * row_bytes
    yield _convert_batches(schema, pending)


def _convert_batches(schema: Any, batches: list[Any]) -> pl.DataFrame:
    import pyarrow as pa

    table = pa.Table.from_batches(batches, schema)
    table.validate(full=True)  # Polars trusts the offsets, indices and UTF-8 that it receives
    return convert_arrow_table(table)
