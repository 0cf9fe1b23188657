"""Predictions and scores for either task, from a model's outputs.

For classification, `y` holds class indices and `outputs` holds probabilities of shape
(row_count, class_count). For regression, `outputs` has shape (row_count, 1).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.metrics.classification import compute_class_scores, estimate_classification_metrics
from netlet.metrics.confidence import Scores as Scores
from netlet.metrics.confidence import build_scores, compute_variance
from netlet.metrics.regression import estimate_regression_metrics
from netlet.utils.containers import make_label_array
from netlet.utils.typing import Array, Task

_METRIC_FUNCTIONS = {
    "classification": estimate_classification_metrics,
    "regression": estimate_regression_metrics,
}
_LOSS_NAMES = {"classification": "log_loss", "regression": "rmse"}


def get_task(class_count: int) -> Task:
    """Return the task of a target with `class_count` classes, which is 0 for a continuous target."""
    return "classification" if class_count else "regression"


def compute_baseline_prediction(y: Array, class_count: int, weights: Array | None = None) -> Array:
    """Return the best constant output: the class frequencies, or the mean if `class_count` is 0."""
    if not class_count:
        return np.array([np.average(y, weights=weights)])
    counts = np.bincount(y, weights, minlength=class_count)
    return np.asarray(counts / counts.sum())


def select_predictions(classes: Sequence[Any], outputs: Array, threshold: float | None = None) -> Array:
    """Return the most probable label of each row, or the regression output if `classes` is empty.

    With a `threshold`, the second of two classes is predicted if its probability is at least `threshold`.
    """
    if threshold is None:
        return make_label_array(classes)[outputs.argmax(axis=1)] if classes else outputs[:, 0]
    if len(classes) != 2:
        raise InputError(f"threshold needs two classes, but this model has {len(classes)}")
    if not 0 <= threshold <= 1:
        raise InputError(f"threshold must be a probability from 0 to 1, got {threshold}")
    return make_label_array(classes)[(outputs[:, 1] >= threshold).astype(np.intp)]


def build_prediction_columns(
    classes: Sequence[Any], outputs: Array, threshold: float | None
) -> dict[str, Any]:
    """Return the column `prediction`, and a column `p_LABEL` with the probability of each class."""
    probabilities = {f"p_{label}": outputs[:, index] for index, label in enumerate(classes)}
    predictions = select_predictions(classes, outputs, threshold)
    # Integer labels beyond 64 bits are Python objects.
    return {
        "prediction": predictions.tolist() if predictions.dtype == object else predictions
    } | probabilities


def compute_loss(task: Task, y: Array, outputs: Array) -> float:
    """Return the log loss for classification, or the RMSE for regression."""
    estimates = _METRIC_FUNCTIONS[task](y, outputs, np.full(len(y), 1 / len(y)))
    return float(estimates[_LOSS_NAMES[task]].value)


def compute_summary_scores(
    task: Task,
    y: Array,
    outputs: Array,
    baseline: Array,
    weights: Array | None = None,
    groups: Array | None = None,
) -> Scores:
    """Return the task's metrics with their 95% margins, and the metrics of the constant output `baseline`.

    Rows with the same code in `groups` count as one independent observation in the margins.
    """
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    estimate_metrics = _METRIC_FUNCTIONS[task]
    baseline_estimates = estimate_metrics(y, np.broadcast_to(baseline, outputs.shape), weights)
    values_and_variances = {
        name: (estimate.value, compute_variance(estimate, weights, groups))
        for name, estimate in estimate_metrics(y, outputs, weights).items()
    }
    return build_scores(
        values_and_variances,
        baseline_values={name: estimate.value for name, estimate in baseline_estimates.items()},
        row_count=len(y),
        group_count=None if groups is None else int(np.count_nonzero(np.bincount(groups))),
        class_counts=np.unique(y, return_counts=True)[1] if task == "classification" else None,
    )


def compute_all_scores(
    task: Task, y: Array, outputs: Array, baseline: Array, class_names: list[str]
) -> Scores:
    """Return the summary scores and, for classification, the scores of each class.

    `class_names` may end with classes that are absent from training, and therefore have no output.
    """
    if task == "regression":
        return compute_summary_scores(task, y, outputs, baseline)
    padding = (0, len(class_names) - outputs.shape[1])
    outputs, baseline = np.pad(outputs, [(0, 0), padding]), np.pad(baseline, padding)
    return compute_summary_scores(task, y, outputs, baseline) | compute_class_scores(y, outputs, class_names)
