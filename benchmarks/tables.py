"""Score the table estimators, with default parameters, against recorded scores of reference libraries.

The data directory contains `catalog.csv` (name, target, task, and optionally group and time), one
`NAME.csv.gz` per table, and `references.csv` (name, split, method, error, second). `error` is the root Brier
score or the RMSE, and `second` is the error rate or the mean absolute error. A table that names a time column
is tested on its latest rows. A ratio without a reference score is left empty, and a table that netlet
rejects is reported and excluded from the means.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries.table_models import TIMED_REFERENCES, PreparedEstimator, prepare_netlet
from benchmarks.timing import CORE_COUNT, time_call
from netlet import InputError

# The display names of the methods in references.csv. Any other method is shown under its key.
METHOD_NAMES = {
    "netlet_0.1": "netlet_0.1",
    "realmlp_td": "RealMLP",
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "hist_gbdt": "Histogram boosting",
    "sklearn_mlp": "MLP",
    "skrub": "skrub",
    "tfidf_linear": "TF-IDF linear",
}
MAX_ERROR_RATIOS = {"realmlp_td": 0.95, "catboost": 0.96}
MAX_MLP_ERROR_RATIO = 1.05  # on any single table
TARGET_SPEEDUPS = {"realmlp_td": 20, "catboost": 2}
WARM_UP_ROW_COUNT = 200

EstimatorFactory = Callable[[pl.DataFrame, bool, int], PreparedEstimator]
"""A function of the training features, `is_classification` and a seed."""
Split = tuple[np.ndarray, np.ndarray]
"""The indices of the training rows and of the test rows."""


class Score(NamedTuple):
    """The test errors and the wall time of a fit."""

    error: float  # root Brier score or RMSE
    secondary_error: float  # error rate or mean absolute error
    fit_seconds: float


ReferenceScores = dict[str, dict[str, tuple[float, float]]]
"""The mean (error, secondary error) by table name and method."""


@dataclass(frozen=True)
class Table:
    """A table of the catalog."""

    name: str
    X: pl.DataFrame
    y: np.ndarray
    is_classification: bool
    group: str | None = None
    is_time_ordered: bool = False

    def make_splits(self) -> list[Split]:
        """Return one split that tests on the last quarter if the rows are in time order, else random ones."""
        row_count = len(self.y)
        if not self.is_time_ordered:
            return make_random_splits(row_count)
        train_count = row_count - row_count // 4
        return [(np.arange(train_count), np.arange(train_count, row_count))]

    def score(self, prepare_estimator: EstimatorFactory) -> Score:
        """Return the mean score over the splits, after a warm-up fit for imports and compilation."""
        splits = self.make_splits()
        warm_up_rows = splits[0][0][:WARM_UP_ROW_COUNT]
        self.score_split(prepare_estimator, 0, warm_up_rows, warm_up_rows)
        scores = [self.score_split(prepare_estimator, seed, *split) for seed, split in enumerate(splits)]
        return Score(*np.mean(scores, axis=0))

    def score_split(
        self, prepare_estimator: EstimatorFactory, seed: int, train_rows: np.ndarray, test_rows: np.ndarray
    ) -> Score:
        """Fit an estimator to `train_rows` and return its score on `test_rows`."""
        model, convert = prepare_estimator(self.X[train_rows], self.is_classification, seed)
        fit_seconds = time_call(model.fit, convert(self.X[train_rows]), self.y[train_rows])
        X, y = convert(self.X[test_rows]), self.y[test_rows]
        if self.is_classification:
            errors = compute_classification_errors(model.predict_proba(X), np.asarray(model.classes_), y)
            return Score(*errors, fit_seconds)
        residuals = np.ravel(model.predict(X)) - y
        return Score(np.sqrt(np.mean(residuals**2)), np.mean(np.abs(residuals)), fit_seconds)


def make_random_splits(row_count: int) -> list[Split]:
    """Return seeded splits that test on a quarter of the rows: three below 5,000 rows, otherwise one."""
    seeds = range(3 if row_count < 5000 else 1)
    permutations = (np.random.default_rng(seed).permutation(row_count) for seed in seeds)
    return [(order[row_count // 4 :], order[: row_count // 4]) for order in permutations]


def compute_classification_errors(P: np.ndarray, classes: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the root Brier score and the error rate. A label that is not in `classes` has probability 0."""
    one_hot = y[:, None] == classes
    brier_scores = np.square(P - one_hot).sum(axis=1) + ~one_hot.any(axis=1)
    return np.sqrt(brier_scores.mean()), np.mean(classes[P.argmax(axis=1)] != y)


def read_tables(directory: Path, names: Sequence[str]) -> Iterator[Table]:
    """Yield the tables in `names`, or all tables if it is empty. Only an empty field is a missing value."""
    for entry in pl.read_csv(directory / "catalog.csv", infer_schema=False).rows(named=True):
        name = entry["name"]
        target = entry["target"]
        time_column = entry.get("time")
        if names and name not in names:
            continue
        path = directory / f"{name}.csv.gz"
        frame = pl.read_csv(path, infer_schema_length=None, null_values="", glob=False)
        if time_column:
            frame = frame.sort(time_column, maintain_order=True)
        yield Table(
            name,
            frame.drop(target),
            frame[target].to_numpy(writable=True),
            is_classification=entry["task"] == "classification",
            group=entry.get("group"),
            is_time_ordered=bool(time_column),
        )


