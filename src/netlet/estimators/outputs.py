"""Compute the outputs of any supervised estimator in the form that the metrics take."""

from typing import Any

import numpy as np

from netlet.metrics.scores import Scores
from netlet.utils.typing import Array

_PROBABILITY_SCORES = {"log_loss", "log_loss_margin", "roc_auc"}


def predicts_only_labels(estimator: Any) -> bool:
    """Return whether `estimator` is a classifier without probabilities, such as a perceptron."""
    return hasattr(estimator, "classes_") and not hasattr(estimator, "predict_proba")


def is_multilabel_classifier(estimator: Any) -> bool:
    return getattr(estimator, "_labels", "one") != "one"


def compute_outputs(estimator: Any, X: Array, class_count: int = 0) -> Array:
    """Return predictions of shape (row_count, output_count), or probabilities (row_count, class_count).

    The probabilities of a classifier that predicts only labels are 0 or 1. A nonzero `class_count` means
    that the estimator's labels are codes below it; a code that training did not include has probability 0.
    """
    if not hasattr(estimator, "classes_"):
        return np.asarray(estimator.predict(X), float).reshape(len(X), -1)
    if predicts_only_labels(estimator):
        probabilities = (estimator.predict(X)[:, None] == estimator.classes_).astype(float)
    else:
        probabilities = np.asarray(estimator.predict_proba(X), float)[:, : len(estimator.classes_)]
        probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)  # float32 rounding error
    if class_count in (0, probabilities.shape[1]):
        return np.asarray(probabilities)
    all_probabilities = np.zeros((len(X), class_count))
    all_probabilities[:, estimator.classes_] = probabilities
    return all_probabilities


def mask_probability_scores(estimator: Any, scores: Scores) -> Scores:
    """Return `scores`, with None for those that need probabilities if `estimator` predicts only labels."""
    if not predicts_only_labels(estimator):
        return scores
    return scores | dict.fromkeys(scores.keys() & _PROBABILITY_SCORES)
