"""Measure `netlet train` under a memory limit, against the same command with the table in memory."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import markdown
from benchmarks.scaling import synthetic

WARM_UP_ROW_COUNT = 20_000  # an unreported first run compiles the kernels


def _measure_training(data_path: Path, *options: str) -> tuple[float, float, float]:
    """Run `netlet train` in a subprocess; return the seconds, the peak memory in MB and the holdout RMSE."""
    command = [
        sys.executable,
        "-m",
        "netlet",
        "--quiet",
        "train",
        data_path,
        "--target",
        "y",
        "--json",
        *options,
    ]
    start_time = time.perf_counter()
    with subprocess.Popen(
        [*command, "--out", data_path.with_suffix(".netlet")], stdout=subprocess.PIPE
    ) as process:
        result = json.load(process.stdout)
        peak_mb = os.wait4(process.pid, 0)[2].ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start_time, peak_mb, result["holdout_scores"]["rmse"]


def run_benchmark(options: Namespace) -> None:
    columns = (
        "Rows",
        "--memory-limit",
        "Seconds",
        "Rows per second",
        "Peak, MB",
        "Holdout RMSE (optimum 1)",
    )
    markdown.print_header(f"Training on 30 columns of {options.format}", *columns)
    with TemporaryDirectory() as directory:
        for index, row_count in enumerate([WARM_UP_ROW_COUNT, *options.rows]):
            is_warm_up = index == 0
            data_path = Path(directory, f"table-{index}")
            with ProcessPoolExecutor(1) as pool:  # a child inherits its parent's peak memory
                pool.submit(synthetic.write_table, data_path, row_count, options.format).result()
            for memory_limit in options.limits[:1] if is_warm_up else options.limits:
                arguments = "--memory-limit", memory_limit, *options.options.split()
                seconds, peak_mb, error = _measure_training(data_path, *arguments)
                if not is_warm_up:
                    markdown.print_row(
                        row_count, memory_limit, seconds, row_count / seconds, peak_mb, f"{error:.4f}"
                    )
