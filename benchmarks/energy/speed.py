"""Time RBM training against scikit-learn and JAX, and sampling and AIS against NumPy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import neural_network

from benchmarks import markdown
from benchmarks.energy import numpy_models
from benchmarks.energy.data import read_binary_mnist
from benchmarks.timing import (
    Job,
    find_fastest,
    make_job,
    make_thread_variants,
    time_against_reference,
    time_jobs,
)
from netlet import BernoulliRBM

ROW_COUNT, HIDDEN_COUNT, REPEAT_COUNT = 10_000, 256, 3
TARGET_SPEEDUPS = {10: (10, 2.5), 100: (4, 1.5)}  # by batch size: over scikit-learn, over JAX
CHAIN_COUNT, STEP_COUNT = 100, 200


def make_training_jobs(X: np.ndarray, batch_size: int) -> dict[str, Job]:
    """Return jobs whose unit is an epoch. Estimators are timed through `fit`, including input validation."""
    from benchmarks.energy import jax_rbm

    def fit(cls: Callable, epochs: int, **options: int) -> None:
        cls(HIDDEN_COUNT, batch_size=batch_size, n_iter=epochs, random_state=0, **options).fit(X)

    jax_jobs = jax_rbm.make_bernoulli_variants(X, HIDDEN_COUNT, batch_size)
    sklearn_jobs = make_thread_variants(partial(fit, neural_network.BernoulliRBM))
    return {
        "netlet": partial(fit, BernoulliRBM),
        "one thread": partial(fit, BernoulliRBM, n_jobs=1),
        "scikit-learn": sklearn_jobs[find_fastest(sklearn_jobs)],
        "JAX": jax_jobs[find_fastest(jax_jobs)],
    }


def benchmark_training(directory: Path) -> None:
    """Print the training time per row at each batch size."""
    X = read_binary_mnist(directory)[0][:ROW_COUNT].astype(np.float32)
    speedup_columns = ["Speedup", "Target", "Met"]
    columns = (
        "Batch",
        "netlet",
        "netlet, one thread",
        "scikit-learn",
        *speedup_columns,
        "JAX",
        *speedup_columns,
    )
    markdown.print_header(f"Training a 784-{HIDDEN_COUNT} RBM on binary MNIST: µs per row", *columns)
    for batch_size, targets in TARGET_SPEEDUPS.items():
        netlet_time, single_thread_time, *reference_times = (
            time / len(X) * 1e6
            for time in time_jobs(make_training_jobs(X, batch_size), REPEAT_COUNT).values()
        )
        cells = (
            (reference_time, *markdown.format_speedup(reference_time / netlet_time, target))
            for reference_time, target in zip(reference_times, targets, strict=True)
        )
        markdown.print_row(
            str(batch_size), netlet_time, single_thread_time, *(cell for group in cells for cell in group)
        )


def benchmark_inference(directory: Path) -> None:
    """Print the times of Gibbs sampling and of AIS."""
    X = read_binary_mnist(directory)[0][:ROW_COUNT].astype(np.float32)
    rbm = BernoulliRBM(HIDDEN_COUNT, n_iter=3, random_state=0).fit(X)
    tasks = {
        f"Sample: {CHAIN_COUNT} chains, {STEP_COUNT} steps": (
            partial(rbm.sample, CHAIN_COUNT, n_steps=STEP_COUNT),
            partial(numpy_models.sample_rbm_stack, [rbm], CHAIN_COUNT, STEP_COUNT),
        ),
        f"AIS: {CHAIN_COUNT} chains, {STEP_COUNT} steps": (
            partial(rbm.log_partition, n_chains=CHAIN_COUNT, n_steps=STEP_COUNT),
            partial(numpy_models.estimate_log_partition, rbm, CHAIN_COUNT, STEP_COUNT),
        ),
    }
    markdown.print_header(f"A 784-{HIDDEN_COUNT} RBM: ms", "Task", "netlet", "NumPy", "Speedup")
    for name, (netlet_call, numpy_call) in tasks.items():
        netlet_time, numpy_time = time_against_reference(
            make_job(netlet_call), make_thread_variants(make_job(numpy_call)), REPEAT_COUNT
        )
        markdown.print_row(name, netlet_time * 1e3, numpy_time * 1e3, f"{numpy_time / netlet_time:.1f}×")
