"""Time `Autoencoder.fit` against JAX and PyTorch, the cost of its options, and the long runs' epochs."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import markdown
from benchmarks.autoencoders import published, references
from benchmarks.energy.data import read_mnist
from benchmarks.peak_flops import measure_peak_flops
from benchmarks.timing import CORE_COUNT, find_fastest, time_call, time_jobs
from benchmarks.training import TARGET_PEAK_FRACTION
from netlet import Autoencoder

SHAPES = [(36, 32, 8), (784, 128, 10), (784, 256), (784, 1000, 500, 250, 30)]
REPEAT_COUNT = 3
OPTIONS: dict[str, dict[str, Any]] = {
    "Masking": {"noise": 0.3},
    "Gaussian": {"noise": 0.3, "noise_kind": "gaussian"},
    "Sparsity": {"sparsity": 0.05},
    "Masking and sparsity": {"noise": 0.3, "sparsity": 0.05},
    "Tied": {"tied_weights": True},
}
MIN_TIMING_SECONDS = 0.5  # each measurement is one fit, with enough epochs to take this long


def _make_rows(sizes: tuple[int, ...]) -> np.ndarray:
    """Return random rows in [0, 1]: about 10 GFLOP per epoch, in 16 to 400 batches."""
    batch_count = min(max(10**10 // references.count_flops_per_row(sizes) // references.BATCH_SIZE, 16), 400)
    return np.random.default_rng(0).random((batch_count * references.BATCH_SIZE, sizes[0]), np.float32) ** 4


def _fit(X: np.ndarray, sizes: tuple[int, ...], epochs: int, **options: Any) -> None:
    Autoencoder(
        sizes[1:], max_iter=epochs, learning_rate=references.LEARNING_RATE, random_state=0, **options
    ).fit(X)


def benchmark_training(*_: object) -> None:
    """Print the training time per row in netlet, JAX and PyTorch."""
    peak_flops = measure_peak_flops(CORE_COUNT)
    title = f"µs per row on {CORE_COUNT} cores, peak {peak_flops / 1e9:.0f} GFLOP/s"
    markdown.print_header(
        title, "Encoder", "netlet", "JAX", "PyTorch", "Fraction of peak", "Speedup", "Target", "Met"
    )
    for sizes in SHAPES:
        X = _make_rows(sizes)
        reference_jobs = [
            variants[find_fastest(variants)]
            for variants in (references.make_jax_variants(X, sizes), references.make_torch_variants(X, sizes))
        ]
        epoch_times = time_jobs(
            dict(enumerate([partial(_fit, X, sizes), *reference_jobs])), REPEAT_COUNT, MIN_TIMING_SECONDS
        )
        netlet_seconds, *reference_seconds = times = [
            epoch_seconds / len(X) for epoch_seconds in epoch_times.values()
        ]
        peak_fraction = references.count_flops_per_row(sizes) / netlet_seconds / peak_flops
        speedup_cells = markdown.format_speedup(
            min(reference_seconds) / netlet_seconds, 2, force_met=peak_fraction >= TARGET_PEAK_FRACTION
        )
        markdown.print_row(
            "-".join(map(str, sizes)), *(1e6 * time for time in times), f"{peak_fraction:.0%}", *speedup_cells
        )


def benchmark_options(*_: object) -> None:
    """Print the training time with each option, relative to the time without it."""
    markdown.print_header("Time relative to no options, with a sigmoid latent layer", "Encoder", *OPTIONS)
    for sizes in SHAPES:
        base_job = partial(_fit, _make_rows(sizes), sizes, code_activation="sigmoid")
        jobs = {"": base_job} | {name: partial(base_job, **settings) for name, settings in OPTIONS.items()}
        times = time_jobs(jobs, REPEAT_COUNT, MIN_TIMING_SECONDS / 2)
        markdown.print_row(
            "-".join(map(str, sizes)), *(f"{times[name] / times['']:.2f}×" for name in OPTIONS)
        )


def estimate_long_runs(directory: Path, *_: object) -> None:
    """Print the estimated duration of the long runs, extrapolated from one epoch of each stage."""
    X, y = read_mnist(directory, "train")
    published.create_autoencoder(None).fit(X[:500], pause_after=1)
    markdown.print_header(
        f"The long runs on {CORE_COUNT} cores, from one epoch of each stage", "Stage", "Seconds"
    )
    epoch_seconds = time_call(partial(published.create_autoencoder(None).fit, X, pause_after=1))
    markdown.print_row("Deep autoencoder", epoch_seconds * published.AUTOENCODER_EPOCH_COUNT)
    features, rbms, total_seconds = X, [], 0.0
    for depth, epochs in enumerate(published.RBM_EPOCH_COUNTS):
        features = rbms[-1].transform(features) if rbms else features
        rbms.append(published.create_rbm(depth, None).set_params(n_iter=1).fit(features[:500]))
        total_seconds += epochs * time_call(rbms[-1].fit, features)
    markdown.print_row("RBMs", total_seconds)
    model = published.create_classifier(rbms, None).partial_fit(X[:500], y[:500], classes=range(10))
    markdown.print_row("Fine-tuning", time_call(model.partial_fit, X, y) * published.FINE_TUNING_EPOCH_COUNT)
