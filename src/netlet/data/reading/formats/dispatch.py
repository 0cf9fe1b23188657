"""Select a file's reader by its leading bytes, so that standard input and any file extension work."""

import codecs
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from netlet.data.reading.formats.archives import check_zip_expansion, is_npz, open_decompressed
from netlet.data.reading.formats.columnar import build_raw_table, read_columnar
from netlet.data.reading.formats.delimited import read_delimited
from netlet.data.reading.formats.json_tables import read_json
from netlet.data.reading.formats.signatures import COLUMNAR, JSON, NUMPY, XLS, ZIP
from netlet.data.reading.limits import read_all
from netlet.data.reading.raw_table import RawTable, ReadContext, check_column_count, summarize_error
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LEGACY_ENCODINGS = ("cp1252", "cp932")


def read_raw_table(data: bytes, context: ReadContext) -> RawTable:
    """Read the table in a file's bytes, which may be compressed."""
    with translate_errors(), open_decompressed(file := io.BytesIO(data), context.options.member) as stream:
        return _read_by_signature(data if stream is file else read_all(stream), context)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert the errors that parsers raise on a corrupt file to `InputError`.

    The parsers have no common base class for them, and a Rust panic is not even an `Exception`.
    """
    try:
        yield
    except InputError, Warning:
        raise
    except UnicodeError as error:
        raise InputError(f"{error}; specify the file's encoding with {format_option('encoding')}") from None
    except MemoryError:
        raise InputError("reading it needs more memory than is available") from None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"it is corrupt, or is not a table ({summarize_error(error)})") from error


def _read_by_signature(data: bytes, context: ReadContext) -> RawTable:
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(ZIP) else None
    if archive:
        check_zip_expansion(archive.infolist())
    if data.startswith(NUMPY) or (archive and is_npz(archive)):
        return build_raw_table(_read_arrays(data))
    if archive or data.startswith(XLS):
        from netlet.data.reading.formats.workbook import read_workbook  # its XML modules are slow to import

        return read_workbook(data, archive, context)
    if context.options.sheet:
        raise InputError(f"{format_option('sheet')} was given, but this is not a workbook")
    if data.startswith(COLUMNAR):
        return build_raw_table(read_columnar(data))
    data = b"".join(transcode_to_utf8([data], context))
    return read_json(data, context) if JSON.match(data) else read_delimited(data, context)


def transcode_to_utf8(chunks: Iterable[bytes], context: ReadContext) -> Iterator[bytes]:
    """Yield `chunks` as UTF-8. The encoding is detected from the first chunk that is not plain ASCII."""
    encoding, decoder, is_first_chunk = context.options.encoding, None, True
    for chunk in chunks:
        if (
            not encoding
            and chunk.isascii()
            and not (is_first_chunk and re.search(rb"[\0-\x08]", chunk[:4096]))
        ):
            yield chunk
        else:
            encoding = encoding or _detect_encoding(chunk)
            try:
                "".encode(encoding)  # also rejects non-text codecs such as `hex`
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
            except LookupError:
                raise InputError(
                    f"{format_option('encoding', encoding, quote=True)} is not a known encoding"
                ) from None
            yield decoder.decode(chunk).removeprefix("\ufeff" * is_first_chunk).encode()
        is_first_chunk = False
    if decoder:
        yield decoder.decode(b"", final=True).encode()


def _detect_encoding(data: bytes) -> str:
    import chardet

    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_UNICODE_ENCODINGS + _LEGACY_ENCODINGS,
        compat_names=False,
    ).get("encoding")
    if encoding is None:
        raise InputError("it is not text, a workbook, or Parquet, Arrow or NumPy data")
    if encoding not in _UNICODE_ENCODINGS:
        log_message(f"decoded the text as {encoding}; if that is incorrect, pass {format_option('encoding')}")
    return "utf-8" if encoding == "ascii" else encoding


def _read_arrays(data: bytes) -> pl.DataFrame:
    """Read a `.npy` or `.npz` file. In a `.npz`, a vector `y` and a matrix `X` give y, X_1, X_2, ..."""
    import numpy as np

    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    arrays = {"column": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    columns: dict[str, np.ndarray] = {}
    for key, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.ndim == 0 or array.size == 0:
            raise InputError(f"the array {key!r} has no rows")
        if len(array) != len(first_array := next(iter(arrays.values()))):
            raise InputError(
                f"the array {key!r} has {len(array):,} rows, and the first has {len(first_array):,}"
            )
        if array.dtype.kind == "c":
            raise InputError(f"the array {key!r} holds complex numbers")
        check_column_count(array.size // len(array))
        if array.dtype.names:
            columns |= {name: array[name] for name in array.dtype.names}
        elif array.size == len(array) and array is not loaded:
            columns[key] = array.ravel()
        else:
            columns |= {f"{key}_{j + 1}": values for j, values in enumerate(array.reshape(len(array), -1).T)}
    dtype_by_kind = {"S": "U", "M": "datetime64[us]", "m": "timedelta64[us]"}
    frame = pl.DataFrame(
        pl.Series(name, values.astype(dtype_by_kind.get(values.dtype.kind, values.dtype.newbyteorder("="))))
        for name, values in columns.items()
    )
    # NumPy's text may hold invalid code points. Polars validates UTF-8 only in a cast from Binary.
    return pl.DataFrame(
        [column.cast(pl.Binary).cast(pl.String) if column.dtype == pl.String else column for column in frame]
    )
