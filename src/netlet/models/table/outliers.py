"""Replacement of rare extreme feature values before the table model is trained."""

import numpy as np

from netlet.data.outliers.limits import find_uninformative_outliers
from netlet.data.outliers.messages import report_replaced_values
from netlet.model_selection.encoded_dataset import EncodedDataset

MAX_REPLACED_COUNT = 5  # values in a column; the networks learn the meaning of a more frequent one
_BLOCK_SIZE = 2**22  # values that are searched at a time


def replace_feature_outliers(dataset: EncodedDataset) -> None:
    """Replace rare extreme values of `dataset.X` in place, so that none becomes the last knot of a column."""
    X, y, encoder = dataset.X, dataset.y, dataset.encoder
    numeric_features = np.flatnonzero(np.equal(dataset.cardinalities, 0))
    block_count = max(min(len(numeric_features) * len(X) // _BLOCK_SIZE, len(numeric_features)), 1)
    names, rows = [], []
    for block in np.array_split(numeric_features, block_count):
        values = X.take(block, axis=1)
        values[np.isnan(values)] = 0
        if len(block) and (
            limits := find_uninformative_outliers(values, y[:, None], not dataset.class_count)
        ):
            for feature, is_outlier in zip(block, limits.get_outlier_mask(values).T, strict=True):
                if 0 < np.count_nonzero(is_outlier) <= MAX_REPLACED_COUNT:
                    X[is_outlier, feature] = 0  # the median
                    names.append(encoder.source_columns[feature])
                    rows.append(dataset.source.row_indices[is_outlier])
    if names:
        report_replaced_values(names, np.concatenate(rows))
