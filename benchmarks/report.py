"""Measure the cost of `netlet train --report`, and whether it ranks the informative features first.

Run it twice: the first run may compile kernels.
"""

import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.command import Command
from netlet.data.encoding.target import Target
from netlet.model_selection.dataset import TabularDataset
from netlet.models.table.config import TableConfig
from netlet.models.table.training import train_table_model

INFORMATIVE_COUNT = 5
SHAPES = [(2000, 10, 0), (2000, 500, 0), (5000, 20, 100), (3000, 500, 100)]  # rows, columns, classes


def make_table(
    row_count: int, column_count: int, class_count: int
) -> tuple[pl.DataFrame, pl.Series, set[str]]:
    """Return features, a target and the informative column names. A `class_count` of 0 gives regression."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    informative = rng.choice(column_count, INFORMATIVE_COUNT, replace=False)
    a, b, c, d, e = X[:, informative].T
    y = 2 * a + np.abs(b) * 2 + c * np.sign(a) + np.sin(2 * d) + 0.5 * e + rng.normal(0, 0.3, row_count)
    if class_count:
        centers = rng.normal(size=(INFORMATIVE_COUNT, class_count))
        class_scores = X[:, informative] @ centers - (centers**2).sum(0) / 2
        y = [f"class {k}" for k in class_scores.argmax(axis=1)]
    frame = pl.DataFrame(X, [f"column {j}" for j in range(column_count)])
    return frame, pl.Series("y", y), {frame.columns[j] for j in informative}


def main(command: Command) -> None:
    """Print CPU times on one thread. The first report's time includes importing Matplotlib and Jinja."""
    command.add_argument("directory", type=Path, help="output directory for the HTML reports")
    output_directory = command.parse_arguments().directory
    columns = "Rows", "Columns", "Classes", "Training, s", "Report, s", "HTML, kB", "Informative in top 5"
    markdown.print_header("HTML report", *columns)
    for shape in SHAPES:
        frame, y, informative = make_table(*shape)
        target = Target.for_classification(y) if shape[2] else Target.for_regression(y)
        start = time.process_time()
        result = train_table_model(TabularDataset(frame, target, y), TableConfig(n_jobs=1))
        evaluation = result.holdout_evaluation
        assert evaluation is not None
        training_end = time.process_time()
        report_path = output_directory / "{}-{}-{}.html".format(*shape)
        from netlet.report import write_report

        write_report(report_path, evaluation, frame, "a synthetic table", is_out_of_fold=True)
        costs = training_end - start, time.process_time() - training_end, report_path.stat().st_size / 1000
        top_informative = informative & set(list(evaluation.compute_importances()[0])[:INFORMATIVE_COUNT])
        markdown.print_row(
            *(f"{n:,}" for n in shape), *costs, f"{len(top_informative)} of {INFORMATIVE_COUNT}"
        )
