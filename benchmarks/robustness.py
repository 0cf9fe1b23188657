"""Test the table estimators on difficult data. `million`, `levels` and `limit` generate their tables."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import polars as pl

import netlet
from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries.table_models import prepare_netlet
from benchmarks.tables import Table, compute_classification_errors, read_tables
from benchmarks.timing import get_peak_memory_mb, time_call

NOISE_COLUMN_COUNT, SMALL_ROW_COUNT, SAMPLE_COUNT = 50, 30, 3
LARGE_ROW_COUNT = 1_000_000
LARGE_COLUMN_COUNT = 30
HIGH_CARDINALITY = 5000


def _compute_error(table: Table, seed: int = 0) -> float:
    """Return the default model's test error on the first split."""
    return table.score_split(prepare_netlet, seed, *table.make_splits()[0]).error


def _print_error_ratios(title: str, tables: Sequence[Table], **variants: Callable[[Table], float]) -> None:
    """Print the error that each function in `variants` returns, relative to the unmodified table's."""
    markdown.print_header(title, "Table", *(name.replace("_", " ").capitalize() for name in variants))
    ratios = []
    for table in tables:
        base_error = _compute_error(table)
        ratios.append([variant(table) / base_error for variant in variants.values()])
        markdown.print_row(table.name, *(f"{ratio:.3f}×" for ratio in ratios[-1]))
    markdown.print_row(
        "Geometric mean", *(f"{geometric_mean(column):.3f}×" for column in np.transpose(ratios))
    )


def check_noise_columns(tables: Sequence[Table]) -> None:
    """Print the change in error when columns of Gaussian noise are added."""

    def compute_noisy_error(table: Table) -> float:
        noise_columns = np.random.default_rng(99).normal(size=(NOISE_COLUMN_COUNT, len(table.y)))
        return _compute_error(
            replace(table, X=table.X.with_columns(**{f"noise {j}": x for j, x in enumerate(noise_columns)}))
        )

    _print_error_ratios(
        f"Error ratio after adding {NOISE_COLUMN_COUNT} noise columns", tables, noise=compute_noisy_error
    )


def check_invariance(tables: Sequence[Table]) -> None:
    """Print the change in error after rescaling numeric columns, adding an ID column or changing the seed."""

    def compute_rescaled_error(table: Table) -> float:
        return _compute_error(replace(table, X=table.X.with_columns(pl.selectors.numeric() * 2.54 + 1e6)))

    def compute_identifier_error(table: Table) -> float:
        return _compute_error(
            replace(table, X=table.X.with_columns(tag=np.char.mod("r%d", np.arange(len(table.y)))))
        )

    title = "Error ratio after each modification"
    _print_error_ratios(
        title,
        tables,
        rescaled_columns=compute_rescaled_error,
        identifier_column=compute_identifier_error,
        different_seed=lambda table: _compute_error(table, seed=1),
    )


def check_small_samples(tables: Sequence[Table]) -> None:
    """Print the error from few training rows, relative to predicting the class frequencies or the mean."""
    markdown.print_header(
        f"Error with {SMALL_ROW_COUNT} training rows, relative to the baseline", "Table", "Ratio"
    )
    ratios = []
    for table in tables:
        (train_rows, test), errors = table.make_splits()[0], []
        for seed, train in enumerate(train_rows[: SAMPLE_COUNT * SMALL_ROW_COUNT].reshape(SAMPLE_COUNT, -1)):
            y_train, y_test = table.y[train], table.y[test]
            if table.is_classification:
                classes, counts = np.unique(y_train, return_counts=True)
                baseline_error = compute_classification_errors(
                    np.tile(counts / len(y_train), (len(test), 1)), classes, y_test
                )[0]
            else:
                baseline_error = np.sqrt(np.mean((y_test - y_train.mean()) ** 2))
            errors.append([table.score_split(prepare_netlet, seed, train, test).error, baseline_error])
        ratios.append(np.divide(*np.mean(errors, axis=0)))
        markdown.print_row(table.name, f"{ratios[-1]:.3f}×")
    markdown.print_row("Geometric mean", f"{geometric_mean(ratios):.3f}×")


