"""Read IDX, the format of MNIST: two zero bytes, a type code, the number of axes, the shape, the data."""

import gzip
import io
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet.data.expansion import check_expansion
from netlet.errors import InputError
from netlet.utils.atomic_write import StrPath

_CHUNK_BYTES = 1 << 20
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}  # all big-endian


def read_idx(path: StrPath) -> NDArray[Any]:
    """Return the array in a plain or gzipped IDX file. MNIST's images are uint8, of shape (n, 28, 28)."""
    try:
        data = Path(path).read_bytes()
        return _parse_idx(_decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except (EOFError, OSError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _decompress(compressed: bytes) -> bytes:
    buffer = io.BytesIO()
    with gzip.open(source := io.BytesIO(compressed)) as stream:
        while buffer.write(stream.read(_CHUNK_BYTES)):
            check_expansion(buffer.tell(), source.tell())
    return buffer.getvalue()


def _parse_idx(data: bytes) -> NDArray[Any]:
    if len(data) < 4 or data[:2] != b"\0\0" or data[2] not in _DTYPES:
        raise ValueError("it is not an IDX file")
    dtype, header_size = np.dtype(_DTYPES[data[2]]), 4 + 4 * data[3]
    if len(data) < header_size:
        raise ValueError("its header is truncated")
    shape = tuple(np.frombuffer(data[4:header_size], ">u4").tolist())
    expected_size, size = math.prod(shape) * dtype.itemsize, len(data) - header_size
    if size != expected_size:
        raise ValueError(f"its shape {shape} needs {expected_size:,} bytes, got {size:,}")
    return np.frombuffer(data, dtype.newbyteorder(">"), offset=header_size).reshape(shape).astype(dtype)
