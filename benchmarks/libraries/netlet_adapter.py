"""Dense training through netlet's `Network.fit`, without tuning."""

from benchmarks.libraries import Fit
from benchmarks.timing import CORE_COUNT
from benchmarks.workloads import Task, Weights
from netlet import SGD, Adam, Dense, Network


def build_network(task: Task) -> Network:
    """Return the task's network with its initial weights."""
    input_size, *hidden_sizes, output_size = task.workload.sizes
    is_online = task.workload.is_online
    layers = [Dense(units, "sigmoid" if is_online else "relu") for units in hidden_sizes]
    output_activation = "sigmoid" if is_online else "identity" if task.workload.is_regression else "softmax"
    loss = "cross_entropy" if output_activation == "softmax" else "squared_error"
    net = Network(
        [*layers, Dense(output_size, output_activation)],
        input_size,
        loss,
        dtype=task.weights[0].dtype,
        random_state=0,
    )
    net.set_weights(task.weights)
    return net


def make_trainer(task: Task, n_jobs: int | None) -> Fit:
    """Return a `Fit` that builds and trains the task's network on `n_jobs` threads."""
    workload, T = task.workload, task.T
    optimizer = (SGD if workload.is_online else Adam)(workload.learning_rate)

    def fit(epochs: int) -> Weights:
        net = build_network(task)
        net.fit(
            task.X,
            T,
            optimizer=optimizer,
            batch_size=workload.batch_size,
            epochs=epochs,
            n_jobs=n_jobs,
            shuffle=True,
        )
        return net.get_weights()

    return fit


def make_variants(task: Task) -> list[Fit]:
    return [make_trainer(task, CORE_COUNT)]
