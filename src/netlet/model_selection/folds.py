"""Cross-validation folds: stratified, by group, or by time."""

from typing import NamedTuple, Self

import numpy as np

from netlet.errors import InputError
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray

MIN_FOLD_COUNT = 5  # so that each network trains on at least 80% of the rows, even if there are few networks


class Folds(NamedTuple):
    """The holdout rows and the training rows of each network."""

    holdout_indices: list[IndexArray]  # one array for each network; the arrays are disjoint
    # If None, each network trains on all rows that it does not hold out.
    train_indices: list[IndexArray] | None
    scored_indices: IndexArray  # the rows of the out-of-fold score
    holdout_folds: IndexArray  # the fold that each network holds out

    @classmethod
    def from_assignment(
        cls, row_folds: IndexArray, is_last_period: BoolArray | None, network_count: int
    ) -> Self:
        """Hold out the `network_count` largest folds. `is_last_period` is only for a split by time."""
        candidate_folds = row_folds if is_last_period is None else row_folds[is_last_period]
        fold_sizes = np.bincount(candidate_folds, minlength=row_folds.max() + 1)
        holdout_folds = np.argsort(-fold_sizes, kind="stable")[:network_count]
        holdout_indices = [np.flatnonzero(row_folds == fold) for fold in holdout_folds]
        if is_last_period is None:
            return cls(holdout_indices, None, np.sort(np.concatenate(holdout_indices)), holdout_folds)
        holdout_indices[0] = holdout_indices[0][is_last_period[holdout_indices[0]]]
        training_mask = assign_training_rows(holdout_folds, row_folds, is_last_period)
        train_indices = [np.flatnonzero(column) for column in training_mask.T]
        if not len(train_indices[0]):
            raise InputError("no rows are both earlier than the held-out rows and in other groups")
        return cls(holdout_indices, train_indices, holdout_indices[0], holdout_folds)

    def build_training_mask(self, row_count: int) -> BoolArray:
        """Return an array of shape (row_count, network_count) that marks each network's training rows."""
        mask = np.zeros((len(self.holdout_indices), row_count), bool)
        for network, holdout_rows in enumerate(self.holdout_indices):
            if self.train_indices is None:
                mask[network] = True
                mask[network, holdout_rows] = False
            else:
                mask[network, self.train_indices[network]] = True
        return mask.T


def assign_training_rows(
    holdout_folds: IndexArray, row_folds: IndexArray, is_last_period: BoolArray | None
) -> BoolArray:
    """Return a training mask of shape (row_count, network_count). Network 0 excludes the last period."""
    mask = row_folds[:, None] != holdout_folds
    if is_last_period is not None:
        mask[:, 0] &= ~is_last_period
    return np.asarray(mask)


def make_folds(
    y: Array,
    network_count: int,
    seed: int,
    groups: Array | None = None,
    time: FloatArray | None = None,
    stratify: bool = False,
) -> Folds:
    """Assign the rows to folds: by `groups` (codes from 0), by periods of `time`, or else stratified by `y`.

    With `time`, only the last period is scored, by a network that trains on earlier rows. The other networks
    train on that period, so the ensemble uses all rows. With `stratify`, which suits small groups, the
    groups are stratified by the target of their first row.
    """
    rng = np.random.default_rng(seed)
    fold_count = max(network_count, MIN_FOLD_COUNT)
    periods = None if time is None else compute_period_edges(time, fold_count).searchsorted(time, "right")
    if groups is not None and stratify:
        first_rows = np.unique(groups, return_index=True)[1]
        row_folds = _assign_stratified(y[first_rows], fold_count, rng)[groups]
    elif groups is not None:
        row_folds = _assign_by_group(groups, fold_count, rng)
    else:
        row_folds = _assign_stratified(y, fold_count, rng) if periods is None else periods
    return Folds.from_assignment(
        row_folds, None if periods is None else periods == periods.max(), network_count
    )


def _assign_stratified(y: Array, fold_count: int, rng: np.random.Generator) -> IndexArray:
    """Sort the rows by target, and distribute each run of `fold_count` rows over the folds at random."""
    permutation = rng.permutation(len(y))
    order = permutation[np.argsort(y[permutation], kind="stable")]
    fold_count = min(fold_count, len(y))
    runs = np.tile(np.arange(fold_count), (-(-len(y) // fold_count), 1))
    row_folds = np.empty(len(y), np.intp)
    row_folds[order] = rng.permuted(runs, axis=1).ravel()[: len(y)]
    return row_folds


def check_group_count(group_count: int) -> None:
    if group_count < 2:
        raise InputError("all rows are in one group, so none can be held out")


def _assign_by_group(groups: Array, fold_count: int, rng: np.random.Generator) -> IndexArray:
    group_count = int(groups.max()) + 1
    check_group_count(group_count)
    return np.asarray(rng.permutation(group_count)[groups] % fold_count, np.intp)


def compute_period_edges(time: FloatArray, period_count: int) -> FloatArray:
    """Return the start of each period but the first. Sizes are about equal, and ties share a period."""
    if time.min() == time.max():
        raise InputError("all rows have the same time, so none are later than the others")
    edges = np.quantile(time, np.arange(1, period_count) / period_count, method="higher")
    edges = np.unique(edges[edges > time.min()])
    return edges if len(edges) else np.array([time.max()])
