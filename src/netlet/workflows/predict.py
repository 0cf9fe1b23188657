"""Produce output rows from a saved model: predictions, learned features or generated samples."""

from collections.abc import Callable, Iterator
from typing import cast

import polars as pl

from netlet.data.writing import write_table
from netlet.errors import InputError
from netlet.utils.typing import Array
from netlet.workflows.chunked_input import BatchSource, Columns, retry_on_schema_change
from netlet.workflows.options import DEFAULT_PREDICT_OPTIONS, DEFAULT_SEED, PredictOptions
from netlet.workflows.predictor import Sampler, Transformer, load_predictor, number_columns

type FrameSource = Callable[[], Iterator[pl.DataFrame]]
"""Each call yields the output in chunks. If it raises `Revised`, discard the chunks and call it again."""


def predict_rows(
    model_path: str, data_path: str, options: PredictOptions = DEFAULT_PREDICT_OPTIONS
) -> FrameSource:
    """Return the predictions for each row or image at `data_path`."""
    predictor = load_predictor(model_path, "predict", options)
    return _map_batches(predictor.open_input(data_path, "predict"), predictor.predict_columns)


def transform_rows(
    model_path: str, data_path: str, options: PredictOptions = DEFAULT_PREDICT_OPTIONS
) -> FrameSource:
    """Return the learned representation of each row at `data_path`."""
    transformer = cast(Transformer, load_predictor(model_path, "transform", options))
    return _map_batches(
        transformer.open_input(data_path, "transform"),
        lambda features: number_columns("feature", transformer.transform_encoded(features)),
    )


def sample_rows(
    model_path: str,
    row_count: int,
    seed: int = DEFAULT_SEED,
    options: PredictOptions = DEFAULT_PREDICT_OPTIONS,
) -> FrameSource:
    """Return `row_count` rows that a generative model samples."""
    sampler = cast(Sampler, load_predictor(model_path, "sample", options))
    frame = pl.DataFrame(sampler.sample_columns(row_count, seed))
    return lambda: iter([frame])


def write_rows(frames: FrameSource, output_path: str) -> None:
    """Write all chunks to a CSV, TSV or Parquet file, which is replaced atomically."""
    retry_on_schema_change(lambda: write_table(frames(), output_path))


def _map_batches(batches: BatchSource, compute_columns: Callable[[Array], Columns]) -> FrameSource:
    def iter_frames() -> Iterator[pl.DataFrame]:
        for batch in batches():
            columns = compute_columns(batch.features)
            if conflicts := [name for name in batch.kept_columns if name in columns]:
                raise InputError(f"cannot keep {conflicts[0]!r}: the output has a column of that name")
            yield pl.DataFrame(batch.kept_columns | columns)

    return iter_frames
