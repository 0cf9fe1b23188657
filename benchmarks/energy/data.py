"""Seeded data for the energy models."""

from pathlib import Path

import numpy as np

from netlet import read_idx


def read_mnist(directory: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return flattened images in [0, 1] and their labels. `split` is "train" or "t10k"."""
    images, labels = (
        read_idx(next((directory / "mnist").glob(f"{split}-{content}*"))) for content in ("images", "labels")
    )
    return images.reshape(len(images), -1) / np.float32(255), labels


def read_binary_mnist(directory: Path) -> list[np.ndarray]:
    """Return the training and test images, binarized once with each gray level as the probability of a 1."""
    rng = np.random.default_rng(0)
    grayscale = (read_mnist(directory, split)[0] for split in ("train", "t10k"))
    return [(rng.random(X.shape, np.float32) < X).view(np.uint8) for X in grayscale]


def flip_bits(X: np.ndarray, probability: float, seed: int = 1) -> np.ndarray:
    """Return the boolean array `X` with each element inverted with the given `probability`."""
    return X ^ (np.random.default_rng(seed).random(X.shape) < probability)


def make_patterns(pattern_count: int, unit_count: int, seed: int = 0) -> np.ndarray:
    """Return random boolean patterns of shape (pattern_count, unit_count)."""
    return np.random.default_rng(seed).random((pattern_count, unit_count)) < 0.5


def make_noisy_prototypes(row_count: int = 4000, column_count: int = 60) -> np.ndarray:
    """Return noisy copies of six random patterns."""
    return flip_bits(
        make_patterns(6, column_count)[np.random.default_rng(2).integers(6, size=row_count)], 0.1
    )


def make_topic_rows(row_count: int = 4000, column_count: int = 500) -> np.ndarray:
    """Return sparse bag-of-words rows, each sampled from one of eight topics."""
    rng = np.random.default_rng(0)
    probabilities = np.where(rng.random((8, column_count)) < 0.03, 0.25, 0.002)
    return rng.random((row_count, column_count)) < probabilities[rng.integers(8, size=row_count)]


def make_clusters(column_count: int, cluster_count: int, row_count: int = 3000) -> np.ndarray:
    """Return well-separated clusters, in columns with scales from 0.001 to 1,000 and large offsets."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-8, 8, (cluster_count, column_count))[
        rng.integers(cluster_count, size=row_count)
    ] + rng.normal(size=(row_count, column_count))
    return (X + 1000) * np.geomspace(1e-3, 1e3, column_count)
