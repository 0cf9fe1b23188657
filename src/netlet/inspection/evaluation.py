"""Evaluate any prediction function on labeled rows that arrive in batches, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np
import polars as pl

from netlet.data.encoding.target import Target, report_missing_targets, report_unseen_classes
from netlet.errors import InputError
from netlet.inspection.permutation_importance import MAX_ROW_COUNT, compute_permutation_importance
from netlet.metrics.scores import Scores, get_task
from netlet.metrics.streaming import MetricAccumulator
from netlet.utils.typing import Array

IMPORTANCE_REPEAT_COUNT, IMPORTANCE_SEED = 3, 0
_MAX_SPOOL_BYTES = 1 << 22  # predictions beyond this size are kept in a temporary file


def evaluate_batches(
    batches: Iterable[tuple[Array, pl.Series]],
    target: Target,
    predict: Callable[[Array], Array],
    baseline: Array | None,
    feature_sources: Sequence[str] | None = None,
) -> Scores:
    """Return all scores of `predict` for the rows whose target is not missing. An unseen class is an error.

    Each batch is a feature matrix and its target values. A `baseline` of None is computed from these rows.
    With `feature_sources`, the source column of each feature, the result includes permutation importance.
    """
    class_count = len(target.classes)
    task, sample = get_task(class_count), _RowSample()
    observed_target, row_count = target, 0  # its classes grow to include those that training lacked
    try:
        with SpooledTemporaryFile(_MAX_SPOOL_BYTES) as file:
            accumulator = MetricAccumulator(file, task, class_count or 1)
            for X, target_values in batches:
                if len(X) != len(target_values):
                    raise InputError(
                        f"the table has {len(X):,} rows, and the target has {len(target_values):,}"
                    )
                y, labels = observed_target.encode(target_values, row_count)
                observed_target, row_count = replace(target, classes=tuple(labels)), row_count + len(y)
                if not (has_target := ~np.isnan(y)).all():
                    X, y = X[has_target], y[has_target]
                if len(y):
                    accumulator.add(y, predict(X))
                if feature_sources and class_count:
                    sample.add(X[y < class_count], y[y < class_count].astype(np.intp))
                elif feature_sources:
                    sample.add(X, y)
            report_missing_targets(accumulator.row_count, row_count)
            if class_count:
                scores = _compute_classification_scores(accumulator, observed_target, baseline)
            else:
                scores = accumulator.compute_regression_scores(baseline)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"cannot write the predictions to {gettempdir()}: {reason}") from error
    if feature_sources:
        scores["importance"] = compute_permutation_importance(
            predict, task, *sample.get_rows(), feature_sources, IMPORTANCE_REPEAT_COUNT, IMPORTANCE_SEED
        )
    return scores


def _compute_classification_scores(
    accumulator: MetricAccumulator, observed_target: Target, baseline: Array | None
) -> Scores:
    """Return the scores, with the unseen classes sorted after the model's classes."""
    classes, output_count = observed_target.classes, accumulator.output_count
    unseen_codes = sorted(range(output_count, len(classes)), key=classes.__getitem__)
    report_unseen_classes([classes[code] for code in unseen_codes])
    class_order = np.array([*range(output_count), *unseen_codes])
    return accumulator.compute_classification_scores(baseline, list(map(str, classes)), class_order)


class _RowSample:
    """A uniform sample of up to `MAX_ROW_COUNT` rows in input order: those with the lowest random keys."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(IMPORTANCE_SEED)
        self._arrays: list[Array] = []  # the keys, X and y

    def add(self, X: Array, y: Array) -> None:
        arrays = [self._rng.random(len(y)), X, y]
        if self._arrays:
            arrays = [np.concatenate(pair) for pair in zip(self._arrays, arrays, strict=True)]
        selected_rows = np.sort(np.argsort(arrays[0])[:MAX_ROW_COUNT])
        self._arrays = [array[selected_rows] for array in arrays]

    def get_rows(self) -> tuple[Array, Array]:
        return self._arrays[1], self._arrays[2]
