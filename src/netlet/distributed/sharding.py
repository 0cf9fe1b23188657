"""The second pass over a streamed table: encode each row, assign it to a fold, and write it to a shard."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from netlet.data.encoding.target import report_missing_targets
from netlet.data.reservoir import compute_sample_size
from netlet.data.shards import Shard
from netlet.distributed.context import SHARD_MEMORY_DIVISOR, ExecutionContext
from netlet.errors import InputError
from netlet.model_selection.dataset import TabularDataset, check_row_count
from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.model_selection.hash_folds import HashFoldAssigner
from netlet.model_selection.target_outliers import StreamedOutliers
from netlet.training.progress import report_progress
from netlet.training.sample_weights import compute_training_weights
from netlet.utils.log import suppress_messages
from netlet.utils.typing import Array, ClassWeight, FloatArray, IndexArray

type ShardTransform = Callable[[Shard, IndexArray], Shard]  # also receives the rows' indices in the table


class ShardWriter:
    """Fit the encoder and the folds to the sample of a streamed `dataset`, and then write all its rows.

    `sample` holds the usable sampled rows, `X` their encoding, and `table_indices` their row indices.
    """

    def __init__(
        self,
        dataset: TabularDataset,
        fold_count: int,
        class_weight: ClassWeight,
        seed: int,
        context: ExecutionContext,
    ) -> None:
        assert dataset.profile is not None
        self.profile, self.iter_chunks, self.target = dataset.profile, dataset.iter_chunks, dataset.target
        self.class_weight, self.seed, self.context = class_weight, seed, context
        profile, classes = self.profile, self.target.classes
        self.labeled_count = profile.row_count - profile.null_counts[self.target.name]

        self.outliers = StreamedOutliers(profile, dataset.frame.columns, self.target, dataset.keep_outliers)
        is_usable = self.outliers.is_usable(self.target.encode(dataset.target_values)[0])
        # The out-of-fold predictions of the sample must fit in memory.
        max_row_count = compute_sample_size(8 * len(classes) + 1, context.memory_limit / SHARD_MEMORY_DIVISOR)
        rows = np.flatnonzero(is_usable)[: profile.oversampled_count + max_row_count]
        check_row_count(len(rows))
        self.oversampled_count = int(np.count_nonzero(rows < profile.oversampled_count))
        self.table_indices = profile.row_indices[rows]
        sample, grouping = dataset.take_rows(rows).encode_and_group(seed, self.table_indices)
        target_values, target_counts = self._count_target_values()
        if self.oversampled_count:
            weights = self._compute_sampling_weights(sample.y, target_values, target_counts)
            sample = replace(sample, sample_weight=weights)
        self.sample, self.encoder, self.X = sample, grouping.encoder, grouping.X
        self.fold_assigner = HashFoldAssigner(sample, grouping, self.table_indices, fold_count, seed)
        self.folds = self.fold_assigner.folds

        self.class_counts, self.class_weights = target_counts[: len(classes)], None
        if class_weight is not None:
            totals = compute_training_weights(
                np.arange(len(classes)), classes, class_weight, self.class_counts
            )
            self.class_weights = np.asarray(totals) * self.class_counts.mean() / self.class_counts
        self._target_sum = 0.0

    def _count_target_values(self) -> tuple[Array, Array]:
        """Return the table's sorted encoded targets and their row counts; empty if there are too many."""
        value_counts = self.profile.get_value_counts(self.target.name)
        if value_counts is None:
            return np.empty(0), np.empty(0)
        y = self.target.encode(value_counts[0])[0]
        is_labeled = ~np.isnan(y)
        values, indices = np.unique(y[is_labeled], return_inverse=True)
        return values, np.bincount(indices, value_counts[1][is_labeled])

    def _compute_sampling_weights(self, y: Array, values: Array, counts: Array) -> FloatArray:
        """Return the number of table rows that each sampled row represents, scaled to a mean of 1."""
        if self.profile.is_oversampled_by_class:
            indices = values.searchsorted(y)
            weights = counts[indices] / np.bincount(indices)[indices]
        else:
            weights = np.where(np.arange(len(y)) < self.oversampled_count, 1, self.labeled_count / len(y))
        return np.asarray(weights / weights.mean())

    def write_shards(
        self, row_bytes: int = 0, transform_shard: ShardTransform | None = None
    ) -> EncodedDataset:
        """Write the shards, and return the encoded sample with a reference to them.

        `row_bytes` is the size of a row in memory, if that exceeds its size in a file.
        """
        network_count, classes = len(self.folds.holdout_folds), self.target.classes
        row_bytes = max(row_bytes, self.X[0].nbytes + 16 + network_count)
        blocks = self._iter_encoded_chunks(transform_shard)
        shards = self.context.write_shards(blocks, self.labeled_count, row_bytes, network_count, self.seed)
        self.outliers.log_excluded_rows()
        report_missing_targets(shards.row_count + self.outliers.excluded_count, self.profile.row_count)
        y, sample_weight = self.sample.y, self.sample.sample_weight
        return EncodedDataset(
            source=replace(self.sample, excluded_count=self.outliers.excluded_count),
            encoder=self.encoder,
            X=self.X,
            y=y,
            folds=self.folds,
            training_weights=compute_training_weights(y, classes, self.class_weight, sample_weight),
            group_codes=self.fold_assigner.group_codes,
            class_counts=self.class_counts,
            baseline=(self.class_counts if classes else np.array([self._target_sum])) / shards.row_count,
            shards=shards,
            oversampled_count=self.oversampled_count,
        )

    def _iter_encoded_chunks(self, transform_shard: ShardTransform | None) -> Iterator[Shard]:
        row_offset = 0
        for chunk in self.iter_chunks():
            table_indices = np.arange(row_offset, row_offset + len(chunk))
            y, labels = self.target.encode(chunk.target_values, row_offset)
            row_offset += len(chunk)
            if row_offset > self.profile.row_count or len(labels) > len(self.target.classes):
                break
            self.outliers.record_chunk(y, table_indices)
            if len(rows := np.flatnonzero(self.outliers.is_usable(y))):
                usable_chunk = chunk if len(rows) == len(chunk) else chunk.take_rows(rows)
                yield self._encode_chunk(usable_chunk, table_indices[rows], transform_shard)
            report_progress(row_offset / self.profile.row_count)
        else:
            if row_offset == self.profile.row_count:
                return
        raise InputError("the table changed while it was being read")

    def _encode_chunk(
        self, chunk: TabularDataset, table_indices: IndexArray, transform_shard: ShardTransform | None
    ) -> Shard:
        with suppress_messages():
            X = self.encoder.encode(chunk.frame)
        weights = None if self.class_weights is None else self.class_weights[chunk.y]
        self._target_sum += chunk.y.sum()
        shard = Shard(X, chunk.y, weights, self.fold_assigner.build_training_mask(chunk, X, table_indices))
        return transform_shard(shard, table_indices) if transform_shard else shard
