"""Training of a `TableModel` from a `TabularDataset`, in memory or streamed."""

import math
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np

from netlet.distributed.context import IN_MEMORY, DataSource
from netlet.distributed.sharding import ShardWriter
from netlet.inspection.leakage import find_leaks
from netlet.metrics.scores import Scores, compute_baseline_prediction, compute_summary_scores
from netlet.model_selection.dataset import TabularDataset
from netlet.model_selection.encoded_dataset import EncodedDataset, encode_dataset
from netlet.models.table.config import TableConfig
from netlet.models.table.defaults import DEFAULT_NETWORK_COUNT
from netlet.models.table.ensemble_training import train_ensemble
from netlet.models.table.evaluation import Evaluation
from netlet.models.table.intervals import ResidualQuantiles
from netlet.models.table.model import TableModel
from netlet.models.table.outliers import replace_feature_outliers
from netlet.training.trainer import StopReason
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message, suppress_messages
from netlet.utils.typing import Array, IndexArray


class TableTrainingResult(NamedTuple):
    model: TableModel
    stop_reason: StopReason
    holdout_evaluation: Evaluation | None  # the out-of-fold predictions; None if training was interrupted


def train_table_model(
    dataset: TabularDataset,
    config: TableConfig,
    data_source: DataSource = IN_MEMORY,
    start_time: float | None = None,
) -> TableTrainingResult:
    """Encode `dataset` and fit a model to it.

    The time limit counts from `start_time`, a value of `time.monotonic()` that defaults to the present.
    """
    start_time = start_time or monotonic()
    return fit_table_model(encode_table(dataset, config, data_source), config, data_source, start_time)


def encode_table(
    dataset: TabularDataset, config: TableConfig, data_source: DataSource = IN_MEMORY
) -> EncodedDataset:
    """Encode `dataset` and assign its rows to folds. A streamed dataset is written to shards."""
    dataset = replace(
        dataset,
        forced_columns=config.use or dataset.forced_columns,
        keep_outliers=config.keep_outliers or dataset.keep_outliers,
    )
    fold_count = config.n_networks or DEFAULT_NETWORK_COUNT
    if dataset.profile is None:
        encoded = encode_dataset(dataset, fold_count, config.class_weight, config.seed)
        replace_feature_outliers(encoded)
        return encoded
    assert data_source.context is not None
    encoded = ShardWriter(
        dataset, fold_count, config.class_weight, config.seed, data_source.context
    ).write_shards()
    with suppress_messages():  # this changes only the sample, which determines the knots
        replace_feature_outliers(encoded)
    return encoded


def fit_table_model(
    dataset: EncodedDataset, config: TableConfig, data_source: DataSource, start_time: float
) -> TableTrainingResult:
    """Train the ensemble on a result of `encode_table`, and score its out-of-fold predictions."""
    _log_target_warnings(dataset, config.seed)
    deadline = math.inf if config.time_limit is None else start_time + config.time_limit
    ensemble, outputs, stop_reason = train_ensemble(
        dataset, config.seed, config.n_jobs, deadline, data_source
    )

    # Under a time limit, only a sample of the holdout rows may have a prediction.
    rows = dataset.folds.scored_indices[~np.isnan(outputs[dataset.folds.scored_indices, 0])]
    scores = _compute_holdout_scores(dataset, outputs, rows)
    # Oversampled rows would bias the statistics below, which are unweighted.
    X, oversampled_count = dataset.X, dataset.oversampled_count
    rows = rows[rows >= oversampled_count] if rows[-1] >= oversampled_count else rows
    residuals = None if dataset.class_count else ResidualQuantiles.fit(dataset.y[rows], outputs[rows, 0])
    encoder = dataset.encoder.fit_profile(X[oversampled_count:] if len(X) > oversampled_count else X)
    target = dataset.source.target
    model = TableModel(encoder, target, ensemble, dataset.baseline, scores, residuals, config.n_jobs)
    if stop_reason is StopReason.INTERRUPTED:
        return TableTrainingResult(model, stop_reason, None)
    return TableTrainingResult(model, stop_reason, Evaluation.from_folds(model, dataset, outputs, rows))


def _log_target_warnings(dataset: EncodedDataset, seed: int) -> None:
    """Log the classes that have only one row, and the columns that leak the target."""
    encoder, classes = dataset.encoder, dataset.source.target.classes
    if singletons := [repr(classes[index]) for index in np.flatnonzero(dataset.class_counts == 1)]:
        log_message(
            "classes with a single row, which cannot be learned and may be typos: "
            f"{format_truncated_list(singletons)}"
        )
    if len(encoder.columns) > 1:
        leaks = find_leaks(dataset.X, dataset.cardinalities, dataset.y, dataset.class_count, seed)
        if names := format_truncated_list(
            dict.fromkeys(repr(encoder.source_columns[feature]) for feature in leaks), max_length=160
        ):
            log_message(
                f"possible leak in {names}: one column alone determines the target. "
                "Check that it is available at prediction time"
            )


def _compute_holdout_scores(dataset: EncodedDataset, outputs: Array, rows: IndexArray) -> Scores:
    """Score the out-of-fold `outputs` of `rows`."""
    y, weights, groups = dataset.y, dataset.source.sample_weight, dataset.group_codes
    # In a split by time, the baseline must not use the holdout period either.
    baseline_rows = dataset.folds.train_indices[0] if dataset.folds.train_indices else slice(None)
    baseline_weights = None if weights is None else weights[baseline_rows]
    scores = compute_summary_scores(
        dataset.source.task,
        y[rows],
        outputs[rows],
        compute_baseline_prediction(y[baseline_rows], dataset.class_count, baseline_weights),
        weights=None if weights is None else weights[rows],
        groups=None if groups is None else groups[rows],
    )
    return dataset.source.add_excluded_count(scores)