def read_reference_scores(directory: Path, tables: Sequence[Table]) -> ReferenceScores:
    """Return the recorded scores of `tables`, averaged over the splits."""
    records = pl.read_csv(directory / "references.csv").drop_nulls("error")
    means = records.group_by("name", "method", maintain_order=True).agg(pl.mean("error", "second"))
    scores: ReferenceScores = {table.name: {} for table in tables}
    for name, method, error, secondary_error in means.rows():
        if name in scores:
            scores[name][method] = error, secondary_error
    return scores


def _collect_ratios(ratios_by_table: Iterable[dict[str, float]], method: str) -> list[float]:
    """Return the ratios to `method` of the tables that have one."""
    return [ratios[method] for ratios in ratios_by_table if method in ratios]


def _format_mean_ratio(ratios: Sequence[float]) -> str | None:
    return f"{geometric_mean(ratios):.3f}×" if ratios else None


def benchmark_errors(tables: Sequence[Table], references: ReferenceScores) -> list[Table]:
    """Print netlet's error ratios, their means and the targets. Return the tables that netlet accepted."""
    recorded_methods = [method for scores in references.values() for method in scores]
    methods = [m for m in dict.fromkeys([*METHOD_NAMES, *recorded_methods]) if m in recorded_methods]
    columns = "Table", "Error", *(METHOD_NAMES.get(method, method) for method in methods), "Fit, s"
    markdown.print_header("Tables: netlet's error, and its ratio to each reference error", *columns)
    ratios: dict[str, dict[str, float]] = {}
    error_rate_ratios = []
    scored_tables = []
    for table in tables:
        try:
            score = table.score(prepare_netlet)
        except InputError as error:
            markdown.print_row(table.name, f"**rejected:** {error}", *[None] * (len(methods) + 1))
            continue
        scored_tables.append(table)
        recorded = references[table.name]
        ratios[table.name] = {method: score.error / error for method, (error, _) in recorded.items()}
        if table.is_classification and "realmlp_td" in recorded:
            error_rate_ratios.append(score.secondary_error / recorded["realmlp_td"][1])
        cells = (_format_mean_ratio(_collect_ratios([ratios[table.name]], method)) for method in methods)
        markdown.print_row(table.name, f"{score.error:.5g}", *cells, score.fit_seconds)

    groups = {
        f"Geometric mean: {group}": [ratios[table.name] for table in scored_tables if table.group == group]
        for group in dict.fromkeys(table.group for table in scored_tables if table.group)
    }
    for label, group_ratios in (groups | {"Geometric mean": list(ratios.values())}).items():
        cells = (_format_mean_ratio(_collect_ratios(group_ratios, method)) for method in methods)
        markdown.print_row(label, None, *cells, None)

    markdown.print_header("Tables: error targets", "Metric", "Tables", "Ratio", "Target", "Met")
    targets = [
        (f"Error / {METHOD_NAMES[method]}", _collect_ratios(ratios.values(), method), geometric_mean, limit)
        for method, limit in MAX_ERROR_RATIOS.items()
    ]
    targets += [
        ("Error rate / RealMLP", error_rate_ratios, geometric_mean, 1),
        ("Error / MLP, maximum", _collect_ratios(ratios.values(), "sklearn_mlp"), max, MAX_MLP_ERROR_RATIO),
    ]
    for label, values, aggregate, limit in targets:
        if values:
            markdown.print_row(label, str(len(values)), *markdown.format_cost_ratio(aggregate(values), limit))
    return scored_tables


def benchmark_speed(tables: Sequence[Table], references: ReferenceScores) -> None:
    """Print the fit times of netlet and of each timed library that has a recorded score for the table."""
    names = "netlet", *(METHOD_NAMES[method] for method in TIMED_REFERENCES)
    columns = [f"{name}: {metric}" for name in names for metric in ("s", "error")]
    markdown.print_header(f"Tables: fit time and error on {CORE_COUNT} cores", "Table", *columns)
    speedups: dict[str, list[float]] = {method: [] for method in TIMED_REFERENCES}
    for table in tables:
        netlet_score = table.score(prepare_netlet)
        cells: list[float | None] = [netlet_score.fit_seconds, netlet_score.error]
        for method, prepare_estimator in TIMED_REFERENCES.items():
            if method in references[table.name]:
                score = table.score(prepare_estimator)
                speedups[method].append(score.fit_seconds / netlet_score.fit_seconds)
                cells += score.fit_seconds, score.error
            else:
                cells += None, None
        markdown.print_row(table.name, *cells)
    markdown.print_header("Tables: geometric mean speedup", "Library", "Tables", "Speedup", "Target", "Met")
    for method, target in TARGET_SPEEDUPS.items():
        if values := speedups[method]:
            speedup_cells = markdown.format_speedup(geometric_mean(values), target)
            markdown.print_row(METHOD_NAMES[method], str(len(values)), *speedup_cells)


def main(command: Command) -> None:
    command.add_tables().add_argument("--race", action="store_true", help="also time RealMLP and CatBoost")
    options = command.parse_arguments()
    tables = list(read_tables(options.directory, options.tables))
    if unknown_names := sorted(set(options.tables) - {table.name for table in tables}):
        command.error(f"--tables must name tables in catalog.csv, got {', '.join(unknown_names)}")
    references = read_reference_scores(options.directory, tables)
    scored_tables = benchmark_errors(tables, references)
    if options.race:
        benchmark_speed(scored_tables, references)
