"""A benchmark case, which is one row of the result table, and its timing procedure."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from benchmarks.timing import make_thread_variants, wait_until_idle

SMALL_ROW_COUNT, MEDIUM_ROW_COUNT, LARGE_ROW_COUNT = ROW_COUNTS = 200, 20_000, 200_000
NETLET_KEY, NETLET_MEDIUM_KEY = "netlet", "netlet at a tenth"  # keys of `Timings`
ROUND_COUNT = 3
MIN_ROUND_SECONDS = 0.03  # each round repeats a call for at least this long
SINGLE_ROUND_SECONDS = 0.5  # a slower call is timed in only one round
SINGLE_CALL_SECONDS = 3.0  # a slower call is made only once
MAX_SLOWDOWN = 1.3  # a variant that is slower than the fastest one by this factor is not timed further

Call = Callable[[], object]
Timings = dict[str, float]
"""The seconds of netlet and of each "LIBRARY/VARIANT", and the operation count under "flops"."""


class Comparison(NamedTuple):
    """Calls that do equal work. A reference call is compiled, and its input is in its preferred format."""

    netlet_call: Call
    reference_calls: Mapping[str, Sequence[Call]]  # the variants of each library; the fastest is reported
    flops: float = 0  # required operations, counted twice in double precision


@dataclass(frozen=True)
class Case:
    """A public call and a description of its input."""

    call: str
    description: str
    build: Callable[[int], Comparison]  # takes the row count
    row_counts: tuple[int, ...] = ROW_COUNTS
    has_target: bool = True
    has_same_output: bool = False  # whether the references give netlet's output; a test checks it

    @property
    def name(self) -> str:
        return f"{self.call}, {self.description}"

    @property
    def is_training(self) -> bool:
        return self.call.endswith((".fit", "train"))


def choose_epoch_count(row_count: int) -> int:
    """Return the epoch count. Small datasets are trained for many epochs, as in practice."""
    return 100 if row_count <= SMALL_ROW_COUNT else 1


def make_blas_variants(call: Call) -> list[Call]:
    """Return a variant of `call` for each BLAS thread count."""
    return [partial(job, 1) for job in make_thread_variants(lambda _: call())]


def measure_case(case: Case) -> dict[str, Timings]:
    """Return the timings by row count. The medium size selects at most two variants for the large size."""
    results: dict[str, Timings] = {}
    medium_call: Call | None = None
    for row_count in case.row_counts:
        comparison = case.build(row_count)
        calls = {
            f"{library}/{k}": variant
            for library, variants in comparison.reference_calls.items()
            for k, variant in enumerate(variants)
        }
        if row_count == MEDIUM_ROW_COUNT:
            medium_call = comparison.netlet_call
            trial_times = _measure_best_times(calls, 1) if len(calls) > 1 else dict.fromkeys(calls, 0.0)
            best, *runner_up = sorted(trial_times, key=trial_times.__getitem__)[:2]
            max_seconds = min(MAX_SLOWDOWN * trial_times[best], SINGLE_ROUND_SECONDS / 10)
            selected_variants = [best, *(name for name in runner_up if trial_times[name] < max_seconds)]
            continue
        if medium_call:
            calls = {NETLET_MEDIUM_KEY: medium_call} | {
                variant: calls[variant] for variant in selected_variants
            }
        timings = _measure_best_times({NETLET_KEY: comparison.netlet_call} | calls, ROUND_COUNT)
        results[str(row_count)] = timings | {"flops": comparison.flops}
    return results


def _measure_best_times(calls: Mapping[str, Call], round_count: int) -> Timings:
    """Return each call's minimum seconds over interleaved rounds.

    The first round makes each call twice, because the first call may compile. Slow variants are then dropped.
    """
    best_times = dict.fromkeys(calls, math.inf)
    for round_index in range(round_count):
        for name, call in calls.items():
            fastest_seconds = min(
                (seconds for key, seconds in best_times.items() if "/" in key), default=math.inf
            )
            is_too_slow = "/" in name and best_times[name] > MAX_SLOWDOWN * fastest_seconds
            if round_index and (best_times[name] > SINGLE_ROUND_SECONDS or is_too_slow):
                continue
            wait_until_idle()
            times = [_time_call(call)]
            while sum(times) < MIN_ROUND_SECONDS or (
                len(times) == 1 and not round_index and times[0] < SINGLE_CALL_SECONDS
            ):
                times.append(_time_call(call))
            best_times[name] = min(best_times[name], *times)
    return best_times


def _time_call(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
