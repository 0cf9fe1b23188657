"""Measure the error added by streaming and by replica averaging, on tables sorted by their target."""

import io
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.scaling import synthetic
from benchmarks.scaling.simulated import SimulatedBackend
from benchmarks.tables import compute_classification_errors, make_random_splits, read_tables
from netlet import cli
from netlet.distributed import context
from netlet.distributed.context import ExecutionContext
from netlet.store import registry

MIN_ROW_COUNT, SYNTHETIC_ROW_COUNT = 10_000, 1_200_000


def _load_tables(options: Namespace) -> Iterator[tuple[str, pl.DataFrame, bool]]:
    """Yield the name, the frame with a `target` column, and `is_classification` of each selected table."""
    if not options.tables or "synthetic" in options.tables:
        yield "synthetic", synthetic.make_table(SYNTHETIC_ROW_COUNT, 0).rename({"y": "target"}), False
    names = [name for name in options.tables if name != "synthetic"]
    for table in read_tables(options.directory, names) if names or not options.tables else ():
        if len(table.y) >= MIN_ROW_COUNT:
            yield table.name, table.X.with_columns(target=table.y), table.is_classification


def _train_and_score(
    data_path: Path, test: pl.DataFrame, is_classification: bool, worker_count: int, *options: str
) -> float:
    """Run `netlet train`, and return the root Brier score or the RMSE on `test`.

    If `worker_count` is not 0, that many simulated workers replace the cluster.
    """
    model_path = data_path.with_suffix(".netlet")
    task = "classification" if is_classification else "regression"
    backend = SimulatedBackend(worker_count) if worker_count else None

    def create_context(*arguments: Any) -> ExecutionContext:
        return ExecutionContext(*arguments, backend=backend)

    arguments = ["train", str(data_path), "--target", "target", "--task", task, "--out", str(model_path)]
    with (
        patch.object(context, "ExecutionContext", create_context),
        redirect_stdout(io.StringIO()),
        suppress(SystemExit),
    ):
        cli.main(["--quiet", *arguments, *options])
    if backend and not backend.task_count:
        raise RuntimeError(f"netlet train submitted no task to the {worker_count} simulated workers")
    model, y = registry.load(model_path), test["target"].to_numpy()
    model_path.unlink()
    if is_classification:
        return compute_classification_errors(model.predict_proba(test), np.array(model.target.classes), y)[0]
    return float(np.sqrt(np.mean((model.predict(test) - y) ** 2)))


def run_benchmark(options: Namespace) -> None:
    modes = {"Streamed": (0, "--memory-limit", "1MB")} | {f"{n} workers": (n,) for n in options.workers}
    title = f"Error relative to in-memory training, mean of {options.repeats} seeds {options.options}"
    markdown.print_header(title, "Table", "Rows", "In memory", *modes)
    with TemporaryDirectory() as directory:
        for name, frame, is_classification in _load_tables(options):
            train_rows, test_rows = make_random_splits(len(frame))[0]
            frame[train_rows].sort("target").write_parquet(data_path := Path(directory, "table.parquet"))
            mean_errors = []
            for mode in [(0,), *modes.values()]:
                score = partial(_train_and_score, data_path, frame[test_rows], is_classification, *mode)
                seeds = map(str, range(options.repeats))
                mean_errors.append(fmean(score("--seed", seed, *options.options.split()) for seed in seeds))
            in_memory_error, *errors = mean_errors
            markdown.print_row(
                name,
                len(train_rows),
                f"{in_memory_error:.4g}",
                *(f"{error / in_memory_error:.3f}" for error in errors),
            )
