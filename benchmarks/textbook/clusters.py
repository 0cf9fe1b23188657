"""The three-cluster experiment: the published run, and why it needs so many training rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import netlet
from benchmarks import markdown
from examples import three_clusters
from examples.three_clusters import rescale_columns, sample_clusters

PUBLISHED_ROWS = (3_000, 100_000, 1_000_000)
TEST_ROW_COUNT = 300
PUBLISHED_ACCURACY = 283 / 300
ROWS = (300, 3_000, 30_000, 100_000, 1_000_000)
UPDATES = (500_000, 5_000_000)  # five epochs of 100,000 rows and of 1,000,000 rows
TEST_SET_COUNT = 30  # scaled separately, because a test set's range depends on its size
MAX_VALUE_COUNT = 10**8  # larger training sets are skipped

VARIANTS: dict[str, dict[str, Any]] = {
    "As published": {},
    "Biases": {"bias": True},
    "Centered inputs": {"centered": True},
    "Training-set scaling": {"scale_per_test_set": False},
    "Exact gradient": {"backprop": "exact"},
    "30 hidden units": {"hidden_unit_count": 30},
    "η = 0.1": {"learning_rate": 0.1},
    "η = 1": {"learning_rate": 1},
    "Orthogonal clusters": {"orthogonal": True},
    "η = 1, training-set scaling": {"learning_rate": 1, "scale_per_test_set": False},
    "η = 1, biases": {"learning_rate": 1, "bias": True},
    "η = 1, both": {"learning_rate": 1, "bias": True, "scale_per_test_set": False},
}


def run_trial(
    seed: int,
    row_count: int,
    *,
    test_set_count: int = TEST_SET_COUNT,
    dimension_count: int = 3,
    centered: bool = False,
    scale_per_test_set: bool = True,
    orthogonal: bool = False,
    **settings: Any,
) -> tuple[float, float]:
    """Train one network, and return its test accuracy and its recall on the middle cluster.

    `orthogonal` moves each cluster onto a different axis. `scale_per_test_set` scales each test set by its
    own range instead of the training range.
    """
    rng = np.random.default_rng(seed)
    *tests, (X, y) = (
        sample_clusters(rng, size, dimension_count)
        for size in [TEST_ROW_COUNT] * test_set_count + [row_count]
    )
    if orthogonal:  # keep the distance of 10√3 between adjacent clusters
        for points, labels in [*tests, (X, y)]:
            points += 10 * np.sqrt(1.5) * np.eye(3)[labels] - 10 * (labels[:, None] + 1)
    shift = 0.505 * centered
    net = three_clusters.train_network(rescale_columns(X, X) - shift, y, seed, **settings)
    training_range = np.array([X.min(axis=0), X.max(axis=0)])
    X_test = np.vstack(
        [
            rescale_columns(points, points if scale_per_test_set else training_range) - shift
            for points, _ in tests
        ]
    )
    y_test = np.concatenate([labels for _, labels in tests])
    is_correct = net.predict(X_test).argmax(axis=1) == y_test
    return is_correct.mean(), is_correct[y_test == 1].mean()


def reproduce_published(_: Path, seed_count: int) -> None:
    """Print the distribution of test accuracy with the published settings."""
    markdown.print_header(
        f"Three clusters as published, {seed_count} seeds: accuracy in % on {TEST_ROW_COUNT} test rows",
        *["Training rows", "Min", "Lower quartile", "Median", "Upper quartile", "Max"],
        f"Runs below {PUBLISHED_ACCURACY:.1%}",
    )
    for row_count in PUBLISHED_ROWS:
        scores = np.array([run_trial(seed, row_count, test_set_count=1)[0] for seed in range(seed_count)])
        quartiles = np.quantile(scores, np.linspace(0, 1, 5))
        markdown.print_row(
            f"{row_count:,}", *(f"{100 * q:.1f}" for q in quartiles), str(sum(scores < PUBLISHED_ACCURACY))
        )


def _print_variants(
    title: str, variants: Mapping[str, Mapping[str, Any]], seed_count: int, row_counts: Sequence[int]
) -> None:
    """Print the mean scores of each of `variants` for each of `row_counts`."""
    markdown.print_header(
        f"{title}: mean accuracy (middle-cluster recall) in %, {seed_count} seeds",
        *["Training rows", *(f"{row_count:,}" for row_count in row_counts)],
    )
    for name, settings in variants.items():
        markdown.print_row(
            name, *(_evaluate_variant(seed_count, row_count, **settings) for row_count in row_counts)
        )


def _evaluate_variant(
    seed_count: int, row_count: int, update_count: int | None = None, **settings: Any
) -> str:
    """Return the formatted mean scores, or a dash if the combination is infeasible."""
    if row_count * settings.get("dimension_count", 3) > MAX_VALUE_COUNT or (
        update_count and update_count < row_count
    ):
        return "–"
    if update_count:
        settings["epochs"] = round(update_count / row_count)
    accuracy, recall = 100 * np.mean(
        [run_trial(seed, row_count, **settings) for seed in range(seed_count)], axis=0
    )
    return f"{accuracy:.1f} ({recall:.0f})"


def compare_variants(_: Path, seed_count: int) -> None:
    """Print the effect of changing one setting at a time."""
    _print_variants("Five epochs, one change at a time", VARIANTS, seed_count, ROWS)


def compare_dimensions(_: Path, seed_count: int) -> None:
    """Print the effect of the input dimension."""
    _print_variants(
        "Five epochs", {f"{n} coordinates": {"dimension_count": n} for n in (30, 784)}, seed_count, ROWS
    )


def compare_update_counts(_: Path, seed_count: int) -> None:
    """Print the effect of the row count when the number of updates is constant."""
    variants = {f"{n:,} updates": {"update_count": n} for n in UPDATES}
    variants[f"{UPDATES[0]:,} updates, biases"] = {"update_count": UPDATES[0], "bias": True}
    _print_variants("Equal update counts", variants, seed_count, ROWS)


def evaluate_table_model(_: Path, seed_count: int) -> None:
    """Print the accuracy of `TabularClassifier` and of the Bayes-optimal rule."""
    scores = []
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        (X, y), (X_test, y_test) = sample_clusters(rng, 3_000), sample_clusters(rng, 30_000)
        optimal_labels = np.digitize(X_test.mean(axis=1), [15, 25])
        model = netlet.TabularClassifier(random_state=seed).fit(X, y)
        scores.append([model.score(X_test, y_test), np.mean(optimal_labels == y_test)])
    markdown.print_header(
        f"From 3,000 raw rows, {seed_count} seeds: accuracy on 30,000 test rows",
        "Model",
        "Min",
        "Mean",
        "Max",
    )
    for name, model_scores in zip(
        ("`TabularClassifier()`", "Bayes-optimal rule"), np.transpose(scores), strict=True
    ):
        markdown.print_row(
            name, *(f"{score:.2%}" for score in (model_scores.min(), model_scores.mean(), model_scores.max()))
        )
