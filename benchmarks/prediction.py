"""Time `Network.predict` against ONNX Runtime, for the `small` workload."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries.netlet_adapter import build_network
from benchmarks.timing import make_job, time_against_reference
from benchmarks.workloads import NAMED_WORKLOADS, Array, Task, make_clusters
from netlet import Network

TARGET_SPEEDUPS = {1: 2, 100_000: 1.5}  # by the number of rows per call


def compare_prediction(
    title: str,
    net: Network,
    make_rows: Callable[[int], Array],
    make_reference_predictors: Callable[[Array], list[Callable[[], Array]]],
    target_speedups: Mapping[int, float],
    repeats: int,
) -> None:
    """Print the prediction times of `net` and ONNX Runtime for each row count in `target_speedups`."""
    columns = "Rows per call", "netlet", "ONNX Runtime", "Speedup", "Target", "Met", "Max difference"
    markdown.print_header(f"Prediction for {title}: µs per row", *columns)
    for row_count, target in target_speedups.items():
        reference_predictors = make_reference_predictors(X := make_rows(row_count))
        call_times = time_against_reference(
            make_job(partial(net.predict, X)), [*map(make_job, reference_predictors)], repeats
        )
        netlet_time, onnx_time = (seconds / row_count * 1e6 for seconds in call_times)
        max_difference = np.abs(net.predict(X) - reference_predictors[0]()).max()
        markdown.print_row(
            f"{row_count:,}",
            netlet_time,
            onnx_time,
            *markdown.format_speedup(onnx_time / netlet_time, target),
            f"{max_difference:.0e}",
        )


def main(command: Command) -> None:
    repeats = command.add_repeats().parse_arguments().repeats
    from benchmarks.libraries.onnxruntime_adapter import make_predictors

    task = Task.from_workload(NAMED_WORKLOADS["small"])

    def make_rows(row_count: int) -> Array:
        return make_clusters(row_count, task.workload.sizes[0], task.workload.sizes[-1])[0]

    compare_prediction(
        str(task.workload),
        build_network(task),
        make_rows,
        partial(make_predictors, task.weights),
        TARGET_SPEEDUPS,
        repeats,
    )
