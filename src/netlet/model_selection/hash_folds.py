"""The folds of a streamed table: a rule that is fitted to the sample, and then applied to every chunk."""

import numpy as np
import polars as pl

from netlet.data.encoding.encoder import Matrix
from netlet.data.shards import hash_integers
from netlet.model_selection.dataset import TabularDataset
from netlet.model_selection.duplicates import has_natural_repeats, hash_rows
from netlet.model_selection.folds import (
    MIN_FOLD_COUNT,
    Folds,
    assign_training_rows,
    check_group_count,
    compute_period_edges,
)
from netlet.model_selection.grouping import Grouping, find_first_rows
from netlet.model_selection.split_keys import normalize_group_keys
from netlet.utils.typing import Array, BoolArray, IndexArray

MIN_KEYS_PER_FOLD = 100  # with fewer distinct keys, hashing could leave a fold empty


class HashFoldAssigner:
    """Assign any row of a streamed table to a fold, by a hash of its group, its contents or its index.

    The methods take a chunk, its encoded rows `X`, and the indices of its rows in the table.
    """

    def __init__(
        self,
        sample: TabularDataset,
        grouping: Grouping,
        table_indices: IndexArray,
        network_count: int,
        seed: int,
    ) -> None:
        self.grouping, self.sample_indices = grouping, pl.Series(table_indices)
        self.sample_groups = None if sample.groups is None else normalize_group_keys(sample.groups)
        self.fold_count, self.seed = max(network_count, MIN_FOLD_COUNT), seed
        timestamps = sample.compute_timestamps(table_indices)
        self.period_edges = None if timestamps is None else compute_period_edges(timestamps, self.fold_count)
        contents = grouping.restore_rare_values(sample.frame, grouping.X)
        self.hashes_contents = sample.time is None and not has_natural_repeats(contents, sample.y, seed)
        keys = self._compute_keys(sample, grouping.X, table_indices)
        self.sample_keys, codes = np.unique(keys, return_inverse=True)
        if sample.groups is not None:
            check_group_count(len(self.sample_keys))
        self.group_codes = codes if len(self.sample_keys) < len(codes) else None  # of the sample
        row_folds, is_last_period = self._assign_folds(sample, grouping.X, table_indices)
        self.folds = Folds.from_assignment(row_folds, is_last_period, network_count)

    def build_training_mask(self, chunk: TabularDataset, X: Matrix, table_indices: IndexArray) -> BoolArray:
        """Return an array of shape (row_count, network_count) that marks each network's training rows."""
        return assign_training_rows(self.folds.holdout_folds, *self._assign_folds(chunk, X, table_indices))

    def _assign_folds(
        self, chunk: TabularDataset, X: Matrix, table_indices: IndexArray
    ) -> tuple[IndexArray, BoolArray | None]:
        """Return each row's fold and, for a split by time, whether the row is in the last period."""
        is_last_period, timestamps = None, chunk.compute_timestamps(table_indices)
        if self.period_edges is not None and timestamps is not None:
            periods = self.period_edges.searchsorted(timestamps, side="right")
            is_last_period = periods == len(self.period_edges)
            if chunk.groups is None and self.grouping.labels is None:
                return periods, is_last_period
        keys = self._compute_keys(chunk, X, table_indices)
        if chunk.groups is not None or len(self.sample_keys) < MIN_KEYS_PER_FOLD * self.fold_count:
            keys = self.sample_keys.searchsorted(keys)  # assigns the sample's keys round-robin
        return (keys % self.fold_count).astype(np.intp), is_last_period

    def _compute_keys(self, chunk: TabularDataset, X: Matrix, table_indices: IndexArray) -> Array:
        """Return a hash that is equal for rows that must share a fold: those of a group, and duplicates.

        Only the sample is scored, so a detected group needs a shared key only if it has a row in the sample.
        """
        X = self.grouping.restore_rare_values(chunk.frame, X)
        groups = None if chunk.groups is None else normalize_group_keys(chunk.groups)
        if groups is not None:
            keys = groups.hash().to_numpy()
        else:
            keys = hash_rows(X, chunk.y) if self.hashes_contents else table_indices.astype(np.uint64)
        if (labels := self.grouping.labels) is not None:
            matches = find_first_rows(self.sample_indices, pl.Series(table_indices))
            if groups is not None and self.sample_groups is not None:
                matches = find_first_rows(self.sample_groups, groups)
            if len(unmatched := np.flatnonzero(matches < 0)):
                matches[unmatched] = self.grouping.match_rows(
                    chunk.frame[unmatched], X[unmatched], chunk.y[unmatched]
                )
            # The bitwise complement keeps a group's key distinct from every row index.
            keys = np.where(matches < 0, keys, ~labels[matches].astype(np.uint64))
        return hash_integers(keys, self.seed)
