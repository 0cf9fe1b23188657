"""Calibration of the mean prediction for a skewed, nonnegative target.

Adam limits the size of each step, so the largest targets move a network less than they move the mean. On a
heavy tail such as insurance claims, the predictions would sum to several percent less than the targets.
"""

import math
from collections.abc import Sequence

import numpy as np

from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.models.table.cross_validation import CrossValidationTrainer
from netlet.utils.typing import Array

MIN_Z_SCORE = 3.0  # of the bias, if the validation rows are only a sample of the table


def compute_mean_scale(
    dataset: EncodedDataset, trainers: Sequence[CrossValidationTrainer], blend_weights: Array
) -> float:
    """Return the factor that makes the mean out-of-fold prediction equal the mean target.

    It is 1 unless a member of `trainers` has a log link, and under a split by time, where the mean may drift.
    """
    members = [member for trainer in trainers for member in trainer.members]
    has_log_link = any(member.target_transform.activation == "exp" for member in members)
    if not has_log_link or dataset.folds.train_indices is not None:
        return 1.0
    folds, target_mean = [member.fold for member in trainers[0].members], float(dataset.baseline[0])
    predictions = sum(
        weight * np.concatenate([trainer.predict_fold(-1, fold.index)[:, 0] for fold in folds])
        for trainer, weight in zip(trainers, blend_weights, strict=True)
    )
    ratios = np.asarray(predictions) / target_mean
    weights = np.concatenate([fold.validation_weights for fold in folds])
    mean_ratio = float(np.average(ratios, weights=weights))
    standard_error = float(np.linalg.norm(weights * (ratios - mean_ratio)) / weights.sum())
    if dataset.shards is None:
        standard_error *= math.sqrt(1 - len(ratios) / len(dataset.y))  # the finite population correction
    is_biased = mean_ratio > 0 and abs(mean_ratio - 1) > MIN_Z_SCORE * standard_error
    return 1 / mean_ratio if is_biased else 1.0
