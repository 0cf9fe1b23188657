"""Read the input table of a trained model one chunk at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from netlet.data.encoding.encoder import Encoder
from netlet.data.encoding.shift import ShiftMonitor
from netlet.data.reading import ColumnType, Pieces, Revised, TableLocale, find_column
from netlet.data.reading.chunked_reader import get_copy_name
from netlet.utils import memory
from netlet.utils.log import suppress_messages
from netlet.utils.typing import Array
from netlet.workflows.options import PredictOptions

_MAX_CHUNK_BYTES = 96 << 20  # larger chunks are no faster
_MAX_UNCHUNKED_BYTES = 256 << 20  # a smaller table is faster to read at once than to sample and split
_BYTES_PER_VALUE = 32  # for each input or output of a row, including temporary copies

type Columns = dict[str, Any]  # equally long arrays or series, by name


class Batch(NamedTuple):
    """Consecutive input rows of a model."""

    features: Array  # encoded, of shape (row_count, feature_count); or images
    kept_columns: Columns  # copied to the output before the predictions
    target_values: Any = None  # for evaluation


type BatchSource = Callable[[], Iterator[Batch]]  # each call starts a new pass over the input


def retry_on_schema_change[Result](run_pass: Callable[[], Result]) -> Result:
    """Call `run_pass`, and again if a later chunk changed how the earlier chunks had to be parsed."""
    try:
        return run_pass()
    except Revised:  # the reader keeps the final schema, so the second pass cannot raise this
        return run_pass()


@dataclass(frozen=True)
class InputSchema:
    """How the input table of a model is parsed."""

    column_types: Mapping[str, ColumnType] | None  # None if the columns are matched by position
    # The number and date formats of the training table.
    locale: TableLocale = field(default_factory=TableLocale)


class ChunkedInput:
    """Read the table at `data_path` in chunks that fit `options.memory_limit`.

    `values_per_row` counts the features and outputs of a row. `target_types` holds the target column, if any.
    """

    def __init__(
        self,
        data_path: str,
        schema: InputSchema,
        values_per_row: int,
        options: PredictOptions,
        target_types: Mapping[str, ColumnType] | None = None,
    ) -> None:
        available_bytes = memory.resolve_memory_limit(options.memory_limit) // 2
        chunk_bytes = max(min(available_bytes, _MAX_CHUNK_BYTES), 1)
        self.target_types = dict(target_types or {})
        self.reader = Pieces(
            data_path,
            chunk_bytes,
            types=self.target_types | dict(schema.column_types) if schema.column_types else None,
            style=schema.locale,
            keep=options.keep,
            labels=self.target_types,
            **options.read_options,
        )
        if self.reader.table_bytes < min(available_bytes, _MAX_UNCHUNKED_BYTES):
            self.reader.piece_bytes = None
        self.kept_names = options.keep
        self._max_row_count = max(chunk_bytes // (_BYTES_PER_VALUE * values_per_row), 1)

    def iter_frames(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """Yield each chunk and its row offset. A table without rows has one empty chunk."""
        row_offset = 0
        for chunk in self.reader.iterate_frames():
            for frame in chunk.iter_slices(self._max_row_count) if chunk.height else [chunk]:
                yield frame, row_offset
                row_offset += frame.height

    def iter_encoded(self, encoder: Encoder) -> Iterator[tuple[pl.DataFrame, Array]]:
        """Yield each chunk and its features. Unseen categories and data shift are logged once, at the end."""
        unseen_counts, row_count = np.zeros(len(encoder.cardinalities), np.int64), 0
        monitor = encoder.shift_detector and ShiftMonitor(encoder.shift_detector)
        for frame, _ in self.iter_frames():
            with suppress_messages():
                X = encoder.encode(frame)
            unseen_counts, row_count = unseen_counts + encoder.count_unseen(X), row_count + len(X)
            if monitor:
                monitor.update(X)
            yield frame, X
        encoder.report_unseen(unseen_counts, row_count)
        if monitor:
            monitor.report()

    def drop_raw_copies(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` without the unparsed copies of the columns in `kept_names`."""
        copy_names = set(map(get_copy_name, frame.columns)) if self.kept_names else set()
        return frame.drop(copy_names.intersection(frame.columns))

    def create_batch(self, frame: pl.DataFrame, features: Array) -> Batch:
        """Return `features` with the kept columns and the target column of their chunk, `frame`."""
        column_names = self.drop_raw_copies(frame).columns if self.kept_names else []
        kept_names = (find_column(name, column_names) for name in self.kept_names)
        target_names = [find_column(name, frame.columns, "target column") for name in self.target_types]
        return Batch(
            features,
            {name: frame[get_copy_name(name)] for name in kept_names},
            frame[target_names[0]] if target_names else None,
        )
