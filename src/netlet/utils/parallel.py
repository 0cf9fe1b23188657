"""The thread count and the one thread pool of the process."""

import ctypes
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from numbers import Integral

from netlet.errors import InputError
from netlet.utils.log import MessageRecord, capture_messages, replay_messages

MAX_THREAD_COUNT = 256
# On shorter columns, threads would spend most of their time waiting for the interpreter lock.
MIN_PARALLEL_ROW_COUNT = 50_000
# Ctrl-C cannot interrupt a wait without a timeout on Windows, or under Polars' signal handler.
POLL_INTERVAL_SECONDS = 0.05


def resolve_thread_count(n_jobs: int | None, max_count: int = MAX_THREAD_COUNT) -> int:
    """Return the number of threads for a job that can use at most `max_count`.

    As in joblib, `n_jobs=-1` means every usable core, -2 all but one, and so on. None is the same as -1.
    """
    if n_jobs is not None and (n_jobs == 0 or not isinstance(n_jobs, (int, Integral))):
        raise InputError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}")
    if max_count <= 1:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = count_usable_cores() + 1 + (n_jobs or -1)
    return max(1, min(int(n_jobs), max_count, MAX_THREAD_COUNT))


def count_usable_cores(quota: int | None = None) -> int:
    """Return the number of cores that the CPU affinity and quota allow, at most OMP_NUM_THREADS.

    joblib and Dask set that variable in the processes that they start. Their thread workers get one core.
    `quota` is the CPU quota in cores if the caller knows it, which saves importing joblib.
    """
    affinity = _get_affinity()
    if quota:
        core_count = min(quota, len(affinity)) if affinity else quota
    else:
        core_count = _count_cores(frozenset(affinity) if affinity else None)
    if limit := _read_thread_limit("OMP_NUM_THREADS"):
        return min(core_count, limit)
    return 1 if _is_worker_thread() else core_count


def _read_thread_limit(variable: str) -> int:
    """Return the integer in an environment variable, or 0 if it holds none."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _is_worker_thread() -> bool:
    """Return whether this thread is running a task for joblib or Dask, without importing either."""
    dask_state = getattr(sys.modules.get("distributed.utils"), "thread_state", None)
    get_backend = getattr(sys.modules.get("joblib.parallel"), "get_active_backend", None)
    return hasattr(dask_state, "execution_state") or bool(get_backend and get_backend()[0].nesting_level)


@functools.cache
def _count_cores(affinity: frozenset[int] | None) -> int:
    """Return joblib's core count. It reads the quota from files, so it is cached for each `affinity`."""
    try:
        from joblib import cpu_count
    except RuntimeError:  # the import fails once the main thread has ended; the pool is then shut down too
        return 1
    return int(cpu_count())


def _get_affinity() -> set[int] | None:
    """Return the cores that this thread may run on, or None on a platform without CPU affinity."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else None


def _get_other_cores() -> set[int] | None:
    """Return the affinity of this thread without the core that it is running on.

    Linux in a virtual machine often wakes a thread on the waking thread's core, and leaves both there for
    seconds.
    """
    affinity = _get_affinity()
    return affinity and (affinity - {_load_libc().sched_getcpu()} or affinity)


@functools.cache
def _load_libc() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


@functools.cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * MAX_THREAD_COUNT, "netlet")  # it starts a thread only when none is idle


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)  # a forked child inherits none of the threads


def _run_task[Result](task: Callable[[], Result], future: Future[Result], cores: set[int] | None) -> None:
    """Run `task` on one of `cores` and store its result in `future`, unless `future` was canceled."""
    if not future.set_running_or_notify_cancel():
        return
    try:
        if cores:
            with suppress(OSError):  # a sandbox may forbid it
                os.sched_setaffinity(0, cores)
        future.set_result(task())
    except BaseException as error:
        future.set_exception(error)


def _wait_for[Result](future: Future[Result]) -> Future[Result]:
    """Return `future` once it is done. Ctrl-C interrupts the wait."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=POLL_INTERVAL_SECONDS)
    return future


