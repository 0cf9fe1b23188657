"""Write a table of results, so that a spreadsheet cannot mistake any of its text for a formula."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.datatypes import DataTypeClass

from netlet.errors import InputError
from netlet.utils.atomic_write import StrPath, check_suffix, write_atomically
from netlet.utils.log import log_message

_FORMULA_PREFIX = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
# Text after a leading sign that has no function call, operator, or link to another sheet or program.
_SIGNED_LITERALS = (
    r"[+\-/]*",  # signs alone: `-`, `++`, `+/-`
    r"[$€£¥]?[.,]?\d[\d.,]*[eE][+-]?\d+",  # a number with an exponent
    r"-* *[\p{L}\p{M}\p{N}\p{Sc}_ .,:%°]+",  # a number, a time offset or words: `-5 kg`, `-03:00`, `+ve`
)
_SIGNED_LITERAL = rf"^ *[+-](?:{'|'.join(_SIGNED_LITERALS)}) *$"
_PHONE_NUMBER = r"^ *\+(?:[ ()./-]*[0-9]){7,15}(?: *(?:x|ext\.?) *[0-9]+)? *$"
_CELL_REFERENCE = r"(?:^|[^\w.])\$?[A-Za-z]{1,3}\$?[0-9]+\b"


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: StrPath | None = None) -> None:
    """Write CSV to standard output (`None` or "-") or to a file; a `.parquet` file gets Parquet.

    The table may be an iterable of chunks, which are streamed. In CSV, text that a spreadsheet would run
    as a formula gains a leading apostrophe, and a message says so. Parquet is exact. A file is replaced
    atomically. A failed write, such as on a full disk, raises `InputError`.
    """
    frames = iter([table] if isinstance(table, pl.DataFrame) else table)
    if path is None or path == "-":
        with _open_standard_output() as file:
            _write_text(frames, file, ",")
        return
    path = Path(path)
    suffix = path.suffix.lower()
    check_table_suffix(path)
    with write_atomically(path) as temporary_path, _unwrap_io_errors(), temporary_path.open("wb") as file:
        if suffix in {".parquet", ".pq"}:
            _write_parquet(frames, file, temporary_path.parent)
        else:
            _write_text(frames, file, "\t" if suffix == ".tsv" else ",")


def check_table_suffix(path: StrPath) -> None:
    """Raise `InputError` if the suffix of `path` names a format that `write_table` does not write."""
    check_suffix(path, "a table", [".csv", ".tsv", ".txt", ".parquet", ".pq"])


def print_json_lines(frames: Iterable[pl.DataFrame]) -> None:
    """Write one JSON object for each row to standard output."""
    with _open_standard_output() as file:
        for frame in frames:
            pl.DataFrame(map(_convert_to_json_types, frame)).write_ndjson(file)


@contextmanager
def _open_standard_output() -> Iterator[IO[Any]]:
    """Yield the binary stream, for UTF-8 in any locale. A write error other than EPIPE is an `InputError`."""
    try:
        with _unwrap_io_errors():
            sys.stdout.flush()
            yield getattr(sys.stdout, "buffer", sys.stdout)
            sys.stdout.flush()
    except OSError as error:
        if isinstance(error, BrokenPipeError) or "broken pipe" in str(error).lower():
            raise
        raise InputError(f"cannot write to standard output: {error.strerror or error}") from error


@contextmanager
def _unwrap_io_errors() -> Iterator[None]:
    """Raise an `OSError` with its errno, where Polars reports one only in the text of its own exception."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if match := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(
                int(match[1]), os.strerror(int(match[1])) if os.name == "posix" else error
            ) from error
        raise


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes], directory: Path) -> None:
    """Write Parquet. Chunks are buffered in `directory`: a later one may widen integers to floats."""
    first, scans = next(frames), []
    if (second := next(frames, None)) is None:
        first.write_parquet(file)
        return
    for index, frame in enumerate(chain([first, second], frames)):
        frame.write_ipc(chunk_path := directory / f"{index}.arrow")
        scans.append(pl.scan_ipc(chunk_path, glob=False, hive_partitioning=False))
    pl.concat(scans, how="vertical_relaxed", parallel=False).sink_parquet(file)


def _convert_to_json_types(column: pl.Series) -> pl.Series:
    """Return `column` with binary values as hexadecimal text and maps as lists of entries, at any depth."""

    def convert_values(values: pl.Expr, dtype: pl.DataType | DataTypeClass) -> pl.Expr:
        match dtype:
            case pl.Binary():
                return values.bin.encode("hex")
            case pl.Map(key=key, value=value):
                return convert_values(values.map.entries(), pl.List(pl.Struct({"key": key, "value": value})))
            case pl.Array(inner=inner):
                return convert_values(values.arr.to_list(), pl.List(inner))
            case pl.List(inner=inner):
                return values.list.eval(convert_values(pl.element(), inner))
            case pl.Struct(fields=fields) if fields:
                return values.struct.with_fields(convert_values(pl.field(f.name), f.dtype) for f in fields)
        return values

    if not (column.dtype.is_nested() or column.dtype == pl.Binary):
        return column
    return column.to_frame().select(convert_values(pl.first(), column.dtype)).to_series()


def _convert_to_csv_type(column: pl.Series) -> pl.Series:
    """Return `column` with durations in ISO 8601, binary values in hex, and nested values in JSON."""
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    column = _convert_to_json_types(column)
    if not column.dtype.is_nested():
        return column
    objects = column.to_frame("v").to_struct().struct.json_encode()
    return objects.str.strip_prefix('{"v":').str.strip_suffix("}").set(column.is_null(), None)


def _find_formulas(texts: pl.Series) -> pl.Series:
    """Return the mask of the `texts` that a spreadsheet would run as formulas."""
    is_formula = texts.str.contains(_FORMULA_PREFIX)
    if not is_formula.any():
        return is_formula
    is_literal = texts.str.contains(_SIGNED_LITERAL) & ~texts.str.contains(_CELL_REFERENCE)
    return is_formula & ~is_literal & ~texts.str.contains(_PHONE_NUMBER)


def _write_text(frames: Iterator[pl.DataFrame], file: IO[Any], separator: str) -> None:
    """Write delimited text, escaping formulas in the values and in the column names."""
    escaped_count, example = 0, ""

    def format_column(column: pl.Series) -> pl.Series:
        nonlocal escaped_count, example
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return _convert_to_csv_type(column)
        texts = column.cast(pl.String)
        if not (is_formula := _find_formulas(texts)).any():
            return texts
        formulas = texts.filter(is_formula)
        escaped_count, example = escaped_count + len(formulas), example or formulas[0]
        return ("'" + texts).zip_with(is_formula, texts)

    names = None
    for frame in frames:
        is_first_frame = names is None
        names = format_column(pl.Series(frame.columns, dtype=pl.String)) if names is None else names
        columns = [format_column(column).alias(name) for name, column in zip(names, frame, strict=True)]
        pl.DataFrame(columns).write_csv(file, separator=separator, include_header=is_first_frame)
    if escaped_count:
        log_message(
            f"escaped {escaped_count:,} cell(s) that a spreadsheet would run as a formula, such as "
            f"{example[:40]!r}, with a leading apostrophe; Parquet output is exact"
        )
