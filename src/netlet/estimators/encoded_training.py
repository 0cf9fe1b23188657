"""Train an estimator on the one-hot encoding of a table: once for a holdout score, and then on all rows."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.encoding.one_hot import OneHotEncoder
from netlet.data.encoding.target import Target
from netlet.data.reading import TableLocale
from netlet.data.reservoir import compute_sample_size
from netlet.data.shards import Shard
from netlet.distributed.context import SHARD_MEMORY_DIVISOR, DataSource, ExecutionContext
from netlet.distributed.sharding import ShardWriter
from netlet.errors import InputError
from netlet.estimators.fitting import fit_and_log
from netlet.estimators.outputs import compute_outputs, mask_probability_scores
from netlet.metrics.scores import Scores
from netlet.model_selection.dataset import TabularDataset
from netlet.model_selection.encoded_dataset import encode_dataset
from netlet.training.progress import use_progress_stage
from netlet.training.trainer import StopReason
from netlet.utils.log import log_message, suppress_messages
from netlet.utils.typing import Array, IndexArray

# The refit is discarded if its score on the holdout rows, which it was trained on, is worse by this much.
MAX_ACCURACY_DROP, MAX_RMSE_RATIO = 0.01, 1.05


class EncodedFit(NamedTuple):
    """The fitted state of an `EncodedModel`. The last three fields are None for an autoencoder."""

    one_hot_encoder: OneHotEncoder
    estimator: Any
    target: Target | None = None
    baseline: Array | None = None
    holdout_scores: Scores | None = None


class TrainingSet(NamedTuple):
    """The input of one fit. For a streamed table, `dataset` and `X` are a sample of the rows."""

    dataset: TabularDataset
    one_hot_encoder: OneHotEncoder
    X: Array
    baseline: Array
    source_options: dict[str, Any]  # arguments for an MLP that trains on shards or on a cluster

    def fit_estimator(self, estimator: Any, deadline: float | None) -> StopReason:
        if self.source_options:
            fit = partial(estimator._train, sample_weight=None, **self.source_options)
        else:
            fit = partial(estimator.fit, sample_weight=self.dataset.sample_weight)
        return fit_and_log(deadline, estimator, self.X, self.dataset.y, fit=fit)

    def create_fit(self, estimator: Any, holdout_scores: Scores | None) -> EncodedFit:
        return EncodedFit(self.one_hot_encoder, estimator, self.dataset.target, self.baseline, holdout_scores)


class HoldoutSplit(NamedTuple):
    training: TrainingSet | None  # None if the target of the training rows would be constant
    holdout: TabularDataset
    all_rows: TrainingSet


def encode_unlabeled_rows(
    frame: pl.DataFrame, forced_columns: Collection[str], locale: TableLocale
) -> tuple[OneHotEncoder, Matrix]:
    """Fit the one-hot encoder of an autoencoder, and return it with the encoded rows of `frame`.

    Outliers are not replaced, because anomaly scores depend on them.
    """
    encoder = Encoder.fit(frame, forced_columns)
    X = encoder.encode(frame)
    one_hot_encoder = OneHotEncoder.fit(replace(encoder, locale=locale), X, replaces_outliers=False)
    return one_hot_encoder, one_hot_encoder.expand(X)


def encode_labeled_rows(
    dataset: TabularDataset, encoding: tuple[Encoder, Matrix] | None = None
) -> tuple[OneHotEncoder, Matrix]:
    """Fit the one-hot encoder of a supervised estimator, and return it with the encoded rows of `dataset`.

    `encoding` is the result of `dataset.fit_encoder()`, if the caller already has it.
    """
    encoder, X = encoding or dataset.fit_encoder()
    one_hot_encoder = OneHotEncoder.fit(encoder, X)
    one_hot_encoder.report_outliers(one_hot_encoder.find_outliers(X, dataset.row_indices))
    return one_hot_encoder, one_hot_encoder.expand(X)


def score_estimator(
    estimator: Any, one_hot_encoder: OneHotEncoder, training: TabularDataset, holdout: TabularDataset
) -> Scores:
    """Score `estimator` on the `holdout` rows, against the baseline prediction of the `training` rows."""
    with suppress_messages():
        outputs = compute_outputs(
            estimator, one_hot_encoder.transform(holdout.frame), len(holdout.target.classes)
        )
    return mask_probability_scores(estimator, holdout.compute_scores(outputs, training.baseline))


def split_in_memory(dataset: TabularDataset, seed: int, source: DataSource) -> HoldoutSplit:
    """Hold out a fifth of the rows. The training rows get an encoder that is fitted to them alone."""
    encoded = encode_dataset(dataset, 1, None, seed)
    dataset, source_options = encoded.source, {} if source.is_in_memory else {"source": source}
    one_hot_encoder, X = encode_labeled_rows(dataset, (encoded.encoder, encoded.X))
    all_rows = TrainingSet(dataset, one_hot_encoder, X, dataset.baseline, source_options)
    ((training, holdout),) = dataset.make_splits(1, seed)
    if not np.ptp(training.y):
        return HoldoutSplit(None, holdout, all_rows)
    with suppress_messages():
        one_hot_encoder, X = encode_labeled_rows(training)
    return HoldoutSplit(
        TrainingSet(training, one_hot_encoder, X, training.baseline, source_options), holdout, all_rows
    )


def split_streamed(
    estimator: Any, dataset: TabularDataset, seed: int, context: ExecutionContext
) -> HoldoutSplit:
    """Write one set of shards for both fits. Neither trains on the sampled rows that early stopping uses."""
    try:
        estimator._check_parameters()  # fail before the table is read again
    except ValueError as error:
        raise InputError(str(error)) from error
    writer = ShardWriter(dataset, 1, getattr(estimator, "class_weight", None), seed, context)
    X, folds, classes = writer.X, writer.folds, dataset.target.classes
    one_hot_encoder = OneHotEncoder.fit(writer.encoder, X)
    row_bytes = 4 * len(one_hot_encoder.outputs)
    max_row_count = compute_sample_size(row_bytes, context.memory_limit / SHARD_MEMORY_DIVISOR)
    all_indices = np.arange(len(X))
    train_indices = (
        folds.train_indices[0] if folds.train_indices else np.delete(all_indices, folds.scored_indices)
    )[:max_row_count]
    validation_count = int(estimator.validation_fraction * len(train_indices) * estimator.early_stopping)
    validation_indices = train_indices[::-1][:validation_count]
    expand_on_read = len(one_hot_encoder.outputs) > 2 * X.shape[1]  # keeps a wide one-hot matrix off the disk
    outliers = []

    def transform_shard(shard: Shard, table_indices: IndexArray) -> Shard:
        outliers.append(one_hot_encoder.find_outliers(shard.X, table_indices))
        is_trainable = ~np.isin(table_indices, writer.table_indices[validation_indices])
        training_masks = np.column_stack([shard.training_mask[:, 0] & is_trainable, is_trainable])
        return shard._replace(
            X=shard.X if expand_on_read else one_hot_encoder.expand(shard.X), training_mask=training_masks
        )

    sample, encoded = writer.sample, writer.write_shards(row_bytes, transform_shard)
    assert encoded.shards is not None
    shards = replace(encoded.shards, expand_features=one_hot_encoder.expand if expand_on_read else None)
    one_hot_encoder.report_outliers(np.concatenate(outliers))
    validation = None
    if validation_count:
        validation = (one_hot_encoder.expand(X[validation_indices]), sample.y[validation_indices], None)
    shared_options = {"validation": validation, "classes": np.arange(len(classes)) if classes else None}

    def create_training_set(mask_index: int, indices: IndexArray) -> TrainingSet:
        source_options = shared_options | {"source": DataSource(context, shards, mask_index)}
        return TrainingSet(
            sample.take_rows(indices),
            one_hot_encoder,
            one_hot_encoder.expand(X[indices]),
            encoded.baseline,
            source_options,
        )

    return HoldoutSplit(
        create_training_set(0, train_indices),
        encoded.source.take_rows(folds.scored_indices[:max_row_count]),
        create_training_set(1, all_indices[:max_row_count]),
    )


def fit_with_holdout(
    estimator: Any, split: HoldoutSplit, deadline: float | None
) -> tuple[EncodedFit, StopReason]:
    """Score a clone of `estimator` on the holdout rows, and then fit another clone to all rows.

    The scored clone is returned if the refit is interrupted or is worse. `deadline` is a value of
    `time.monotonic()`, and each fit gets half of the remaining time.
    """
    training, scored_estimator, refit = split.training, clone(estimator), clone(estimator)
    if training is None:
        with use_progress_stage(1, 2):
            reason = split.all_rows.fit_estimator(refit, deadline)
        return split.all_rows.create_fit(refit, None), reason

    with use_progress_stage(0, 2), suppress_messages():
        midpoint = None if deadline is None else (monotonic() + deadline) / 2
        reason = training.fit_estimator(scored_estimator, midpoint)
    holdout_scores = score_estimator(
        scored_estimator, training.one_hot_encoder, training.dataset, split.holdout
    )
    scored_fit = training.create_fit(scored_estimator, holdout_scores)
    if reason is not StopReason.INTERRUPTED:
        try:
            with use_progress_stage(1, 2):
                reason = split.all_rows.fit_estimator(refit, deadline)
        except KeyboardInterrupt:
            reason = StopReason.INTERRUPTED
    if reason is StopReason.INTERRUPTED:
        return scored_fit, reason
    refit_scores = score_estimator(refit, split.all_rows.one_hot_encoder, training.dataset, split.holdout)
    if _is_worse(refit_scores, holdout_scores):
        log_message("the refit on all rows is worse than the model that was scored, so that model is kept")
        return scored_fit, reason
    return split.all_rows.create_fit(refit, holdout_scores), reason


def _is_worse(refit_scores: Scores, holdout_scores: Scores) -> bool:
    """Return whether `refit_scores` are clearly worse than `holdout_scores`, which are for the same rows."""
    if "accuracy" in holdout_scores:
        return bool(refit_scores["accuracy"] < holdout_scores["accuracy"] - MAX_ACCURACY_DROP)
    return holdout_scores["rmse"] is not None and (
        refit_scores["rmse"] is None or refit_scores["rmse"] > MAX_RMSE_RATIO * holdout_scores["rmse"]
    )
