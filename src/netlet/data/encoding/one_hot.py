"""One-hot encoding and imputation, for models that accept only finite numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.outliers.limits import FeatureLimits
from netlet.data.outliers.messages import report_replaced_values
from netlet.utils.log import log_message

# The output codes of a numeric feature: its scaled value, a missing indicator and an outlier indicator.
# An output code >= 0 is the indicator of the category with that code.
VALUE_CODE, MISSING_CODE, OUTLIER_CODE = -1, -2, -3
MAX_ONE_HOT_CATEGORIES = 100  # per column; only the most frequent categories get an indicator


@dataclass(frozen=True)
class OneHotEncoder:
    """Expansion of the features of `encoder` to finite numbers.

    Categories are one-hot encoded. A missing number or an outlier is imputed with the median, and gets an
    indicator feature.
    """

    encoder: Encoder
    outputs: NDArray[np.int64]  # (output_count, 2): the encoder's feature index, and the output code
    limits: FeatureLimits | None = None  # of the encoder's features

    def __post_init__(self) -> None:
        if self.outputs.dtype.kind != "i" or self.outputs.shape[1:] != (2,) or not len(self.outputs):
            raise ValueError("the one-hot outputs must be a non-empty integer array of 2 columns")
        if not 0 <= self.outputs[:, 0].min() <= self.outputs[:, 0].max() < len(self.encoder.cardinalities):
            raise ValueError("a one-hot output has a feature index out of range")
        if self.limits and self.limits.table.shape[1] != len(self.encoder.cardinalities):
            raise ValueError("the feature limits must have one column for each encoded feature")
        if not self.limits and OUTLIER_CODE in self.outputs[:, 1]:
            raise ValueError("an outlier indicator requires feature limits")

    @classmethod
    def fit(cls, encoder: Encoder, encoded: Matrix, replaces_outliers: bool = True) -> Self:
        """Fit to the training rows `encoded`. Outliers are replaced only if `replaces_outliers`."""
        numeric_indices = np.flatnonzero(np.equal(encoder.cardinalities, 0))
        limits = (
            FeatureLimits.fit(encoded, numeric_indices)
            if replaces_outliers and len(numeric_indices)
            else None
        )
        has_outliers = (
            limits.get_outlier_mask(encoded).any(axis=0) if limits else np.zeros(encoded.shape[1], bool)
        )
        outputs = []
        for index, (cardinality, values) in enumerate(zip(encoder.cardinalities, encoded.T, strict=True)):
            if not cardinality:
                codes = [VALUE_CODE]
                if np.isnan(values).any():
                    codes.append(MISSING_CODE)
                if has_outliers[index]:
                    codes.append(OUTLIER_CODE)
            else:
                counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=cardinality)
                codes = sorted(np.argsort(-counts, kind="stable")[:MAX_ONE_HOT_CATEGORIES].tolist())
            if cardinality > MAX_ONE_HOT_CATEGORIES:
                name = encoder.source_columns[index]
                log_message(
                    f"column {name!r} has {cardinality:,} categories; "
                    f"only the {len(codes)} most frequent are one-hot encoded"
                )
            outputs += [(index, code) for code in codes]
        return cls(encoder.fit_profile(encoded), np.array(outputs, np.int64), limits)

    @property
    def source_columns(self) -> list[str]:
        """Return the name of the source column of each output."""
        return [self.encoder.source_columns[index] for index in self.outputs[:, 0]]

    def expand(self, encoded: Matrix) -> Matrix:
        """Expand `encoded`, the result of `encoder.encode`, to the shape (row_count, output_count)."""
        limited = self.limits.replace_outliers(encoded) if self.limits else encoded
        X, codes = limited.take(self.outputs[:, 0], axis=1), self.outputs[:, 1]
        is_missing = np.isnan(X)
        np.copyto(X, codes.astype(np.float32) == X, where=codes >= 0)
        np.copyto(X, is_missing, where=codes == MISSING_CODE)
        np.copyto(X, 0, where=is_missing & (codes == VALUE_CODE))
        if self.limits and len(self._outlier_indicator_indices):
            indicators = self._outlier_indicator_indices
            X[:, indicators] = self.limits.get_outlier_mask(encoded)[:, self.outputs[indicators, 0]]
        return X

    @cached_property
    def _outlier_indicator_indices(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.outputs[:, 1] == OUTLIER_CODE)

    def find_outliers(self, encoded: Matrix, row_indices: NDArray[Any]) -> NDArray[np.intp]:
        """Return the row, from `row_indices`, and the encoder's feature of each outlier: shape (count, 2)."""
        if not self.limits:
            return np.empty((0, 2), np.intp)
        rows, features = np.nonzero(self.limits.get_outlier_mask(encoded))
        return np.column_stack([row_indices[rows], features])

    def report_outliers(self, outliers: NDArray[np.intp]) -> None:
        """Log the columns and rows of `outliers`, the result of `find_outliers`."""
        if len(outliers):
            names = [self.encoder.source_columns[index] for index in np.unique(outliers[:, 1])]
            report_replaced_values(names, outliers[:, 0])

    def transform(self, data: Any, *, check_shift: bool = False) -> Matrix:
        """Encode and expand any input that `encoder` accepts, to the shape (row_count, output_count)."""
        return self.expand(self.encoder.encode(data, check_shift=check_shift))