def run_parallel[Result](
    tasks: Sequence[Callable[[], Result]],
    on_error: Callable[[], object] | None = None,
    avoid_current_core: bool = True,
) -> list[Result]:
    """Run the first task on this thread and the others on the pool, and return their results.

    No task outlives the call, even after Ctrl-C. A task that has not started when its result is needed runs
    on this thread too, because the pool accepts none once the main thread has ended.

    Args:
        on_error: Called before waiting for the other tasks, so that it can signal them to stop.
        avoid_current_core: Whether to exclude this thread's core from the affinity of the pool threads.
    """
    # The futures are created first, because Ctrl-C may arrive inside `submit` after it has queued a task.
    jobs: list[tuple[Callable[[], Result], Future[Result]]] = [(task, Future()) for task in tasks[1:]]
    cores = None
    if jobs:
        cores = _get_other_cores() if avoid_current_core else _get_affinity()
    try:
        with suppress(RuntimeError):
            for task, future in jobs:
                _get_pool().submit(_run_task, task, future, cores)
        results = [tasks[0]()]
        results += (task() if future.cancel() else _wait_for(future).result() for task, future in jobs)
        return results
    except BaseException:
        if on_error:
            on_error()
        for started in [future for _, future in jobs if not future.cancel()]:
            _wait_for(started)
        raise


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    worker_count: int,
    on_error: Callable[[], object] | None = None,
    avoid_current_core: bool = True,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on `worker_count` threads.

    As in a serial loop, messages reach the caller's handler in the order of the items, and the exception of
    the first item that fails is raised. The last two arguments are those of `run_parallel`.
    """
    if worker_count == 1:
        return [function(item) for item in items]
    # Without the GIL, an iterator must not be shared between threads. A deque's `popleft` is atomic.
    pending = deque(enumerate(items))
    results: dict[int, Result] = {}
    messages: dict[int, list[MessageRecord]] = {}
    errors: dict[int, Exception] = {}

    def stop_workers() -> None:
        pending.clear()
        if on_error:
            on_error()

    def process_items() -> None:
        while True:
            try:
                index, item = pending.popleft()
            except IndexError:
                return
            try:
                with capture_messages() as messages[index]:
                    results[index] = function(item)
            except Exception as error:
                errors[index] = error
                stop_workers()
            except BaseException:
                stop_workers()
                raise

    try:
        run_parallel([process_items] * worker_count, stop_workers, avoid_current_core)
        for index in sorted(messages):
            replay_messages(messages[index])
            if index in errors:
                raise errors[index]
    finally:
        errors.clear()  # a traceback refers to this dict, and the cycle would keep the items in memory
    return [results[index] for index in range(len(results))]


def map_columns[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], row_count: int
) -> list[Result]:
    """Apply `function`, which calls Polars or NumPy on up to `row_count` rows, to each item.

    Long tables use all usable cores, or at most POLARS_MAX_THREADS.
    """
    if row_count < MIN_PARALLEL_ROW_COUNT:
        return [function(item) for item in items]
    items = list(items)
    polars = sys.modules.get("polars")  # the size of its pool follows the CPU quota
    core_count = count_usable_cores(polars.thread_pool_size() if polars else None)
    worker_count = resolve_thread_count(
        core_count, min(len(items), _read_thread_limit("POLARS_MAX_THREADS") or len(items))
    )
    # Polars starts its threads on first use, and they inherit the affinity of the calling thread.
    return parallel_map(function, items, worker_count, avoid_current_core=False)


def start_task[Result](task: Callable[[], Result]) -> Callable[[], Result]:
    """Start `task` on the pool. Return a function that waits for its result, which any thread may call."""
    future: Future[Result] = Future()
    try:
        _get_pool().submit(_run_task, task, future, _get_affinity())
    except RuntimeError:  # the main thread has ended
        _run_task(task, future, None)
    return lambda: _wait_for(future).result()


def is_finished_within(task: Callable[[], object], timeout_seconds: float) -> bool:
    """Start `task`, which may block forever, and return whether it finishes within the timeout."""
    thread = threading.Thread(target=task, daemon=True)  # a blocked pool thread would prevent exit
    thread.start()
    thread.join(timeout_seconds)
    return not thread.is_alive()
