"""Detect outliers in the training arrays of an estimator."""

from typing import Any

import numpy as np

from netlet.data.outliers.limits import FeatureLimits
from netlet.data.outliers.messages import describe_array_values
from netlet.errors import OutlierWarning, emit_warning
from netlet.utils.typing import Array


def replace_outliers(X: Array) -> Array:
    """Return `X`, or warn and return a copy without the outliers, which would dominate the feature scales."""
    if (limits := FeatureLimits.find_in_array(X)) is None:
        return X
    description = describe_array_values("X", X, limits.locate_outliers(X))
    emit_warning(
        f"{description}. Training uses the mean of the column's other values instead", OutlierWarning
    )
    return np.asarray(limits.replace_outliers(X))


def warn_about_outliers(X: Any) -> None:
    """Warn about outliers, for an estimator that does not scale its inputs. A sparse `X` is not checked."""
    if isinstance(X, np.ndarray) and (limits := FeatureLimits.find_in_array(X)):
        description = describe_array_values("X", X, limits.locate_outliers(X))
        emit_warning(f"{description}, which may distort the fit. Correct or drop such rows", OutlierWarning)
