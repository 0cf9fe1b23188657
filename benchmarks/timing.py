"""Timing utilities: warm, interleaved, best-of-N measurements, each started when the process is idle."""

import gc
import math
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController

CORE_COUNT = joblib.cpu_count()
THREAD_COUNTS = sorted({CORE_COUNT, 1}, reverse=True)  # a reference library is timed at its faster count

Job = Callable[[int], object]
"""A function that runs a given number of work units (epochs or calls) and blocks until they finish."""


def make_job(call: Callable[[], object]) -> Job:
    """Return a `Job` whose unit of work is one `call()`."""

    def job(unit_count: int) -> None:
        for _ in range(unit_count):
            call()

    return job


def wait_until_idle() -> None:
    """Wait until the process is idle. BLAS, OpenMP and ONNX Runtime threads spin after their work ends."""
    gc.collect(1)
    for _ in range(500):
        cpu_start = time.process_time()
        time.sleep(0.02)
        if time.process_time() - cpu_start < 0.001:
            return
    raise RuntimeError("the process is not idle after 10 s; a busy thread would bias the next measurement")


def time_call(call: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of `call(*arguments)` in seconds."""
    wait_until_idle()
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def time_jobs[Key](jobs: Mapping[Key, Job], repeats: int, min_seconds: float = 0.2) -> dict[Key, float]:
    """Return each job's best seconds per unit over `repeats` interleaved runs of at least `min_seconds`."""
    unit_counts, best_times = {}, {}
    for name, job in jobs.items():
        job(1)  # compiles, and warms the caches
        unit_count = 1
        while (elapsed := time_call(job, unit_count)) < min_seconds:
            unit_count = math.ceil(unit_count * 1.2 * min_seconds / elapsed)
        unit_counts[name] = unit_count
        best_times[name] = elapsed / unit_count
    for _ in range(repeats - 1):
        for name, job in jobs.items():
            best_times[name] = min(best_times[name], time_call(job, unit_counts[name]) / unit_counts[name])
    return best_times


def find_fastest(variants: Sequence[Job]) -> int:
    """Return the index of the fastest of `variants`, which all do the same work."""
    if len(variants) == 1:
        return 0
    times = time_jobs(dict(enumerate(variants)), repeats=2, min_seconds=0.05)
    return min(times, key=times.__getitem__)


@cache
def _get_thread_pool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (SciPy bundles a BLAS, and the controller finds only loaded ones)

    return ThreadpoolController()


def make_thread_variants(job: Job) -> list[Job]:
    """Return `job` and, on a multicore machine, a variant with BLAS and OpenMP limited to one thread."""

    def run_single_threaded(unit_count: int) -> object:
        with _get_thread_pool_controller().limit(limits=1):
            return job(unit_count)

    return [job, run_single_threaded][: len(THREAD_COUNTS)]


def time_against_reference(
    netlet_job: Job, reference_jobs: Sequence[Job], repeats: int, min_seconds: float = 0.2
) -> tuple[float, float]:
    """Return the seconds per unit of `netlet_job` and of the fastest of `reference_jobs`."""
    times = time_jobs({0: netlet_job, 1: reference_jobs[find_fastest(reference_jobs)]}, repeats, min_seconds)
    return times[0], times[1]


def get_peak_memory_mb() -> float:
    """Return the peak resident memory of this process in MB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
