"""Outliers in an MLP's training data. Values are replaced only if the inputs are also scaled."""

from typing import Any

import numpy as np

from netlet.data.outliers.limits import FeatureLimits, find_candidate_columns, find_uninformative_outliers
from netlet.data.outliers.messages import describe_array_values
from netlet.data.outliers.targets import find_target_outliers
from netlet.errors import OutlierWarning, emit_warning
from netlet.models.mlp.data import MLPData
from netlet.models.mlp.scaler import RunningScaler
from netlet.utils.array_validation import as_row_major
from netlet.utils.typing import Array


def check_outliers(data: MLPData, is_regression: bool, standardize: bool) -> FeatureLimits | None:
    """Warn of extreme targets and inputs. Return the limits to apply to the inputs, if any."""
    if is_regression:
        _warn_of_extreme_targets(data.T)
    X = data.X
    if (limits := find_uninformative_outliers(X, data.T, is_regression)) is None:
        return None
    description = describe_array_values("X", X, limits.locate_outliers(X))
    if standardize and (_needs_scaling(X) or _needs_scaling(limits.replace_outliers(X))):
        action = "In training and prediction, such values become the mean of the column's other values"
        emit_warning(f"{description}. {action}; standardize=False keeps them", OutlierWarning)
        return limits
    message = f"{description}, which is used as scikit-learn uses it, and may degrade the fit"
    emit_warning(message, OutlierWarning)
    return None


def replace_batch_outliers(data: MLPData, is_regression: bool) -> MLPData:
    """Return a later batch of `partial_fit` unchanged, or warn and return a copy without input outliers."""
    if (limits := find_uninformative_outliers(data.X, data.T, is_regression)) is None:
        return data
    description = describe_array_values("X", data.X, limits.locate_outliers(data.X))
    emit_warning(
        f"{description}. Training uses the mean of the column's other values instead", OutlierWarning
    )
    return data._replace(X=limits.replace_outliers(data.X))


def _warn_of_extreme_targets(T: Array) -> None:
    if not len(columns := find_candidate_columns(T, min_range_ratio=1)):
        return
    is_outlier = np.zeros(T.shape, bool)
    for column in columns:
        is_outlier[:, column] = find_target_outliers(T[:, column])
    if is_outlier.any():
        y, is_outlier = (T, is_outlier) if T.shape[1] > 1 else (T[:, 0], is_outlier[:, 0])
        advice = "Correct or drop such rows, or use TabularRegressor, which excludes them"
        description = describe_array_values("y", y, np.argwhere(is_outlier))
        emit_warning(f"{description}, which may dominate the loss. {advice}", OutlierWarning)


def _needs_scaling(X: Any) -> bool:
    """Return whether `standardize="auto"` would scale any column of `X`."""
    scaler = RunningScaler(X.shape[1], is_target=False)
    scaler.update_statistics(as_row_major(X) if isinstance(X, np.ndarray) else X, np.arange(X.shape[0]))
    return scaler.differs_from(scaler.propose_table(is_first_batch=True))
