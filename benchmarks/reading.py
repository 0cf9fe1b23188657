"""Time reading and encoding a clean CSV file, against `polars.read_csv` alone."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.startup import PENGUINS_PATH
from benchmarks.timing import get_peak_memory_mb, make_job, time_jobs
from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.reading import read_table

TARGET_ROW_COUNT, MAX_TIME_RATIO = 1_000_000, 2  # the limit applies only at this row count
CATEGORIES = pl.Series(["red", "orange", "yellow", "green", "blue", "indigo", "violet", "black"])


def make_mixed_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Return a table in which every five columns are three floats, one integer and one category."""
    rng = np.random.default_rng(0)
    column_generators = [
        *[lambda: rng.normal(50, 10, row_count).round(4)] * 3,
        lambda: rng.integers(1000, size=row_count),
        lambda: CATEGORIES[rng.integers(len(CATEGORIES), size=row_count)],
    ]
    return pl.DataFrame(
        {f"x{j}": column_generators[j % len(column_generators)]() for j in range(column_count)}
    )


def make_float_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Return a table of float64 values with full precision."""
    return pl.DataFrame(np.random.default_rng(0).normal(size=(row_count, column_count)))


def make_penguin_table(row_count: int, column_count: int) -> pl.DataFrame:
    """Return resampled penguin rows. Short, often missing or categorical values are cheapest for Polars."""
    return pl.read_csv(PENGUINS_PATH, null_values="NA").sample(row_count, with_replacement=True, seed=0)[
        :, :column_count
    ]


CASES = [
    ("mixed", make_mixed_table, 100_000, 20),
    ("mixed", make_mixed_table, TARGET_ROW_COUNT, 20),
    ("floats", make_float_table, TARGET_ROW_COUNT, 10),
    ("penguins", make_penguin_table, TARGET_ROW_COUNT, 8),
    ("mixed", make_mixed_table, 5_000, 50),
    ("mixed", make_mixed_table, 5_000, 5_000),
]


def read_and_encode(path: Path) -> Matrix:
    """Read `path` and encode its columns, as `netlet train` does."""
    frame = read_table(path)
    return Encoder.fit(frame, ()).encode(frame)


def measure_peak_memory(path: Path) -> float:
    """Return the peak memory in MB after reading `path`. Call it in a new process: the peak never resets."""
    read_and_encode(path)
    return get_peak_memory_mb()


def main(command: Command) -> None:
    repeats = command.add_repeats().parse_arguments().repeats
    markdown.print_header(
        "Reading and encoding a clean CSV file",
        *[
            "Table",
            "Rows",
            "Columns",
            "File, MB",
            "Peak, MB",
            "netlet, s",
            "Polars, s",
            "Ratio",
            "Target",
            "Met",
        ],
    )
    context = get_context("forkserver")  # its children do not inherit this process's peak memory
    with TemporaryDirectory() as directory, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        path = Path(directory, "table.csv")
        for name, make_table, row_count, column_count in CASES:
            make_table(row_count, column_count).write_csv(path)
            peak_mb = pool.submit(measure_peak_memory, path).result()
            jobs = {read: make_job(partial(read, path)) for read in (read_and_encode, pl.read_csv)}
            netlet_seconds, polars_seconds = time_jobs(jobs, repeats).values()
            ratio, *target_cells = markdown.format_cost_ratio(netlet_seconds / polars_seconds, MAX_TIME_RATIO)
            size_cells = f"{row_count:,}", f"{column_count:,}", path.stat().st_size / 1e6, peak_mb
            markdown.print_row(
                name,
                *size_cells,
                netlet_seconds,
                polars_seconds,
                ratio,
                *(target_cells if row_count == TARGET_ROW_COUNT else ("", "")),
            )
