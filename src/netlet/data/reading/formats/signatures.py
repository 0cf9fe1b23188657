"""The leading bytes that identify each file format."""

import re

PARQUET = b"PAR1\x15"
ARROW_FILE = b"ARROW1\0\0"
ARROW_STREAM = b"\xff\xff\xff\xff"
ZIP = b"PK\x03\x04"
NUMPY = b"\x93NUMPY"
XLS = b"\xd0\xcf\x11\xe0"
COLUMNAR = (PARQUET, ARROW_FILE, ARROW_STREAM)
BINARY = (*COLUMNAR, ZIP, NUMPY, XLS)

JSON_ARRAY_LINES = re.compile(rb'\s*\[\s*[-\d"][^\]\r\n,]*+,[^\]\r\n]*+\][ \r]*\n\[')
# A leading comment or code fence is invalid JSON, which the JSON parser reports best.
JSON = re.compile(
    rb'\s*+(?:(?://|/\*|```)[^\n]*+\s*+)*+(?:(?:\[\s*)?\{\s*["}]|\[\s*\[\s*[-\d"ntfN\[\]{])|'
    + JSON_ARRAY_LINES.pattern
)
UNSUPPORTED_DOCUMENTS = {
    "an HTML page": rb"(?i)\s*<(?:!doctype html|html|table)[\s>]",
    "an XML document": rb"<\?xml ",
    "a PDF document": rb"%PDF-",
    "a SQLite database": rb"SQLite format 3\0",
    "a Git LFS pointer": rb"version https://git-lfs",
}
TAR = re.compile(rb".{257}ustar(?:\0|  \0)", re.DOTALL)
# Each group is named for the standard library module that decompresses the format.
COMPRESSED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<lzma>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
UNSUPPORTED_ARCHIVES = {b"7z\xbc\xaf\x27\x1c": "7z", b"Rar!\x1a\x07": "RAR", b"\x04\x22\x4d\x18": "LZ4"}


def is_text(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has no signature of a binary or compressed format."""
    return not (
        head.startswith((*BINARY, *UNSUPPORTED_ARCHIVES)) or COMPRESSED.match(head) or TAR.match(head)
    )
