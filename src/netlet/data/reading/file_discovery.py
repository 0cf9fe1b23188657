"""Find the input files of a table from a file path, a directory, a glob pattern or a pipe."""

import glob
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from netlet.data.reading.limits import CHUNK_BYTES, read_chunks
from netlet.errors import InputError
from netlet.utils.atomic_write import StrPath

_GLOB_CHARACTER = re.compile(r"[*?\[]")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMAT_MARKERS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


class InputFile(NamedTuple):
    """One file of a table."""

    name: str  # used in messages
    source: Path | bytes
    partition_values: dict[str, str | None]  # by column name, from Hive directories such as `year=2025`


def find_input_files(path: StrPath) -> list[Path]:
    """Return the files of `path` in natural sort order.

    `path` is a file, a directory, which is searched recursively, or a glob pattern. Hidden files, marker
    files such as `_SUCCESS`, and checksum files are excluded.
    """
    expanded_path = Path(path).expanduser()
    if path == "-" or not (os.path.isdir(expanded_path) or _is_glob(expanded_path)):
        return [expanded_path]
    base = _get_literal_prefix(expanded_path)
    pattern = str(expanded_path.relative_to(base))
    matches = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]
    with add_file_context(str(path)):
        all_files = {file for match in matches for file in _walk_files(match)}
        files = [file for file in all_files if not any(map(_is_hidden, file.relative_to(base).parts))]
        if not files:
            raise InputError(
                "the directory has no files" if base == expanded_path else "no file has that name or pattern"
            )
        _check_table_format(base, files)
    return sorted(files, key=_get_natural_sort_key)


def _check_table_format(base: Path, files: list[Path]) -> None:
    """Reject the files of a table format whose log says which files, and which of their rows, are current."""
    root = base.absolute()
    while root != root.parent and ("=" in root.name or root.name == "data"):  # a partition of such a table
        root = root.parent
    directories = {
        directory
        for parent in {file.parent for file in files}
        for directory in (parent / "_").absolute().parents
    }
    for directory in sorted(directory for directory in directories if directory.is_relative_to(root)):
        for marker, table_format in _TABLE_FORMAT_MARKERS.items():
            if any(directory.glob(marker)):
                raise InputError(
                    f"it holds files of {table_format} table, which include removed and replaced rows; "
                    "export the current version to Parquet, or pass it to netlet as a data frame"
                )


def list_input_files(path: StrPath, required_names: Collection[str]) -> list[InputFile]:
    """Return the files of `path` with their Hive partition values.

    A directory `key=value` defines a column if it is below `path`, or if `key` is in `required_names`.
    """
    base = _get_literal_prefix(Path(path).expanduser())
    input_files = []
    for file in find_input_files(path):
        partition_values: dict[str, str | None] = {}
        for directory in file.parents[::-1]:
            key, separator, value = directory.name.partition("=")
            if key and separator and (base in directory.parents or unquote(key) in required_names):
                partition_values[unquote(key)] = None if value == _HIVE_NULL else unquote(value)
        name = "standard input" if path == "-" else str(path if file == base else file)
        input_files.append(InputFile(name, file, partition_values))
    return input_files


def is_pipe(path: StrPath) -> bool:
    """Return whether `path` can be read only once, like standard input ("-") or a FIFO."""
    file = os.path.expanduser(path)
    return path == "-" or (os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file))


def buffer_pipe(path: StrPath, max_bytes: int | None, create_spill_path: Callable[[], Path]) -> Path | bytes:
    """Read a pipe to its end, and return its contents or, from `max_bytes` on, the path of a copy on disk."""
    with nullcontext(sys.stdin.buffer) if path == "-" else open(os.path.expanduser(path), "rb") as pipe:
        buffer = io.BytesIO()
        chunks = read_chunks(pipe, min(max(max_bytes or CHUNK_BYTES, 4096), CHUNK_BYTES))
        for chunk in chunks:
            buffer.write(chunk)
            if max_bytes is not None and buffer.tell() >= max_bytes:
                break
        else:
            return buffer.getvalue()
        spill_path = create_spill_path()
        with spill_path.open("wb") as file:
            file.write(buffer.getvalue())
            file.writelines(chunks)
    return spill_path


@contextmanager
def add_file_context(file_name: str) -> Iterator[None]:
    """Re-raise `OSError` and `InputError` as an `InputError` whose message starts with `file_name`."""
    try:
        yield
    except (OSError, InputError) as error:
        raise InputError(f"cannot read {file_name}: {getattr(error, 'strerror', None) or error}") from None


def _is_glob(path: Path) -> bool:
    return bool(_GLOB_CHARACTER.search(str(path))) and not os.path.lexists(path)


def _get_literal_prefix(path: Path) -> Path:
    """Return `path` or its nearest ancestor that is not a glob pattern."""
    return next(prefix for prefix in (path, *path.parents) if not _is_glob(prefix))


def _walk_files(path: Path) -> Iterator[Path]:
    """Yield the file `path`, or the files under it. Hidden directories and symlink cycles are skipped."""

    def raise_error(error: OSError) -> None:
        raise error

    if not path.is_dir():
        yield path
        return
    for directory, subdirectories, file_names in os.walk(path, onerror=raise_error, followlinks=True):
        ancestors = {os.path.realpath(ancestor) for ancestor in (Path(directory), *Path(directory).parents)}
        subdirectories[:] = [
            name
            for name in subdirectories
            if not _is_hidden(name) and os.path.realpath(Path(directory, name)) not in ancestors
        ]
        yield from (Path(directory, name) for name in file_names)


def _is_hidden(name: str) -> bool:
    is_marker = name.startswith("_") and "=" not in name
    return is_marker or name.startswith((".", "~$")) or name.endswith((".crc", "_$folder$"))


def _get_natural_sort_key(path: Path) -> tuple[list[list[str | int]], Path]:
    """Return a key that compares runs of digits numerically, so that `part-2` precedes `part-10`."""
    token_lists = (re.split("([0-9]+)", name.casefold()) for name in path.parts)
    return [
        [int(token) if i % 2 else token for i, token in enumerate(tokens)] for tokens in token_lists
    ], path
