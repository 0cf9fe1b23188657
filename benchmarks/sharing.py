"""Time four concurrent fits with the default thread count, against the same fits on one thread each."""

import multiprocessing
import threading
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries.netlet_adapter import make_trainer
from benchmarks.timing import CORE_COUNT, time_call
from benchmarks.workloads import NAMED_WORKLOADS, Task, Workload

FIT_COUNT = 4
MAX_TIME_RATIO = 1.3
FIT_SECONDS = 0.3  # of one single-threaded fit; long enough to span many scheduler time slices

_get_task = cache(Task.from_workload)


def main(command: Command) -> None:
    default = [NAMED_WORKLOADS[name] for name in ("small", "deep", "online")]
    options = (
        command.add_argument("shapes", nargs="*", type=Workload.parse, default=default)
        .add_repeats()
        .parse_arguments()
    )
    markdown.print_header(
        f"{FIT_COUNT} concurrent fits on {CORE_COUNT} cores: seconds",
        *["Workload", "Concurrency", "Default threads", "One thread each", "Ratio", "Target", "Met"],
    )
    spawn = multiprocessing.get_context("spawn")
    with (
        spawn.Manager() as manager,
        ProcessPoolExecutor(FIT_COUNT, spawn) as processes,
        ThreadPoolExecutor(FIT_COUNT) as threads,
    ):
        barrier = manager.Barrier(FIT_COUNT)
        for workload in options.shapes:
            fit_single_threaded = make_trainer(_get_task(workload), 1)
            fit_single_threaded(1)
            epochs = max(1, round(FIT_SECONDS / time_call(fit_single_threaded, 1)))
            for name, pool in {"processes": processes, "threads": threads}.items():
                rounds = [
                    [_time_concurrent_fits(pool, barrier, workload, n_jobs, epochs) for n_jobs in (None, 1)]
                    for _ in range(options.repeats + 1)
                ]
                default_seconds, single_thread_seconds = map(
                    min, zip(*rounds[1:], strict=True)
                )  # skip the warm-up round
                markdown.print_row(
                    str(workload),
                    name,
                    default_seconds,
                    single_thread_seconds,
                    *markdown.format_cost_ratio(default_seconds / single_thread_seconds, MAX_TIME_RATIO),
                )


def _time_concurrent_fits(pool: Executor, *arguments: object) -> float:
    """Run the fits concurrently, and return the seconds from the first start to the last end."""
    futures = [pool.submit(_run_fit, *arguments) for _ in range(FIT_COUNT)]
    starts, ends = zip(*(future.result() for future in futures), strict=True)
    return max(ends) - min(starts)


def _run_fit(
    barrier: threading.Barrier, workload: Workload, n_jobs: int | None, epochs: int
) -> tuple[float, float]:
    """Wait at `barrier`, train, and return the start and end timestamps."""
    fit = make_trainer(_get_task(workload), n_jobs)
    barrier.wait(timeout=120)
    start_time = time.perf_counter()  # comparable across processes
    fit(epochs)
    return start_time, time.perf_counter()
