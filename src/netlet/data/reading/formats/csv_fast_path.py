"""Read a large, clean delimited file in one Polars call, with a schema guessed from its first lines.

The general reader parses the first lines. Polars then parses the entire file with their dialect and their
numeric dtypes. If any row does not fit, the caller falls back to the general reader.
"""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from netlet.data.reading.formats.delimited import parse_with_polars
from netlet.data.reading.formats.dispatch import read_raw_table
from netlet.data.reading.raw_table import RawTable, ReadContext
from netlet.errors import InputError
from netlet.utils.log import capture_messages, replay_messages

MIN_FILE_BYTES = 1 << 20
# More than layout detection and type inference sample, so that they decide as they would on the entire file.
_HEAD_LINE_COUNT = 300


def try_fast_path(path: Path, context: ReadContext) -> RawTable | None:
    """Return the table with its plain numeric columns parsed, or None if the fast path does not apply."""
    if context.guess_schema is None or path.stat().st_size < MIN_FILE_BYTES:
        return None
    try:
        with path.open("rb") as file, capture_messages() as messages:
            head = read_raw_table(b"".join(islice(file, _HEAD_LINE_COUNT)), context)
    except InputError:
        return None
    if head.dialect is None:
        return None

    schema = context.guess_schema(head)
    expected_head = pl.DataFrame([column.cast(schema[column.name], strict=False) for column in head.frame])
    frame = parse_with_polars(path, head.dialect, schema)
    if frame is None or not frame.head(len(expected_head)).equals(expected_head):
        return None
    replay_messages(messages)
    return replace(head, frame=frame)
