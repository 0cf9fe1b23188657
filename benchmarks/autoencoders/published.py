"""Reproduce the published deep autoencoder and pretrained classifier on MNIST, also with few labels."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from benchmarks import markdown
from benchmarks.autoencoders.resumable import ResumableRunner
from benchmarks.energy.data import read_mnist
from netlet import Autoencoder, BernoulliRBM, MLPClassifier
from netlet.estimators.mlp.pretraining import create_pretraining_rbm

ENCODER_SIZES, AUTOENCODER_EPOCH_COUNT = (1000, 500, 250, 30), 36
HIDDEN_SIZES, RBM_EPOCH_COUNTS = (500, 500, 2000), (10, 10, 5)
FINE_TUNING_EPOCH_COUNT, FINE_TUNING_LEARNING_RATE = 25, 0.001
SMALL_LABEL_COUNT = 1000
FEW_LABEL_TRIALS = [("logistic", 0), ("logistic", 1), ("relu", 0), ("relu", 1), ("relu", 2)]


def compute_squared_error(A: np.ndarray, B: np.ndarray) -> float:
    """Return the mean over rows of the squared distance between `A` and `B`."""
    return float(np.square(A - B).sum(axis=1).mean())


def compute_pca_error(train: np.ndarray, test: np.ndarray, component_count: int) -> float:
    """Return the test reconstruction error of PCA with `component_count` components."""
    pca = PCA(component_count, svd_solver="covariance_eigh").fit(train)
    return compute_squared_error(pca.inverse_transform(pca.transform(test)), test)


def create_autoencoder(n_jobs: int | None) -> Autoencoder:
    return Autoencoder(
        ENCODER_SIZES, tied_weights=True, max_iter=AUTOENCODER_EPOCH_COUNT, random_state=0, n_jobs=n_jobs
    )


def create_rbm(depth: int, n_jobs: int | None) -> BernoulliRBM:
    return create_pretraining_rbm(HIDDEN_SIZES[depth], RBM_EPOCH_COUNTS[depth]).set_params(
        random_state=depth, n_jobs=n_jobs
    )


def create_classifier(rbms: Any, n_jobs: int | None) -> MLPClassifier:
    return MLPClassifier(
        HIDDEN_SIZES, pretrain=rbms, dropout=0.3, input_dropout=0.2, random_state=0, n_jobs=n_jobs
    )


def evaluate_deep_autoencoder(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the test error of the deep autoencoder and of PCA, with the published values."""
    X, test = (read_mnist(directory, split)[0] for split in ("train", "t10k"))

    def run_epoch(model: Autoencoder, k: int) -> Autoencoder:
        return model.resume(X, pause_after=1) if k else create_autoencoder(n_jobs).fit(X, pause_after=1)

    model, seconds = runner.run_stages("deep-autoencoder", AUTOENCODER_EPOCH_COUNT, run_epoch)
    markdown.print_header(
        "784-1000-500-250-30: squared error per image", "Model", "Test", "Published", "CPU seconds"
    )
    markdown.print_row("Autoencoder", compute_squared_error(model.reconstruct(test), test), "3.00", seconds)
    markdown.print_row("PCA", f"{compute_pca_error(X, test, ENCODER_SIZES[-1]):.2f}", "13.87", None)


def _train_rbms(
    X: np.ndarray, runner: ResumableRunner, n_jobs: int | None
) -> tuple[list[BernoulliRBM], float]:
    """Train or load the stack of RBMs, and return it with its CPU seconds."""
    rbms, seconds = [], 0.0

    def train_layer(_: None, k: int) -> BernoulliRBM:
        features = X
        for rbm in rbms:
            features = rbm.transform(features)
        return create_rbm(len(rbms), n_jobs).fit(features)

    for depth in range(len(HIDDEN_SIZES)):
        rbm, layer_seconds = runner.run_stages(f"rbm-{depth}", 1, train_layer)
        rbms.append(rbm)
        seconds += layer_seconds
    return rbms, seconds


def evaluate_pretrained_classifier(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the test error of the classifier that is fine-tuned from the RBMs."""
    (X, y), test = (read_mnist(directory, split) for split in ("train", "t10k"))
    rbms, pretraining_seconds = _train_rbms(X, runner, n_jobs)

    def run_epoch(model: MLPClassifier, k: int) -> MLPClassifier:
        model = model if k else create_classifier(rbms, n_jobs)
        return model.set_params(
            learning_rate_init=FINE_TUNING_LEARNING_RATE * (1 - k / FINE_TUNING_EPOCH_COUNT)
        ).partial_fit(X, y, classes=range(10))

    model, seconds = runner.run_stages("classifier", FINE_TUNING_EPOCH_COUNT, run_epoch)
    columns = "Test error", "Published", "CPU seconds: RBMs", "Fine-tuning"
    markdown.print_header("784-500-500-2000-10, pretrained", *columns)
    markdown.print_row(f"{1 - model.score(*test):.2%}", "1.25%", pretraining_seconds, seconds)


def evaluate_few_labels(directory: Path, runner: ResumableRunner, n_jobs: int | None) -> None:
    """Print the test accuracy with few labels, with and without pretraining."""
    (X, y), test = (read_mnist(directory, split) for split in ("train", "t10k"))
    rbms, _ = _train_rbms(X, runner, n_jobs)
    title = f"Classifier with {SMALL_LABEL_COUNT:,} labels and default parameters: test accuracy"
    markdown.print_header(title, "Activation", "Seed", "Not pretrained", "Pretrained")
    for activation, seed in FEW_LABEL_TRIALS:
        labeled_rows = np.random.default_rng(seed).permutation(len(X))[:SMALL_LABEL_COUNT]
        model = MLPClassifier(HIDDEN_SIZES, activation, random_state=seed, n_jobs=n_jobs)
        with warnings.catch_warnings(action="ignore"):
            scores = [
                model.set_params(pretrain=pretrain).fit(X[labeled_rows], y[labeled_rows]).score(*test)
                for pretrain in (None, rbms)
            ]
        markdown.print_row(activation, str(seed), *(f"{score:.2%}" for score in scores))
