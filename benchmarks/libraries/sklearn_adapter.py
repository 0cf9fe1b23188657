"""Dense training in scikit-learn's MLP, without penalty, momentum or early stopping."""

import warnings
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from benchmarks.libraries import Fit
from benchmarks.timing import make_thread_variants
from benchmarks.workloads import Task, Weights


class _MLP(MLPClassifier):
    """An `MLPClassifier` with given initial weights and, for online learning, squared error."""

    task: Task

    def _initialize(self, *arguments: Any) -> None:
        super()._initialize(*arguments)
        weights = [array.copy() for array in self.task.weights]
        self.coefs_, self.intercepts_ = weights[::2], weights[1::2]

    def _compute_loss_grad(
        self, layer: int, row_count: int, Y: Weights, deltas: Weights, *gradients: Any
    ) -> None:
        if self.task.workload.is_online and layer == len(deltas) - 1:
            deltas[layer] *= Y[-1] * (1 - Y[-1])  # converts y − t to the gradient of squared error
        super()._compute_loss_grad(layer, row_count, Y, deltas, *gradients)


def make_variants(task: Task) -> list[Fit]:
    return [] if task.workload.is_regression else make_thread_variants(partial(_fit, task))


def _fit(task: Task, epochs: int) -> Weights:
    workload = task.workload
    model = _MLP(
        workload.sizes[1:-1],
        activation="logistic" if workload.is_online else "relu",
        solver="sgd" if workload.is_online else "adam",
        learning_rate_init=workload.learning_rate,
        batch_size=workload.batch_size,
        max_iter=epochs,
        n_iter_no_change=epochs,
        alpha=0,
        momentum=0,
        nesterovs_momentum=False,
        random_state=0,
    )
    model.task = task
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(task.X, task.T)
    return [array for layer in zip(model.coefs_, model.intercepts_, strict=True) for array in layer]
