"""The MNIST experiment: the published run, and the same network with fewer training rows."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import markdown
from examples import mnist

ROWS = (100, 300, 3_000, 30_000, 60_000)
UPDATES = 300_000  # in the published run

_read_mnist = cache(mnist.load_mnist)


@cache
def run_trial(directory: Path, seed: int, row_count: int, epochs: int, **settings: Any) -> float:
    """Return the test accuracy after training on the first `row_count` images."""
    (X, y), (X_test, y_test) = (_read_mnist(directory / "mnist", split) for split in ("train", "t10k"))
    net = mnist.train_network(X[:row_count], y[:row_count], seed, epochs=epochs, **settings)
    return np.mean(net.predict(X_test).argmax(axis=1) == y_test)


def reproduce_published(directory: Path, seed_count: int) -> None:
    """Print the test accuracy with the published settings, for split and exact backpropagation."""
    markdown.print_header(
        f"MNIST as published, {seed_count} seeds: test accuracy", "Rule", "Min", "Mean", "Max"
    )
    for name, settings in {"Split": {}, "Exact": {"backprop": "exact"}}.items():
        scores = np.array([run_trial(directory, seed, ROWS[-1], 5, **settings) for seed in range(seed_count)])
        markdown.print_row(name, *(f"{score:.2%}" for score in (scores.min(), scores.mean(), scores.max())))


def evaluate_backquery(directory: Path, seed_count: int) -> None:
    """Print how many backquery images correlate most with the mean image of the queried digit."""
    X, y = _read_mnist(directory / "mnist", "train")
    mean_images = [X[y == digit].mean(axis=0) for digit in range(10)]
    runs = [mnist.train_with_backqueries(X, y, seed)[1] for seed in range(seed_count)]
    markdown.print_header(
        f"MNIST backquery, {seed_count} seeds",
        "Updates",
        "Images matching the queried digit",
        "Mean correlation",
    )
    for step in runs[0]:
        correlations = np.array([np.corrcoef(run[step], mean_images)[:10, 10:] for run in runs])
        match_counts = (correlations.argmax(axis=2) == np.arange(10)).sum(axis=1)
        markdown.print_row(
            f"{step:,}", ", ".join(map(str, match_counts)), f"{correlations.diagonal(0, 1, 2).mean():.2f}"
        )


def compare_row_counts(directory: Path, seed_count: int) -> None:
    """Print the test accuracy for each training set size."""
    markdown.print_header(
        f"MNIST: mean test accuracy in %, {seed_count} seeds",
        "Training rows",
        *(f"{row_count:,}" for row_count in ROWS),
    )
    variants = {
        "Five epochs": (0, {}),
        "Five epochs, η = 0.01": (0, {"learning_rate": 0.01}),
        f"{UPDATES:,} updates": (UPDATES, {}),
    }
    for name, (update_count, settings) in variants.items():
        scores = [
            [
                run_trial(directory, seed, row_count, update_count // row_count or 5, **settings)
                for seed in range(seed_count)
            ]
            for row_count in ROWS
        ]
        markdown.print_row(name, *(f"{100 * score:.1f}" for score in np.mean(scores, axis=1)))
