"""Blend weights for the member types, and the choice between training with and without feature selection.

As in `snapshot_selection.py`, each weight vector is computed once for every partition of the validation rows
from the other partitions, and once more from all rows for the saved model.
"""

from collections.abc import Sequence

import numpy as np

from netlet.models.table.cross_validation import CrossValidationTrainer
from netlet.utils.parallel import parallel_map
from netlet.utils.typing import Array

BLEND_FRACTIONS = np.linspace(0, 1, 5)  # candidate weights of the second member type


def compute_blend_weights(
    trainers: Sequence[CrossValidationTrainer], type_count: int, thread_count: int
) -> Array:
    """Return weights of shape (partition_count + 1, len(trainers)). The last row is for the saved model.

    The first `type_count` trainers use all features, and any others use feature selection. Each row blends
    one of these two groups only.
    """
    baseline_trainers, selection_trainers = trainers[:type_count], trainers[type_count:]
    baseline_weights, baseline_errors = _blend_member_types(baseline_trainers, thread_count)
    if not selection_trainers:
        return baseline_weights
    selection_weights, selection_errors = _blend_member_types(selection_trainers, thread_count)
    # Out-of-fold errors are those of single networks, and averaging the folds gains more for networks with
    # more inputs. So selection must win by a margin: one standard error times the masked fraction.
    differences = baseline_errors - selection_errors
    margins = compute_masked_fraction(selection_trainers[-1]) * np.sqrt(np.square(differences).sum(axis=1))
    uses_selection = (differences.sum(axis=1) > margins)[:, None]
    return np.hstack([baseline_weights * ~uses_selection, selection_weights * uses_selection])


def compute_masked_fraction(trainer: CrossValidationTrainer) -> float:
    """Return the fraction of features that are still masked, averaged over the folds."""
    return float(np.mean([member.gates == 0 for member in trainer.members]))


def _blend_member_types(trainers: Sequence[CrossValidationTrainer], thread_count: int) -> tuple[Array, Array]:
    """Return, for each partition, the best weights of one or two trainers and the error on each row."""
    scorer, fractions = trainers[0].scorer, BLEND_FRACTIONS if len(trainers) > 1 else BLEND_FRACTIONS[:1]
    selection_keys = [
        tuple(trainer.selections[partition][:2] for trainer in trainers)
        for partition in range(scorer.partition_count + 1)
    ]

    def compute_fold_errors(fold: int) -> Array:
        errors_by_key = {}
        for partition, key in enumerate(selection_keys):
            if key not in errors_by_key:
                first, last = (trainers[index].predict_fold(partition, fold) for index in (0, -1))
                blends = first + fractions[:, None, None] * (last - first)
                errors_by_key[key] = scorer.compute_row_errors(fold, blends)
        errors = np.array([errors_by_key[key] for key in selection_keys])
        return np.asarray(errors * scorer.compute_row_weights(fold)[:, None])

    errors = np.concatenate(parallel_map(compute_fold_errors, range(len(scorer.folds)), thread_count), axis=2)
    best_indices = errors.sum(axis=2).argmin(axis=1)
    weights = np.column_stack([1 - fractions[best_indices], fractions[best_indices]])
    return weights[:, : len(trainers)], errors[np.arange(len(best_indices)), best_indices]
