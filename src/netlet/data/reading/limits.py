"""Limits on input size, checked before the memory is allocated. `docs/reference/reading.md` lists them."""

import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from netlet.data.reading.formats.signatures import JSON, is_text
from netlet.errors import InputError

MAX_LINE_BYTES = 32 << 20
MAX_JSON_LINE_BYTES = 512 << 20  # a JSON document is often a single line
MAX_JSON_DEPTH = 200  # enforced by the parser, jiter
MAX_SHEET_CELLS = 100_000_000  # also enforced by python-calamine
MAX_SPARSE_CELLS = 10_000_000  # rows times columns of a sheet or JSON table that is almost empty
CHUNK_BYTES = 1 << 20


def check_file_lines(path: Path) -> None:
    """Check the line lengths of an uncompressed text file. It is read in full only if samples of it fail."""
    with path.open("rb") as file:
        max_line_bytes = _get_line_limit(file.read(4096))
        stride = max_line_bytes // 4
        for offset in range(stride, path.stat().st_size - 2 * stride, stride) if stride else ():
            file.seek(offset)
            if not file.readline(min(stride, CHUNK_BYTES)).endswith(b"\n"):
                file.seek(0)
                deque(read_chunks(file), maxlen=0)
                return


def read_chunks(stream: IO[bytes], chunk_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the contents of `stream` in chunks, and check the line lengths if it is text.

    A chunk of text without NUL bytes is extended to the next line end, so that no character is split.
    """
    max_line_bytes, open_line_bytes = None, 0
    while chunk := stream.read(chunk_bytes):
        if max_line_bytes is None:
            max_line_bytes = _get_line_limit(chunk)
        if max_line_bytes:
            if b"\0" not in chunk[:4096]:
                chunk += stream.readline(1 << 16)
            open_line_bytes = _check_lines(chunk, open_line_bytes, max_line_bytes)
        yield chunk


def read_all(stream: IO[bytes]) -> bytes:
    """Read `stream` to its end, and check the line lengths if it is text."""
    buffer = io.BytesIO()  # unlike `join`, this needs no second copy of the data
    buffer.writelines(read_chunks(stream))
    return buffer.getvalue()


def _get_line_limit(head: bytes) -> int:
    """Return the maximum line length for a file that starts with `head`, or 0 for a binary format."""
    if not is_text(head):
        return 0
    text = head[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")  # in any Unicode encoding
    return MAX_JSON_LINE_BYTES if JSON.match(text) else MAX_LINE_BYTES


def _check_lines(data: bytes, open_line_bytes: int, max_line_bytes: int) -> int:
    """Return the length of the unterminated last line. `open_line_bytes` of the first line precede `data`."""
    line_start = -open_line_bytes
    while True:
        window = max(line_start, 0), line_start + max_line_bytes + 1
        if not (next_start := data.rfind(b"\n", *window) + 1 or data.rfind(b"\r", *window) + 1):
            break
        line_start = next_start
    if len(data) - line_start > max_line_bytes:
        raise InputError(f"it has a line longer than the limit of {max_line_bytes >> 20} MiB")
    return len(data) - line_start
