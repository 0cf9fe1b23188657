"""RBM likelihoods: AIS against enumeration, the published MNIST result, and reference models."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import multivariate_normal
from sklearn import neural_network

from benchmarks import markdown
from benchmarks.energy.data import make_clusters, make_noisy_prototypes, make_topic_rows, read_binary_mnist
from netlet import BernoulliRBM, GaussianRBM

HIDDEN_COUNT = 500
EPOCH_COUNT = 60
INITIAL_LEARNING_RATE = 0.1
AIS_STEP_COUNT = 20_000
FINAL_LEARNING_RATES, FINAL_GIBBS_STEP_COUNT = (6e-4, 2e-4), 25  # two final epochs that equilibrate the modes
PUBLISHED_LOG_LIKELIHOOD = -86.3  # Salakhutdinov and Murray (2008), for CD-25
SMALL_HIDDEN_COUNT = 20  # small enough to enumerate the hidden states
SEEDS = range(3)


def create_large_rbm() -> BernoulliRBM:
    """Return the unfitted RBM for the published MNIST result."""
    return BernoulliRBM(HIDDEN_COUNT, batch_size=50, n_gibbs_steps=10, weight_decay=1e-4, random_state=0)


def train_epoch(rbm: BernoulliRBM, X: np.ndarray, epoch: int) -> None:
    """Train one epoch. The learning rate depends only on `epoch`, so a resumed run is bitwise identical."""
    rbm.set_params(learning_rate=INITIAL_LEARNING_RATE * (1 - epoch / EPOCH_COUNT)).partial_fit(X)


def _estimate_log_likelihoods(rbm: BernoulliRBM, X: np.ndarray, *methods: str) -> Iterator[str]:
    """Yield the formatted mean log likelihood of `X` for each method of estimating ln Z."""
    unnormalized = -rbm.free_energy(X).mean()
    for method in methods:
        log_z = rbm.log_partition(method, X, n_steps=AIS_STEP_COUNT)
        yield f"{unnormalized - log_z.value:.2f} ± {log_z.standard_error:.2f}"


def reproduce_published(directory: Path) -> None:
    """Print the large RBM's test log likelihood and the published value."""
    train, test = read_binary_mnist(directory)
    rbm = create_large_rbm()
    start = time.perf_counter()
    for epoch in range(EPOCH_COUNT):
        train_epoch(rbm, train, epoch)
    for learning_rate in FINAL_LEARNING_RATES:
        rbm.set_params(learning_rate=learning_rate, n_gibbs_steps=FINAL_GIBBS_STEP_COUNT).partial_fit(train)
    seconds = time.perf_counter() - start
    markdown.print_header(
        f"{HIDDEN_COUNT} hidden units: nats on the test set", "Seconds", "AIS", "Reverse", "Published"
    )
    markdown.print_row(
        seconds, *_estimate_log_likelihoods(rbm, test, "ais", "reverse"), str(PUBLISHED_LOG_LIKELIHOOD)
    )


def evaluate_annealing(directory: Path) -> None:
    """Print the AIS and reverse AIS estimates, and the exact log likelihood, of small RBMs."""
    train, test = read_binary_mnist(directory)
    markdown.print_header(
        f"{SMALL_HIDDEN_COUNT} hidden units: nats on the test set", "Seed", "Exact", "AIS", "Reverse"
    )
    for seed in SEEDS:
        rbm = BernoulliRBM(SMALL_HIDDEN_COUNT, random_state=seed).fit(train)
        estimates = (rbm.log_partition(method, test) for method in ("exact", "ais", "reverse"))
        unnormalized = -rbm.free_energy(test).mean()
        markdown.print_row(
            str(seed), *(f"{unnormalized - z.value:.2f} ± {z.standard_error:.2f}" for z in estimates)
        )


def compare_test_likelihoods(X: np.ndarray, hidden_count: int, seed: int) -> list[float]:
    """Return netlet's and scikit-learn's exact mean log likelihood of the last quarter of `X`."""
    train, test = np.split(X.astype(np.float32), [len(X) * 3 // 4])
    netlet_rbm, sklearn_rbm = (
        cls(hidden_count, random_state=seed).fit(train) for cls in (BernoulliRBM, neural_network.BernoulliRBM)
    )
    netlet_score = netlet_rbm.score(test)
    for name in "components_", "intercept_visible_", "intercept_hidden_":
        setattr(netlet_rbm, name, getattr(sklearn_rbm, name))
    return [netlet_score, netlet_rbm.score(test)]


def compare_defaults(directory: Path) -> None:
    """Print the test log likelihoods of both libraries with default parameters."""
    digits = read_binary_mnist(directory)[0][:8000]
    datasets = {
        "MNIST": digits,
        "MNIST, inverted": 1 - digits,
        "Noisy prototypes": make_noisy_prototypes(),
        "Rare words": make_topic_rows(),
    }
    markdown.print_header(
        "16 hidden units with default parameters: exact test nats",
        "Data",
        "Density",
        "netlet",
        "scikit-learn",
    )
    for name, X in datasets.items():
        means = np.mean([compare_test_likelihoods(X, 16, seed) for seed in SEEDS], axis=0)
        markdown.print_row(name, f"{X.mean():.1%}", *(f"{mean:.2f}" for mean in means))


def compute_improvement_over_gaussian(X: np.ndarray, rbm: GaussianRBM) -> float:
    """Return the test log likelihood of `rbm` minus that of a full-covariance Gaussian, in nats per row."""
    train, test = np.split(X, [len(X) * 3 // 4])
    mean, scale = train.mean(axis=0), train.std(axis=0)  # SciPy rejects columns of very different scales
    normal = multivariate_normal(cov=np.cov(((train - mean) / scale).T))
    return rbm.fit(train).score(test) - (normal.logpdf((test - mean) / scale).mean() - np.log(scale).sum())


def evaluate_gaussian_rbm(directory: Path) -> None:
    """Print the improvement of `GaussianRBM` over a Gaussian, on standardized and raw clusters."""
    title = "`GaussianRBM(16)`: test nats above a full-covariance Gaussian, minimum of three seeds"
    markdown.print_header(title, "Columns", "Clusters", "Standardized", "Raw")
    for column_count, cluster_count in (2, 4), (5, 3), (10, 8), (30, 5):
        raw = make_clusters(column_count, cluster_count)
        datasets = (raw - raw.mean(axis=0)) / raw.std(axis=0), raw
        improvements = (
            min(compute_improvement_over_gaussian(X, GaussianRBM(16, random_state=seed)) for seed in SEEDS)
            for X in datasets
        )
        markdown.print_row(
            str(column_count), str(cluster_count), *(f"{improvement:.2f}" for improvement in improvements)
        )
