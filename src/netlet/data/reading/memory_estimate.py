"""Estimate the memory that reading a file takes, from its size and its first bytes."""

import zipfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from netlet.data.expansion import EXPANSION_THRESHOLD_BYTES, MAX_EXPANSION_RATIO
from netlet.data.reading.formats.archives import check_zip_expansion, open_decompressed
from netlet.data.reading.formats.columnar import estimate_columnar_bytes
from netlet.data.reading.formats.dispatch import translate_errors
from netlet.data.reading.formats.signatures import BINARY, COLUMNAR, JSON, ZIP
from netlet.data.reading.limits import check_file_lines, read_chunks

_HEAD_BYTES = 1 << 18
_JSON_LINE_BYTES = 1 << 22  # a longer first line is treated as a JSON document, not as JSON Lines
# A file that exceeds the expansion limit from its start does so within this many compressed bytes.
_SAMPLE_BYTES = EXPANSION_THRESHOLD_BYTES // MAX_EXPANSION_RATIO
# Measured peak memory, in bytes.
_MEMORY_PER_TEXT_BYTE = 2
_MEMORY_PER_TEXT_FIELD = 24
_MEMORY_PER_JSON_BYTE = 6
_MEMORY_PER_BINARY_BYTE = 4


class FileInfo(NamedTuple):
    """The leading bytes and the size of a file, after any decompression."""

    head: bytes
    size: int  # an estimate if `is_compressed`
    is_compressed: bool


def inspect_file(path: Path, member: str | None) -> FileInfo:
    """Describe a file, or the `member` of an archive, and reject it if its start exceeds a limit."""
    status = path.stat()
    return _inspect_version(path.absolute(), member, status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@lru_cache(maxsize=4)  # one read inspects a file many times, and bz2 and xz are slow
def _inspect_version(path: Path, member: str | None, file_bytes: int, *_timestamps: int) -> FileInfo:
    with path.open("rb") as file, translate_errors(), open_decompressed(file, member) as stream:
        start, head = file.tell(), stream.read(_HEAD_BYTES)
        if JSON.match(head) and b"\n" not in head:
            head += stream.readline(_JSON_LINE_BYTES) + stream.read(64)
        if stream is file:
            check_file_lines(path)
            return FileInfo(head, file_bytes, False)
        stream.seek(0)
        expanded_bytes = 0
        for chunk in read_chunks(stream):
            expanded_bytes += len(chunk)
            if (compressed_bytes := file.tell() - start) > _SAMPLE_BYTES:
                return FileInfo(head, expanded_bytes * file_bytes // compressed_bytes, True)
        return FileInfo(head, expanded_bytes, True)


def estimate_memory(path: Path, member: str | None) -> int:
    """Estimate the peak memory, in bytes, of reading the entire file."""
    head, size, is_compressed = inspect_file(path, member)
    if head.startswith(COLUMNAR) and not is_compressed:
        with translate_errors():
            return estimate_columnar_bytes(path)
    if head.startswith(ZIP) and not is_compressed:
        with translate_errors(), zipfile.ZipFile(path) as archive:
            check_zip_expansion(archive.infolist())
            size = sum(entry.file_size for entry in archive.infolist())
    return int(
        size * (_MEMORY_PER_BINARY_BYTE if head.startswith(BINARY) else estimate_text_memory_ratio(head))
    )


def estimate_text_memory_ratio(head: bytes) -> float:
    """Estimate the peak memory per byte of a text that starts with `head`. Short fields increase it."""
    if JSON.match(head):
        return _MEMORY_PER_JSON_BYTE
    field_count = head.count(b"\n") + (max(map(head.count, b",;\t|")) or head.count(b" "))
    return _MEMORY_PER_TEXT_BYTE + _MEMORY_PER_TEXT_FIELD * field_count / max(len(head), 1)
