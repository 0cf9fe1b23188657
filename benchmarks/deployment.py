"""Compare exported table models in ONNX Runtime with `predict`, and time single-row prediction."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import netlet
from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.tables import Table, read_tables
from benchmarks.timing import make_job, time_jobs
from netlet.data.reading import convert_series

TOLERANCE = 1e-4
MAX_LATENCY_RATIO = 0.1  # netlet's latency over the scikit-learn pipeline's
CORRUPTED_FRACTION = (
    0.1  # this fraction of the values becomes missing, and the same fraction unseen or extreme
)


def make_onnx_inputs(frame: pl.DataFrame, types: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Convert `frame` to the input arrays of an exported table model. `types` maps column names to types."""

    def convert_column(column: pl.Series, column_type: str) -> pl.Series:
        if column_type == "text":
            return column.cast(pl.String).fill_null("")
        column = (
            convert_series(column, column_type) if column.dtype == pl.String else column
        )  # such as yes and no
        return column.dt.epoch("us") / 1e6 if column_type == "date" else column.cast(pl.Float64)

    return {
        name: convert_column(frame[name], column_type).to_numpy()[:, None]
        for name, column_type in types.items()
    }


def corrupt_frame(frame: pl.DataFrame, types: Mapping[str, str], seed: int = 0) -> pl.DataFrame:
    """Return `frame` with missing values, unseen categories and numbers far outside the training range."""
    rng = np.random.default_rng(seed)

    def corrupt_column(name: str, column_type: str) -> pl.Expr:
        uniform = pl.Series(rng.random(len(frame)))
        column = pl.col(name)
        factors = pl.Series(rng.normal(0, 10, len(frame)))
        outliers = {"text": pl.lit("unseen category"), "number": column * factors}.get(column_type, column)
        return (
            pl.when(uniform < CORRUPTED_FRACTION)
            .then(None)
            .when(uniform < 2 * CORRUPTED_FRACTION)
            .then(outliers)
            .otherwise(column)
            .alias(name)
        )

    return frame.with_columns(corrupt_column(name, column_type) for name, column_type in types.items())


def _create_session(model: Any) -> tuple[Any, int]:
    """Export `model`, and return a single-threaded ONNX Runtime session and the file size in bytes."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with TemporaryDirectory() as directory:
        netlet.export_onnx(model, path := Path(directory, "model.onnx"))
        return onnxruntime.InferenceSession(path, options), path.stat().st_size


def _load_or_fit_model(table: Table, model_directory: Path) -> Any:
    """Return the default model fitted to the first split, which is cached in `model_directory`."""
    if not (path := model_directory / f"{table.name}.netlet").exists():
        train_rows = table.make_splits()[0][0]
        estimator = netlet.TabularClassifier if table.is_classification else netlet.TabularRegressor
        estimator(random_state=0).fit(table.X[train_rows], table.y[train_rows]).save(path)
    return netlet.load(path)


def benchmark_agreement(tables: Sequence[Table], model_directory: Path) -> None:
    """Print the maximum difference between ONNX Runtime's outputs and netlet's for each table."""
    title = "Max difference of ONNX Runtime from predict, in probability or target standard deviations"
    markdown.print_header(
        title, "Table", "Test rows", "Corrupted rows", "Label mismatches", "File, kB", "Met"
    )
    for table in tables:
        model = _load_or_fit_model(table, model_directory)
        test_frame = table.X[table.make_splits()[0][1]]
        session, file_bytes = _create_session(model)
        types = model.model_.encoder.column_types
        differences, mismatch_count = [], 0
        for frame in test_frame, corrupt_frame(test_frame, types):
            prediction, *P = session.run(None, make_onnx_inputs(frame, types))
            if table.is_classification:
                differences.append(np.abs(P[0] - model.predict_proba(frame)).max())
                mismatch_count += np.count_nonzero(prediction != model.predict(frame))
            else:
                differences.append(np.abs(prediction - model.predict(frame)).max() / table.y.std())
        met = "yes" if np.max(differences) <= TOLERANCE else "**no**"
        mismatch_cell = str(mismatch_count) if table.is_classification else None
        markdown.print_row(
            table.name,
            *(f"{difference:.1e}" for difference in differences),
            mismatch_cell,
            file_bytes / 1000,
            met,
        )


def _fit_sklearn_pipeline(table: Table) -> Pipeline:
    """Return a scikit-learn MLP pipeline fitted for one epoch; more training would not change its latency."""
    numeric_columns = [column.name for column in table.X if column.dtype.is_numeric()]
    text_columns = [name for name in table.X.columns if name not in numeric_columns]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric_columns),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text_columns),
    )
    network = (MLPClassifier if table.is_classification else MLPRegressor)(max_iter=1, random_state=0)
    train_rows = table.make_splits()[0][0][:2000]
    frame = pd.DataFrame(table.X[train_rows].to_dict(as_series=False))
    return make_pipeline(encoder, network).fit(frame, table.y[train_rows])


def benchmark_latency(tables: Sequence[Table], model_directory: Path) -> None:
    """Print the latency of predicting one row, which netlet receives as a dict.

    The pipeline accepts no dict. Its data frame and ONNX Runtime's arrays are built outside the timed call.
    """
    columns = "Columns", "netlet", "ONNX Runtime", "Pipeline", "netlet / pipeline", "Target", "Met"
    markdown.print_header("Microseconds to predict one row", "Table", *columns)
    for table in tables:
        model = _load_or_fit_model(table, model_directory)
        row_frame = table.X.drop_nulls().head(1)
        row = row_frame.row(0, named=True)
        calls = [
            partial(model.predict, row),
            partial(
                _create_session(model)[0].run,
                None,
                make_onnx_inputs(row_frame, model.model_.encoder.column_types),
            ),
            partial(_fit_sklearn_pipeline(table).predict, pd.DataFrame([row])),
        ]
        times = [
            1e6 * t for t in time_jobs(dict(enumerate(map(make_job, calls))), 3, min_seconds=0.04).values()
        ]
        markdown.print_row(
            table.name,
            str(row_frame.width),
            *times,
            *markdown.format_cost_ratio(times[0] / times[2], MAX_LATENCY_RATIO),
        )


EXPERIMENTS = {"agreement": benchmark_agreement, "rows": benchmark_latency}


def main(command: Command) -> None:
    command.add_argument(
        "--models", type=Path, help="directory in which to cache the fitted models between runs"
    )
    options = command.add_tables().add_only(EXPERIMENTS).parse_arguments()
    warnings.simplefilter("ignore", UserWarning)  # unseen categories, and the pipeline's single epoch
    with TemporaryDirectory() as temporary_directory:
        for name in options.only:
            EXPERIMENTS[name](
                list(read_tables(options.directory, options.tables)),
                options.models or Path(temporary_directory),
            )
