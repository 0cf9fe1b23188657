"""Time every public call, on 200 and 200,000 rows, against the fastest library that does equal work.

A speedup is the reference time divided by netlet's. A speedup in parentheses has no target: the call takes
less than 10 ms, starts a process or saves a file. A speedup in bold misses its target, which is 1, or for
training either 2 or 75% of the peak FLOP/s.
"""

import json
import math
import re
import time
import warnings
from pathlib import Path
from typing import NamedTuple

from benchmarks import markdown
from benchmarks.autoencoders.resumable import EXIT_PAUSED
from benchmarks.command import Command
from benchmarks.peak_flops import measure_peak_flops
from benchmarks.surface import commands, energy, networks, supervised, tables
from benchmarks.surface.case import (
    LARGE_ROW_COUNT,
    NETLET_KEY,
    NETLET_MEDIUM_KEY,
    SMALL_ROW_COUNT,
    Case,
    Timings,
    measure_case,
)
from benchmarks.timing import CORE_COUNT
from benchmarks.training import TARGET_PEAK_FRACTION

CASES = [case for module in (networks, supervised, energy, tables, commands) for case in module.make_cases()]
MIN_TARGET_SECONDS, MAX_GROWTH_FACTOR = 0.01, 11


class Result(NamedTuple):
    """Table cells, and the speedup by which the rows are sorted."""

    speedup: float  # infinite if the case has no target
    cells: list[str | float | None]


def summarize_timings(case: Case, timings: Timings, peak_flops: float) -> Result:
    """Return the cells for netlet's time, the speedup over the fastest library, and the fraction of peak."""
    netlet_seconds = timings[NETLET_KEY]
    variant = min((variant for variant in timings if "/" in variant), key=timings.__getitem__)
    speedup = timings[variant] / netlet_seconds
    peak_fraction = timings["flops"] / netlet_seconds / peak_flops
    has_target = case.has_target and netlet_seconds >= MIN_TARGET_SECONDS
    is_met = speedup >= 1
    if case.is_training:
        is_met = speedup >= 2 or (is_met and peak_fraction >= TARGET_PEAK_FRACTION)
    text = f"{speedup:.2f}×" if speedup < 10 else f"{speedup:,.0f}×"
    if not has_target:
        text = f"({text})"
    elif not is_met:
        text = f"**{text}**"
    cells = [
        1e3 * netlet_seconds,
        f"{text} {variant.partition('/')[0]}",
        f"{peak_fraction:.0%}" if peak_fraction else None,
    ]
    return Result(speedup if has_target else math.inf, cells)


def _merge_runs(runs: list[dict[str, Timings]]) -> dict[str, Timings]:
    """Return the minimum of each timing over `runs`."""
    best: dict[str, Timings] = {row_count: {} for row_count in runs[0]}
    for row_count, timings in (item for run in runs for item in run.items()):
        best[row_count] |= {
            name: min(value, best[row_count].get(name, value)) for name, value in timings.items()
        }
    return best


def build_result_row(case: Case, runs: list[dict[str, Timings]], peak_flops: float) -> Result:
    """Return the table row of `case`, including the growth in time from the medium to the large size."""
    timings_by_size = _merge_runs(runs)
    small, large = (
        summarize_timings(case, timings_by_size[str(row_count)], peak_flops)
        if str(row_count) in timings_by_size
        else Result(math.inf, [None] * 3)
        for row_count in (SMALL_ROW_COUNT, LARGE_ROW_COUNT)
    )
    growth = None
    if NETLET_MEDIUM_KEY in (timings := timings_by_size.get(str(LARGE_ROW_COUNT), {})):
        factor = timings[NETLET_KEY] / timings[NETLET_MEDIUM_KEY]
        growth = (
            f"**{factor:.1f}×**"
            if factor > MAX_GROWTH_FACTOR and large.speedup < math.inf
            else f"{factor:.1f}×"
        )
    return Result(
        min(small.speedup, large.speedup),
        [f"`{case.call}`", case.description, *small.cells[:2], *large.cells, growth],
    )


def main(command: Command) -> None:
    command.add_argument(
        "patterns", nargs="*", help="time only the cases whose call and input match one of these"
    )
    command.add_argument(
        "--results", type=Path, help="a JSON file in which to store timings and from which to resume"
    )
    command.add_argument(
        "--seconds", type=float, default=math.inf, help="with --results, start no case after this time"
    )
    command.add_argument("--runs", type=int, default=1, help="number of runs; the minimum time is reported")
    options = command.parse_arguments()
    start_time = time.perf_counter()
    selected_cases = [case for case in CASES if re.search("|".join(options.patterns), case.name)]
    if not selected_cases:
        command.error(
            "no case matches the patterns; the cases are:\n" + "\n".join(case.name for case in CASES)
        )
    warnings.simplefilter("ignore")  # convergence warnings from the short fits
    saved_results = (
        json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    )
    pending_cases = [
        case
        for run in range(options.runs)
        for case in selected_cases
        if len(saved_results.get(case.name, ())) <= run
    ]
    for case in pending_cases:
        if time.perf_counter() - start_time > options.seconds:
            print(f"Paused before {case.name}; run the same command to resume")
            raise SystemExit(EXIT_PAUSED)
        if "peak" not in saved_results or case is selected_cases[-1]:
            saved_results["peak"] = max(saved_results.get("peak", 0), measure_peak_flops(CORE_COUNT))
        saved_results[case.name] = [*saved_results.get(case.name, ()), measure_case(case)]
        if options.results:
            options.results.write_text(json.dumps(saved_results, indent=1))

    markdown.print_header(
        f"Public calls on {CORE_COUNT} cores, peak {saved_results['peak'] / 1e9:.0f} GFLOP/s",
        *[
            "Call",
            "Input",
            f"{SMALL_ROW_COUNT} rows, ms",
            "Speedup",
            f"{LARGE_ROW_COUNT:,} rows, ms",
            "Speedup",
        ],
        *["Fraction of peak", "Growth for 10× rows"],
    )
    for _, cells in sorted(
        (build_result_row(case, saved_results[case.name], saved_results["peak"]) for case in selected_cases),
        key=lambda row: row.speedup,
    ):
        markdown.print_row(*cells)
