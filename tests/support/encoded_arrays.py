"""An `EncodedDataset` of plain arrays, for tests of the table ensemble that bypass the encoder."""

from dataclasses import dataclass

import numpy as np

from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.model_selection.folds import Folds, make_folds


@dataclass(frozen=True, kw_only=True)
class _ArrayDataset(EncodedDataset):
    cardinalities: list[int] | None = None


def make_encoded_dataset(X, y, fold_count, cardinalities=None, class_count=0, holdout=None, training=None):
    """Return a dataset with `fold_count` stratified folds, or with the `holdout` and `training` indices."""
    folds = make_folds(y, fold_count, 0)
    if holdout is not None:
        folds = Folds(holdout, training, np.concatenate(holdout), np.arange(len(holdout)))
    return _ArrayDataset(
        source=None,
        encoder=None,
        X=X,
        y=y,
        cardinalities=cardinalities or [0] * X.shape[1],
        folds=folds,
        training_weights=None,
        group_codes=None,
        class_counts=np.bincount(y, minlength=class_count) if class_count else np.empty(0),
        baseline=None,
    )
