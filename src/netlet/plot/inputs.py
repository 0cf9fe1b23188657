"""Convert models, arrays and data frames to the arrays that the plots need."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netlet.errors import InputError

Array = NDArray[Any]


def get_layer_weights(model: Any) -> list[Array]:
    """Return each layer's weights: (inputs, units) if dense, or (height, width, channels, filters)."""
    if hasattr(model, "coefs_"):
        return list(model.coefs_)
    network = getattr(model, "network_", model)
    if hasattr(network, "get_weights"):
        return [array for array in network.get_weights() if array.ndim > 1]
    for attribute in ("coef_", "components_"):
        if hasattr(model, attribute):
            return [np.atleast_2d(getattr(model, attribute)).T]
    raise InputError(f"model must be fitted and have weights, got a {type(model).__name__} without weights")


def match_input_type(X: Any, values: Array) -> Any:
    """Return `values` with the type and column names of `X` if that is a data frame, or else unchanged."""
    if not hasattr(X, "columns"):
        return values
    return type(X)(dict(zip(X.columns, values.T, strict=True)))


def flatten_column_vector(values: ArrayLike) -> Array:
    """Return `values` as an array, with the shape (rows, 1) reduced to (rows,)."""
    array = np.asarray(values)
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_predictions(y: ArrayLike, predicted: ArrayLike) -> tuple[Array, Array]:
    """Return `y` and `predicted` as non-empty arrays of the same shape (rows,). Column vectors are valid."""
    y_true, y_predicted = flatten_column_vector(y), flatten_column_vector(predicted)
    if y_true.ndim != 1 or y_true.shape != y_predicted.shape or not y_true.size:
        raise InputError(
            "y and the predictions must be non-empty and have one value per row, "
            f"got shapes {y_true.shape} and {y_predicted.shape}"
        )
    return y_true, y_predicted


def sample_row_indices(row_count: int, max_count: int) -> Array:
    """Return up to `max_count` sorted row indices, sampled without replacement and with a fixed seed."""
    return np.sort(np.random.default_rng(0).choice(row_count, min(row_count, max_count), replace=False))
