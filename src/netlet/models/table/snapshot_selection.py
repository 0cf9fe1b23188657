"""Selection of the best snapshot of the weights, and of a logit scale, by out-of-fold error.

The validation rows are divided into partitions. Each selection is made once on all of them, for the saved
model, and once for each partition on the other partitions only. The out-of-fold predictions use the latter,
so the selection does not bias their score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.models.table.member import Fold
from netlet.utils.typing import Array, IndexArray

# A selection is final once MAX_STALE_SNAPSHOT_COUNT snapshots have not reduced the error by the factor
# MIN_IMPROVEMENT_FACTOR, and either the error has grown by OVERFIT_FACTOR or the step count has reached
# MIN_PLATEAU_STEP_COUNT.
MAX_STALE_SNAPSHOT_COUNT, MIN_IMPROVEMENT_FACTOR = 3, 1.005
OVERFIT_FACTOR, MIN_PLATEAU_STEP_COUNT = 1.02, 400
# The out-of-fold error is that of single networks. Averaging the folds removes most of their variance, so the
# ensemble is best at a later snapshot. Its error may exceed the minimum by the smaller of these fractions of
# the minimum, and of the improvement on snapshot 0.
MAX_EXCESS_ERROR_FRACTION, MAX_EXCESS_IMPROVEMENT_FRACTION = 0.02, 0.05
LOGIT_SCALES = np.geomspace(0.5, 2, 7, dtype=np.float32)  # candidate inverse temperatures


class SnapshotSelection(NamedTuple):
    """The best snapshot so far."""

    snapshot: int = 0
    scale_index: int = 0  # into LOGIT_SCALES
    min_errors: Sequence[float] = ()  # the running minimum of the error, at each snapshot
    is_final: bool = False
    is_for_ensemble: bool = False  # whether to prefer a later snapshot with slightly more error

    def add_snapshot(self, errors: Array, step_count: int) -> SnapshotSelection:
        """Return the selection after one more snapshot, which has one of `errors` for each logit scale."""
        if self.is_final:
            return self
        error, snapshot, scale_index = float(errors.min()), self.snapshot, self.scale_index
        if not self.min_errors or error <= self._get_max_error():
            snapshot, scale_index = len(self.min_errors), int(errors.argmin())
        min_error = min([*self.min_errors[-1:], error])
        min_errors = (*self.min_errors, min_error)
        is_stale = (
            len(min_errors) > MAX_STALE_SNAPSHOT_COUNT
            and min_errors[-1 - MAX_STALE_SNAPSHOT_COUNT] < MIN_IMPROVEMENT_FACTOR * min_error
        )
        # Early in training, a constant error may be a plateau that the networks are about to leave.
        is_final = is_stale and (error > OVERFIT_FACTOR * min_error or step_count >= MIN_PLATEAU_STEP_COUNT)
        return SnapshotSelection(snapshot, scale_index, min_errors, is_final, self.is_for_ensemble)

    def _get_max_error(self) -> float:
        """Return the largest error at which the next snapshot replaces the selected one."""
        min_error, improvement = self.min_errors[-1], self.min_errors[0] - self.min_errors[-1]
        excess = min(MAX_EXCESS_ERROR_FRACTION * min_error, MAX_EXCESS_IMPROVEMENT_FRACTION * improvement)
        return min_error + excess if self.is_for_ensemble else min_error


class FoldScorer:
    """Squared errors on the validation rows. The partitions are the folds, or the halves of a single fold."""

    def __init__(self, dataset: EncodedDataset, folds: Sequence[Fold]) -> None:
        self.partition_count, self.has_single_fold = max(len(folds), 2), len(folds) == 1
        self.folds = folds
        self.targets = [dataset.build_target_matrix(fold.validation_rows) for fold in folds]
        self.error_scale = float(np.ptp(dataset.y)) or 1.0  # prevents overflow of the squares

    def get_partitions(self, fold: int, rows: IndexArray) -> IndexArray:
        """Return the partition of each of some holdout `rows` of `fold`."""
        return rows % 2 if self.has_single_fold else np.full(len(rows), fold)

    def compute_errors(self, fold: int, candidates: Array) -> Array:
        """Return a fold's contribution to each selection, with shape (partition_count + 1, candidate_count).

        `candidates` has shape (candidate_count, row_count, output_count). The last selection is that of the
        saved model.
        """
        weights, errors = self.compute_row_weights(fold), self.compute_row_errors(fold, candidates)
        return np.asarray(np.einsum("pr,cr->pc", weights, errors))

    def compute_row_errors(self, fold: int, candidates: Array) -> Array:
        """Return the squared errors on a fold's validation rows, with shape (candidate_count, row_count)."""
        return np.asarray(np.square((candidates - self.targets[fold]) / self.error_scale).sum(axis=2))

    def compute_row_weights(self, fold: int) -> Array:
        """Return weights of shape (partition_count + 1, row_count), which are 0 within each partition."""
        partitions = self.get_partitions(fold, self.folds[fold].validation_rows)
        is_included = partitions != np.arange(self.partition_count + 1)[:, None]
        return np.asarray(is_included * self.folds[fold].validation_weights)
