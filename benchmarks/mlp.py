"""Compare `MLPClassifier` and `MLPRegressor` with scikit-learn's, both with default parameters.

The data directory is that of the `tables` benchmark. Tables are converted to float64 by median imputation and
one-hot encoding, and are standardized only with --scaled.
"""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import netlet
from benchmarks import markdown, tables
from benchmarks.command import Command
from benchmarks.timing import CORE_COUNT, make_job, make_thread_variants, time_against_reference, time_jobs

SKLEARN_DATASETS = ("digits", "breast_cancer", "wine", "diabetes")
DEFAULT_TABLES = ("satellite", "churn", "car_prices")
ROWS_PER_FIT = 20_000  # a timed fit runs enough epochs to process this many rows
EPOCH_TARGET_SPEEDUP = 5
ROW_TARGET_SPEEDUP = 10
SEARCH_TARGET_SPEEDUP = 1.6


class Dataset(NamedTuple):
    """A numeric dataset."""

    name: str
    X: Any
    y: np.ndarray
    is_classification: bool

    def create_model(self, library: Any, **settings: Any) -> Any:
        """Return the MLP estimator of `library` for this dataset's task."""
        return getattr(library, "MLPClassifier" if self.is_classification else "MLPRegressor")(**settings)


def standardize_dataset(dataset: Dataset) -> Dataset:
    """Return `dataset` with standardized features, and a standardized target for regression."""
    X = scale(dataset.X)
    y = dataset.y if dataset.is_classification else scale(dataset.y)
    return dataset._replace(X=X, y=y)


def load_datasets(directory: Path, names: Sequence[str]) -> Iterator[Dataset]:
    """Yield the named datasets, from scikit-learn or from the catalog in `directory`."""
    for name in names:
        if name in SKLEARN_DATASETS:
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
            yield Dataset(name, X, y, name != "diabetes")
        else:
            (table,) = tables.read_tables(directory, [name])
            frame = table.X.with_columns(cs.numeric().fill_null(cs.numeric().median()))
            frame = frame.to_dummies(~cs.numeric()) if frame.select(~cs.numeric()).width else frame
            yield Dataset(name, frame.cast(pl.Float64).to_numpy(order="c"), table.y, table.is_classification)


def benchmark_scores(selected_datasets: Sequence[Dataset], repeats: int) -> None:
    """Print each library's mean test score over the splits."""
    markdown.print_header("Test accuracy or R²", "Data", "Splits", "netlet", "scikit-learn")
    for dataset in selected_datasets:
        X, y, results = dataset.X, dataset.y, []
        for seed, (train, test) in enumerate(tables.make_random_splits(len(y))):
            models = (
                dataset.create_model(library, random_state=seed) for library in (netlet, neural_network)
            )
            results.append([model.fit(X[train], y[train]).score(X[test], y[test]) for model in models])
        markdown.print_row(
            dataset.name, str(len(results)), *(f"{mean:.3f}" for mean in np.mean(results, axis=0))
        )


def benchmark_epochs(selected_datasets: Sequence[Dataset], repeats: int) -> None:
    """Print each library's time per epoch."""
    title = f"Milliseconds per epoch on {CORE_COUNT} cores: fit time divided by the epoch count"
    markdown.print_header(title, "Data", "Shape", "netlet", "scikit-learn", "Speedup", "Target", "Met")
    for dataset in selected_datasets:
        epoch_count = 10 + ROWS_PER_FIT // len(dataset.y)
        settings = {"max_iter": epoch_count, "n_iter_no_change": epoch_count, "random_state": 0}
        fits = (
            partial(dataset.create_model(library, **settings).fit, dataset.X, dataset.y)
            for library in (netlet, neural_network)
        )
        netlet_job, sklearn_job = map(make_job, fits)
        netlet_time, sklearn_time = (
            time / epoch_count * 1e3
            for time in time_against_reference(netlet_job, make_thread_variants(sklearn_job), repeats, 0.1)
        )
        shape = "{:,} × {:,}".format(*dataset.X.shape)
        markdown.print_row(
            dataset.name,
            shape,
            netlet_time,
            sklearn_time,
            *markdown.format_speedup(sklearn_time / netlet_time, EPOCH_TARGET_SPEEDUP),
        )


def benchmark_latency(selected_datasets: Sequence[Dataset], repeats: int) -> None:
    """Print each library's latency for one row."""
    columns = "netlet", "scikit-learn", "Speedup", "Target", "Met"
    markdown.print_header("Microseconds to predict one row", "Data", *columns)
    for dataset in selected_datasets:
        models = [
            dataset.create_model(library, max_iter=2).fit(dataset.X, dataset.y)
            for library in (netlet, neural_network)
        ]
        jobs = (make_job(partial(model.predict, dataset.X[:1])) for model in models)
        netlet_time, sklearn_time = (
            time * 1e6 for time in time_jobs(dict(enumerate(jobs)), repeats, 0.03).values()
        )
        markdown.print_row(
            dataset.name,
            netlet_time,
            sklearn_time,
            *markdown.format_speedup(sklearn_time / netlet_time, ROW_TARGET_SPEEDUP),
        )


def benchmark_grid_search(selected_datasets: Sequence[Dataset], repeats: int) -> None:
    """Time a grid search with two warm workers and default threads, against one worker with one thread."""
    dataset = selected_datasets[0]
    grid = {"alpha": [1e-4, 1e-3, 1e-2, 1e-1], "learning_rate_init": [1e-3, 3e-3]}
    jobs = {}
    for worker_count, thread_count in (1, 1), (2, None):
        model = dataset.create_model(netlet, random_state=0, n_jobs=thread_count)
        grid_search = GridSearchCV(model, grid, n_jobs=worker_count, refit=False)
        jobs[worker_count] = make_job(partial(grid_search.fit, dataset.X, dataset.y))
    serial_seconds, parallel_seconds = time_jobs(jobs, repeats).values()
    markdown.print_header(
        "Seconds for a search of 40 fits", "Data", "One thread", "n_jobs=2", "Speedup", "Target", "Met"
    )
    markdown.print_row(
        dataset.name,
        serial_seconds,
        parallel_seconds,
        *markdown.format_speedup(serial_seconds / parallel_seconds, SEARCH_TARGET_SPEEDUP),
    )


EXPERIMENTS = {
    "scores": benchmark_scores,
    "epochs": benchmark_epochs,
    "rows": benchmark_latency,
    "search": benchmark_grid_search,
}


def main(command: Command) -> None:
    command.add_tables().add_argument("--scaled", action="store_true", help="standardize the data first")
    options = command.add_only(EXPERIMENTS).add_repeats(3).parse_arguments()
    warnings.simplefilter("ignore", ConvergenceWarning)
    names = options.tables or [*SKLEARN_DATASETS, *DEFAULT_TABLES]
    selected_datasets = [
        standardize_dataset(dataset) if options.scaled else dataset
        for dataset in load_datasets(options.directory, names)
    ]
    for name in options.only:
        EXPERIMENTS[name](selected_datasets, options.repeats)
