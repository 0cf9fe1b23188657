"""Check the column names of any frame for the estimators that take numeric arrays.

scikit-learn checks only string names, and only those of some containers.
"""

from itertools import zip_longest
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.utils.containers import (
    fill_masked,
    get_column_names,
    is_instance,
    normalize_container,
    should_match_by_name,
)

LABELS_ATTRIBUTE = "_column_labels"
"""Holds the names that `fit` saw if they were not all strings; `feature_names_in_` is then undefined."""


def prepare_input(estimator: Any, X: Any, reset: bool) -> Any:
    """Return `X` in a container that scikit-learn validates correctly, with NaN in masked elements.

    With `reset`, record labels that are not strings. Otherwise raise `InputError` if such labels differ from
    the names that `fit` saw.
    """
    attributes = vars(estimator)
    if reset:
        attributes.pop(LABELS_ATTRIBUTE, None)
    if type(X) is np.ndarray and X.dtype.names is None:
        return X
    X = normalize_container(X)
    is_series = is_instance(X, "pandas", "Series")
    if (names := get_column_names(X)) is None or (is_series and reset):
        return fill_masked(X)
    X = X.to_frame().T if is_series else X
    if is_instance(X, "pandas", "DataFrame"):
        has_string_names = X.columns.inferred_type == "string"
    else:
        has_string_names, X = True, X if is_instance(X, "polars", "DataFrame") else _convert_to_polars(X)
    if reset:
        if has_string_names:
            return X
        attributes[LABELS_ATTRIBUTE] = names
        return X.set_axis(range(len(names)), axis=1)
    string_names, fitted_names = attributes.get("feature_names_in_"), get_fitted_names(estimator)
    if has_string_names and string_names is not None:
        return X  # scikit-learn compares the names
    if not should_match_by_name(fitted_names, names):
        return X if has_string_names else X.set_axis(range(len(names)), axis=1)
    expected, actual = list(map(str, fitted_names)), list(map(str, names))
    if expected != actual:
        index, pair = next((i, p) for i, p in enumerate(zip_longest(expected, actual)) if p[0] != p[1])
        raise InputError(
            "The feature names should match those that were passed during fit, in the same order: "
            f"column {index} must be {pair[0]!r}, got {pair[1]!r}"
        )
    return X.to_numpy() if string_names is None else X.set_axis(actual, axis=1)


def get_fitted_names(estimator: Any) -> Any:
    """Return the column names that `fit` saw, or None."""
    return vars(estimator).get("feature_names_in_", vars(estimator).get(LABELS_ATTRIBUTE))


def _convert_to_polars(X: Any) -> Any:
    from netlet.data.frame_conversion import as_frame  # arrays and pandas frames need no Polars import

    return as_frame(X)