def check_permuted_target(tables: Sequence[Table]) -> None:
    """Print the holdout loss with a permuted target over the baseline's. A ratio below 1 shows leakage."""
    markdown.print_header("Holdout score with a permuted target", "Table", "Log loss or RMSE / baseline")
    for table in tables:
        model = prepare_netlet(table.X, table.is_classification, 0)[0]
        scores = model.fit(table.X, np.random.default_rng(0).permutation(table.y)).holdout_scores_
        name = "log_loss" if table.is_classification else "rmse"
        markdown.print_row(table.name, f"{scores[name] / scores[f'baseline_{name}']:.3f}×")


def check_interval_coverage(tables: Sequence[Table]) -> None:
    """Print the empirical coverage of 90% prediction intervals on the regression tables."""
    markdown.print_header("90% prediction intervals on the test rows", "Table", "Coverage")
    for table in (table for table in tables if not table.is_classification):
        coverages = []
        for seed, (train, test) in enumerate(table.make_splits()):
            model = netlet.TabularRegressor(random_state=seed).fit(table.X[train], table.y[train])
            lower, upper = model.predict_interval(table.X[test]).T
            coverages.append(np.mean((lower <= table.y[test]) & (table.y[test] <= upper)))
        markdown.print_row(table.name, f"{np.mean(coverages):.1%}")


def _make_large_table(cardinality: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return a table whose target is Friedman's function #1 of five columns, plus noise with std 1.

    If `cardinality` is not 0, the last column is a category that also affects the target.
    """
    rng = np.random.default_rng(0)
    X = {f"x{j}": rng.random(LARGE_ROW_COUNT) for j in range(LARGE_COLUMN_COUNT - bool(cardinality))}
    y = 10 * np.sin(np.pi * X["x0"] * X["x1"]) + 20 * (X["x2"] - 0.5) ** 2 + 10 * X["x3"] + 5 * X["x4"]
    frame = pl.DataFrame(X)
    if cardinality:
        codes = rng.integers(cardinality, size=LARGE_ROW_COUNT)
        y += rng.normal(0, 2, cardinality)[codes]
        frame = frame.with_columns(shop="s" + pl.Series(codes).cast(pl.String))
    return frame, y + rng.normal(size=LARGE_ROW_COUNT)


def check_large_table(cardinality: int = 0, time_limits: Sequence[float | None] = (None,)) -> None:
    """Print the fit time, error and memory on the large synthetic table, for each of `time_limits`."""
    X, y = _make_large_table(cardinality)
    netlet.TabularRegressor().fit(X[:200], y[:200])
    table_mb = X.estimated_size("mb")
    initial_peak_mb = get_peak_memory_mb()
    columns = (
        "Time limit, s",
        "Fit, s",
        "Holdout RMSE (optimum 1)",
        "Table, MB",
        "Peak memory increase, MB",
    )
    markdown.print_header(
        f"{LARGE_ROW_COUNT:,} rows of {LARGE_COLUMN_COUNT} columns, with {cardinality:,} categories", *columns
    )
    for time_limit in time_limits:
        model = netlet.TabularRegressor(time_limit=time_limit, random_state=0)
        elapsed = time_call(model.fit, X, y)
        markdown.print_row(
            time_limit,
            elapsed,
            model.holdout_scores_["rmse"],
            table_mb,
            get_peak_memory_mb() - initial_peak_mb,
        )


CATALOG_CHECKS = {
    "noise": check_noise_columns,
    "units": check_invariance,
    "few": check_small_samples,
    "chance": check_permuted_target,
    "intervals": check_interval_coverage,
}
SYNTHETIC_CHECKS = {
    "million": check_large_table,
    "levels": lambda: check_large_table(HIGH_CARDINALITY),
    "limit": lambda: check_large_table(0, (2.0, 5.0, 10.0)),
}


def main(command: Command) -> None:
    options = (
        command.add_argument("check", choices=[*CATALOG_CHECKS, *SYNTHETIC_CHECKS])
        .add_tables(nargs="?")
        .parse_arguments()
    )
    warnings.simplefilter("ignore", UserWarning)
    if options.check in SYNTHETIC_CHECKS:
        SYNTHETIC_CHECKS[options.check]()
    elif options.directory is None:
        command.error(f"check {options.check!r} requires the directory argument")
    else:
        CATALOG_CHECKS[options.check](list(read_tables(options.directory, options.tables)))
