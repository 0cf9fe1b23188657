"""Dense training workloads: network shapes, target speedups, and seeded data and initial weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.special import expit, softmax

Array = NDArray[np.float32]
Weights = list[Array]
"""[W1, b1, W2, b2, ...], where each W has shape (inputs, units)."""


@dataclass(frozen=True)
class Workload:
    """The layer sizes and batch size of a dense network with biases.

    Batch size 1 uses sigmoids, squared error and SGD. Larger batches use ReLU, Adam and softmax with
    cross-entropy, or a linear output with squared error if there is only one output.
    """

    sizes: tuple[int, ...]
    batch_size: int
    name: str = ""

    @classmethod
    def parse(cls, shape: str, name: str = "") -> Workload:
        """Parse a workload name, or a shape such as `100-37-5:64` (inputs, layer sizes and batch size)."""
        if ":" not in shape and shape in NAMED_WORKLOADS:
            return NAMED_WORKLOADS[shape]
        sizes, batch_size = shape.split(":")
        workload = cls(tuple(map(int, sizes.split("-"))), int(batch_size), name)
        if (
            len(workload.sizes) < 2
            or workload.sizes[-1] < 3 - 2 * workload.is_regression
            or min(*workload.sizes, workload.batch_size) < 1
        ):
            raise ValueError(
                f"shape must have two or more sizes, all >= 1, and 3 or more "
                f" outputs (or 1 with a batch size > 1), got {shape!r}"
            )
        return workload

    def __str__(self) -> str:
        shape = f"{'-'.join(map(str, self.sizes))}:{self.batch_size}"
        return f"`{self.name}` {shape}" if self.name else shape

    @property
    def is_online(self) -> bool:
        return self.batch_size == 1

    @property
    def is_regression(self) -> bool:
        return self.sizes[-1] == 1 and not self.is_online

    @property
    def learning_rate(self) -> float:
        return 0.1 if self.is_online else 0.001

    @property
    def target_speedup(self) -> float:
        """Return netlet's target speedup over the fastest reference library."""
        default_speedup = (3 if self.sizes[0] >= 100 else 1) if self.is_online else 2
        return {"small": 3, "deep": 1.6, "online": 10}.get(self.name, default_speedup)

    @property
    def flops_per_row(self) -> int:
        """Return the FLOPs per training row: three products per layer, minus the first input gradient."""
        product_flops = [2 * inputs * units for inputs, units in pairwise(self.sizes)]
        return 3 * sum(product_flops) - product_flops[0]


NAMED_WORKLOADS = {
    name: Workload.parse(shape, name)
    for name, shape in {
        "small": "32-64-64-10:32",
        "wide": "784-100-10:200",
        "deep": "54-256-256-256-7:256",
        "tiny": "3-3-3:1",
        "online": "784-200-10:1",
    }.items()
}
UNALIGNED_WORKLOADS = [
    Workload.parse(shape) for shape in ("13-17-11:16", "100-37-21-10:50", "301-517-129-13:1000", "100-37-5:1")
]


def make_random_workloads(count: int, seed: int) -> list[Workload]:
    """Return log-uniform shapes with 10 to 1,000 units, 1 to 4 hidden layers and batches of 16 to 1,024."""
    rng = np.random.default_rng(seed)

    def sample_log_uniform(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    depths = (2 + rng.integers(1, 5) for _ in range(count))
    return [
        Workload(tuple(sample_log_uniform(10, 1000) for _ in range(depth)), sample_log_uniform(16, 1024))
        for depth in depths
    ]


def make_clusters(row_count: int, column_count: int, class_count: int) -> tuple[Array, NDArray[np.int64]]:
    """Return rows and labels from Gaussian clusters, which overlap so that gradients do not vanish."""
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 2.5 / np.sqrt(column_count), (class_count, column_count)).astype(np.float32)
    labels = rng.integers(class_count, size=row_count)
    return centers[labels] + rng.standard_normal((row_count, column_count), np.float32), labels


def make_initial_weights(sizes: tuple[int, ...], dtype: DTypeLike = np.float32) -> Weights:
    """Return seeded weights and biases, uniform in ±1/√inputs."""
    rng = np.random.default_rng(1)
    return [
        (rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(dtype)
        for inputs, units in pairwise(sizes)
        for shape in [(inputs, units), units]
    ]


@dataclass(frozen=True)
class Task:
    """A workload with the data and initial weights that every library receives, in the dtype to train in."""

    workload: Workload
    X: Array
    labels: NDArray[np.int64]
    weights: Weights

    @classmethod
    def from_workload(cls, workload: Workload) -> Task:
        """Generate an epoch of about 20 GFLOP: at most 60,000 rows, but at least 8 full batches."""
        step_count = max(8, min(60_000, 20 * 10**9 // workload.flops_per_row) // workload.batch_size)
        X, labels = make_clusters(
            step_count * workload.batch_size, workload.sizes[0], max(workload.sizes[-1], 2)
        )
        return cls(workload, X, labels, make_initial_weights(workload.sizes))

    def take_batches(self, step_count: int) -> Task:
        """Return the task restricted to its first `step_count` batches."""
        row_count = step_count * self.workload.batch_size
        return replace(self, X=self.X[:row_count], labels=self.labels[:row_count])

    @property
    def T(self) -> Array | NDArray[np.int64]:  # noqa: N802
        """Return the targets: a column for regression, one-hot rows for online learning, otherwise labels."""
        if self.workload.is_regression:
            return self.labels[:, None].astype(self.weights[0].dtype)
        one_hot = np.eye(self.workload.sizes[-1], dtype=np.float32)
        return one_hot[self.labels] if self.workload.is_online else self.labels

    def compute_loss(self, weights: Weights) -> float:
        """Compute the mean loss of `weights` in NumPy, independently of the library that trained them."""
        Y = self.X
        for W, b in split_into_layers(weights):
            Z = Y @ W + b
            Y = expit(Z) if self.workload.is_online else np.maximum(Z, 0)
        if self.workload.is_online or self.workload.is_regression:
            return float(0.5 * np.square((Y if self.workload.is_online else Z) - self.T).sum(axis=1).mean())
        return float(-np.log(softmax(Z, axis=1)[np.arange(len(Z)), self.labels]).mean())


def split_into_layers(weights: Weights) -> list[tuple[Array, Array]]:
    """Return `weights` as [(W1, b1), (W2, b2), ...]."""
    return list(zip(weights[::2], weights[1::2], strict=True))
