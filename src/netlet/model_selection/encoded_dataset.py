"""A tabular dataset that is encoded and assigned to folds."""

from dataclasses import dataclass

import numpy as np

from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.shards import DiskShards
from netlet.model_selection.dataset import TabularDataset
from netlet.model_selection.folds import Folds
from netlet.training.sample_weights import compute_training_weights
from netlet.utils.typing import Array, ClassWeight, FloatArray, IndexArray


@dataclass(frozen=True, kw_only=True)
class EncodedDataset:
    """The numeric form of `source`. For a streamed table, these rows are a sample and `shards` has all."""

    source: TabularDataset  # the same rows before encoding
    encoder: Encoder
    X: Matrix
    y: Array  # class indices, or regression targets
    folds: Folds
    training_weights: FloatArray | None  # `source.sample_weight` times the class weights
    group_codes: IndexArray | None  # equal for rows that are not independent observations
    class_counts: Array  # (class_count,) rows of the whole table; empty for regression
    baseline: FloatArray  # the best constant output for the whole table
    shards: DiskShards | None = None
    oversampled_count: int = 0  # leading rows of a sample that were added for their rare target

    @property
    def cardinalities(self) -> list[int]:
        """The number of categories of each feature, or 0 for a numeric feature."""
        return self.encoder.cardinalities

    @property
    def class_count(self) -> int:
        return len(self.class_counts)

    def build_target_matrix(self, rows: IndexArray) -> Array:
        """Return the targets of `rows` with shape (len(rows), output_count). Classes are one-hot encoded."""
        y = self.y[rows, None]
        return np.asarray(y == np.arange(self.class_count), np.float32) if self.class_count else y

    def get_training_weights(self, rows: IndexArray) -> FloatArray:
        return np.ones(len(rows)) if self.training_weights is None else self.training_weights[rows]


def encode_dataset(
    dataset: TabularDataset, fold_count: int, class_weight: ClassWeight, seed: int
) -> EncodedDataset:
    """Drop the unusable rows of an in-memory `dataset`, encode the others, and assign them to folds."""
    dataset, grouping = dataset.drop_unusable_rows().encode_and_group(seed)
    y, classes = dataset.y, dataset.target.classes
    return EncodedDataset(
        source=dataset,
        encoder=grouping.encoder,
        X=grouping.X,
        y=y,
        folds=dataset.make_folds(fold_count, seed),
        training_weights=compute_training_weights(y, classes, class_weight, dataset.sample_weight),
        group_codes=dataset.group_codes,
        class_counts=np.bincount(y, minlength=len(classes)) if classes else np.empty(0),
        baseline=dataset.baseline,
    )
