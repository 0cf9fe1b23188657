"""Autoencoder and deep-network experiments that take at most about a minute."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from benchmarks import markdown
from benchmarks.autoencoders.published import compute_pca_error, compute_squared_error
from benchmarks.autoencoders.resumable import ResumableRunner
from benchmarks.energy.data import read_mnist
from netlet import Autoencoder, MLPClassifier, plot

SMALL_IMAGE_COUNT, MEDIUM_IMAGE_COUNT = 3000, 10_000
EPOCHS_PER_STAGE = 10


def _read_images(directory: Path, image_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `image_count` MNIST training images, and all test images."""
    return read_mnist(directory, "train")[0][:image_count], read_mnist(directory, "t10k")[0]


def compare_with_pca(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the reconstruction error relative to PCA, at two pixel scales."""
    markdown.print_header(
        f"784-128-10 on {SMALL_IMAGE_COUNT:,} images: test error relative to PCA",
        "Pixels",
        "Ratio",
        "Limit",
        "Met",
    )
    for max_pixel in 1, 255:
        X, test = (max_pixel * split for split in _read_images(directory, SMALL_IMAGE_COUNT))
        error = compute_squared_error(
            Autoencoder(random_state=0, n_jobs=n_jobs).fit(X).reconstruct(test), test
        )
        markdown.print_row(
            f"0 to {max_pixel}", *markdown.format_cost_ratio(error / compute_pca_error(X, test, 10), 0.75)
        )


def evaluate_denoising(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the error of corrupted and of denoised test images, for each noise type."""
    X, test = _read_images(directory, MEDIUM_IMAGE_COUNT)
    markdown.print_header(
        f"784-256 on {MEDIUM_IMAGE_COUNT:,} images: test error", "Noise of 0.3", "Corrupted", "Reconstructed"
    )
    for noise_kind in "masking", "gaussian":
        model = Autoencoder((256,), noise=0.3, noise_kind=noise_kind, random_state=0, n_jobs=n_jobs).fit(X)
        noisy = model.corrupt(test, random_state=0)
        markdown.print_row(
            noise_kind,
            compute_squared_error(noisy, test),
            compute_squared_error(model.reconstruct(noisy), test),
        )


def evaluate_sparsity(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the mean activation and error of sparse autoencoders, and save an image of the filters."""
    X, test = _read_images(directory, MEDIUM_IMAGE_COUNT)
    markdown.print_header(
        f"784-196 on {MEDIUM_IMAGE_COUNT:,} images", "Target", "Mean test activation", "Test error"
    )
    for target in 0.1, 0.05:
        model = Autoencoder((196,), sparsity=target, random_state=0, n_jobs=n_jobs).fit(X)
        markdown.print_row(
            str(target), model.transform(test).mean(), compute_squared_error(model.reconstruct(test), test)
        )
    figure, ax = plt.subplots(figsize=(8, 2.6), layout="constrained")
    plot.images(model.coefs_[0].T[:48], columns=12, scale_each=True, cmap="gray", ax=ax)
    runner.directory.mkdir(parents=True, exist_ok=True)
    figure.savefig(runner.directory / "strokes.png", dpi=80)


def evaluate_anomaly_detection(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the anomaly detection AUC, training on 75% of one class and scoring all other rows."""
    table = pl.read_csv(directory / "tables" / "satellite.csv.gz")
    X = table.drop("classes").to_numpy().astype(float)
    labels = table["classes"].to_numpy()
    shapes, component_counts = [(2,), (32, 2), (8,), (32, 8)], (2, 8)
    markdown.print_header(
        "Satellite: AUC", "Normal class", *(f"PCA {k}" for k in component_counts), *map(str, shapes)
    )
    for label in np.unique(labels):
        class_rows = np.random.default_rng(0).permutation(np.flatnonzero(labels == label))
        train = np.isin(np.arange(len(X)), class_rows[len(class_rows) // 4 :])
        X_train, X_test = X[train], X[~train]
        pcas = [PCA(k).fit(X_train) for k in component_counts]
        scores = [
            -np.square(pca.inverse_transform(pca.transform(X_test)) - X_test).sum(axis=1) for pca in pcas
        ]
        scores += [
            Autoencoder(sizes, random_state=0, n_jobs=n_jobs).fit(X_train).score_samples(X_test)
            for sizes in shapes
        ]
        markdown.print_row(label, *(roc_auc_score(labels[~train] == label, score) for score in scores))


def evaluate_ten_layers(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the accuracy of a ten-layer MLP. Warm starts are exact, so the stages equal one default fit."""
    (X, y), test = (read_mnist(directory, split) for split in ("train", "t10k"))
    initial_model = MLPClassifier(
        (128,) * 10, max_iter=EPOCHS_PER_STAGE, warm_start=True, random_state=0, n_jobs=n_jobs
    )

    def run_stage(model: MLPClassifier, k: int) -> MLPClassifier:
        if k and model.n_iter_ < EPOCHS_PER_STAGE:  # early stopping ended the previous stage
            return model
        with warnings.catch_warnings(action="ignore"):
            return (model if k else initial_model).fit(X, y)

    model, seconds = runner.run_stages("ten-layers", MLPClassifier.max_iter // EPOCHS_PER_STAGE, run_stage)
    markdown.print_header("Ten hidden layers of 128 units", "Test accuracy", "Epochs", "CPU seconds")
    markdown.print_row(f"{model.score(*test):.2%}", str(len(model.loss_curve_)), seconds)
