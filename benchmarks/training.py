"""Time `Network.fit` against the fastest reference library, with mini-batches or online."""

from collections.abc import Sequence
from statistics import median

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries import DISPLAY_NAMES, make_variants
from benchmarks.timing import CORE_COUNT, find_fastest, time_call, time_jobs
from benchmarks.workloads import NAMED_WORKLOADS, UNALIGNED_WORKLOADS, Task, Workload, make_random_workloads

REFERENCE_LIBRARIES = [library for library in DISPLAY_NAMES if library != "netlet"]
SHORT_STEP_COUNT = 1000  # steps per epoch in the loss check, and in the timing of slow libraries
MAX_EPOCH_SECONDS = 1.5  # a slower library is timed on the short epoch, which improves its cache hit rate
LOSS_TOLERANCE = 0.2  # relative to the median loss, because each library shuffles differently
TARGET_PEAK_FRACTION = 0.75  # a mini-batch workload at this fraction of peak FLOP/s meets its target


def measure_workload(
    workload: Workload, libraries: Sequence[str], repeats: int
) -> tuple[dict[str, float], str]:
    """Return the seconds per row of each library that supports `workload`, and a summary of their losses."""
    full_task = Task.from_workload(workload)
    short_task = full_task.take_batches(SHORT_STEP_COUNT)
    jobs, row_counts, losses = {}, {}, {}
    for library in libraries:
        if not (short_fits := make_variants(library, short_task)):
            continue
        task, timed_fits = short_task, short_fits
        if len(full_task.X) > len(short_task.X):
            short_fits[0](1)
            if time_call(short_fits[0], 1) * len(full_task.X) / len(short_task.X) < MAX_EPOCH_SECONDS:
                task = full_task
                timed_fits = make_variants(library, full_task)
        best_index = find_fastest(timed_fits)
        jobs[library] = timed_fits[best_index]
        row_counts[library] = len(task.X)
        losses[library] = short_task.compute_loss(short_fits[best_index](2))
    times = {
        library: epoch_seconds / row_counts[library]
        for library, epoch_seconds in time_jobs(jobs, repeats).items()
    }
    return times, compare_losses(short_task.compute_loss(short_task.weights), losses)


def compare_losses(initial_loss: float, losses: dict[str, float]) -> str:
    """Summarize the losses, and name each library whose loss did not decrease or is far from the median."""
    median_loss = median(losses.values())
    outliers = [
        f"{DISPLAY_NAMES[library]} {loss:.3g}"
        for library, loss in losses.items()
        if not (loss < initial_loss and abs(loss - median_loss) <= LOSS_TOLERANCE * median_loss)
    ]
    status = f"**outliers: {', '.join(outliers)}**" if outliers else "consistent"
    return f"{initial_loss:.3g} → {min(losses.values()):.3g} to {max(losses.values()):.3g}, {status}"


def benchmark_workloads(
    title: str, workloads: Sequence[Workload], references: Sequence[str], repeats: int
) -> None:
    """Print a table of training times, with one row per workload."""
    from benchmarks.peak_flops import measure_peak_flops

    peak_flops = max(measure_peak_flops(CORE_COUNT) for _ in range(3))
    libraries = ["netlet", *references]
    markdown.print_header(
        f"{title}: µs per row on {CORE_COUNT} cores, peak {peak_flops / 1e9:.0f} GFLOP/s",
        *[
            "Workload",
            *map(DISPLAY_NAMES.get, libraries),
            "Fraction of peak",
            "Speedup",
            "Target",
            "Met",
            "Loss",
        ],
    )
    for workload in workloads:
        times, loss_summary = measure_workload(workload, libraries, repeats)
        cells = [times[library] * 1e6 if library in times else None for library in libraries]
        netlet_seconds = times.pop("netlet")
        peak_fraction = workload.flops_per_row / netlet_seconds / peak_flops
        is_near_peak = peak_fraction >= TARGET_PEAK_FRACTION and not workload.is_online
        speedup_cells = [None] * 3
        if times:
            speedup_cells = markdown.format_speedup(
                min(times.values()) / netlet_seconds, workload.target_speedup, force_met=is_near_peak
            )
        markdown.print_row(str(workload), *cells, f"{peak_fraction:.0%}", *speedup_cells, loss_summary)


def main(command: Command) -> None:
    command.add_argument(
        "shapes", nargs="*", type=Workload.parse, help=f"such as 100-37-5:64, or {', '.join(NAMED_WORKLOADS)}"
    )
    command.add_argument("--random", default=0, type=int, metavar="N", help="train N random shapes")
    command.add_argument("--seed", default=0, type=int, help="seed of the random shapes")
    command.add_argument(
        "--peers",
        nargs="*",
        default=REFERENCE_LIBRARIES,
        choices=REFERENCE_LIBRARIES,
        help="reference libraries; give no value to time only netlet",
    )
    options = command.add_repeats().parse_arguments()
    selected_workloads = options.shapes + make_random_workloads(options.random, options.seed) or [
        *NAMED_WORKLOADS.values(),
        *UNALIGNED_WORKLOADS,
    ]
    for title, is_online in ("Mini-batch Adam", False), ("Online SGD", True):
        if workloads := [workload for workload in selected_workloads if workload.is_online == is_online]:
            benchmark_workloads(
                title,
                workloads,
                [library for library in options.peers if is_online or library != "fann"],
                options.repeats,
            )
