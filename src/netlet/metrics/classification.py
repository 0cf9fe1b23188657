"""Classification metrics. `y` holds class indices, and `probabilities` has shape (row_count, class_count)."""

import numpy as np

from netlet.metrics.confidence import Estimate, Scores, estimate_mean
from netlet.utils.typing import Array

MIN_PROBABILITY = 1e-15  # keeps the log loss finite for a class that is absent from training


def estimate_classification_metrics(y: Array, probabilities: Array, weights: Array) -> dict[str, Estimate]:
    """Return the accuracy, the balanced accuracy and the log loss. `weights` sum to 1."""
    log_loss = estimate_mean(compute_log_losses(probabilities[np.arange(len(y)), y]), weights)
    return estimate_accuracies(y, probabilities.argmax(axis=1) == y, weights) | {"log_loss": log_loss}


def compute_log_losses(true_class_probabilities: Array) -> Array:
    """Return the negative log-likelihood of each row."""
    return np.asarray(-np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY)))


def estimate_accuracies(y: Array, is_correct: Array, weights: Array) -> dict[str, Estimate]:
    """Return the accuracy, and the balanced accuracy: the mean recall of the classes that occur."""
    class_totals = np.bincount(y, weights)
    recall = np.bincount(y, weights * is_correct)[y] / class_totals[y]
    balancing_factors = 1 / (class_totals[y] * np.count_nonzero(class_totals))
    balanced_accuracy = estimate_mean(is_correct, weights * balancing_factors).value
    return {
        "accuracy": estimate_mean(is_correct, weights),
        "balanced_accuracy": Estimate(balanced_accuracy, balancing_factors * (is_correct - recall)),
    }


def compute_class_scores(y: Array, probabilities: Array, class_names: list[str]) -> Scores:
    """Return the mean one-vs-rest ROC AUC, each class's precision and recall, and the confusion matrix."""
    class_count = len(class_names)
    cell_indices = y * class_count + probabilities.argmax(axis=1)
    confusion = np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, class_count)
    aucs = [
        _compute_roc_auc(probabilities[:, index], y == index)
        for index in range(class_count)
        if 0 < confusion[index].sum() < len(y)
    ]
    return derive_class_scores(confusion, aucs, class_names)


def derive_class_scores(confusion: Array, aucs: list[float], class_names: list[str]) -> Scores:
    """Return the result of `compute_class_scores`. `confusion` is indexed by [true, predicted] class."""
    true_counts, predicted_counts = confusion.sum(axis=1), confusion.sum(axis=0)
    class_scores = {}
    for name, correct_count, true_count, predicted_count in zip(
        class_names, confusion.diagonal(), true_counts, predicted_counts, strict=True
    ):
        class_scores[name] = {
            "rows": int(true_count),
            "precision": float(correct_count / predicted_count) if predicted_count else None,
            "recall": float(correct_count / true_count) if true_count else None,
        }
    return {
        "roc_auc": float(np.mean(aucs)) if aucs else None,
        "classes": class_scores,
        "confusion_matrix": confusion.tolist(),
    }


def _compute_roc_auc(probabilities: Array, is_positive: Array) -> float:
    """Return the probability that a positive row is ranked above a negative row."""
    positives, negatives = np.sort(probabilities[is_positive]), np.sort(probabilities[~is_positive])
    return count_concordant_pairs(positives, negatives) / (len(positives) * len(negatives))


def count_concordant_pairs(positives: Array, negatives: Array) -> float:
    """Return the Mann-Whitney U of two sorted arrays: pairs whose positive is greater, plus half the ties."""
    rank_sums = np.searchsorted(positives, negatives, "left") + np.searchsorted(positives, negatives, "right")
    return len(positives) * len(negatives) - float(rank_sums.sum()) / 2
