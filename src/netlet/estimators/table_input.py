"""Convert the arguments of `fit` and `score` for the estimators that take raw tables."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length

from netlet.data.encoding.target import Target, reject_numeric_text
from netlet.data.frame_conversion import as_series, get_column_type
from netlet.data.reading import TableLocale, convert_series, find_column, infer_columns
from netlet.errors import InputError, emit_warning
from netlet.model_selection.dataset import TabularDataset
from netlet.utils import containers
from netlet.utils.array_validation import check_unmasked
from netlet.utils.log import redirect_messages, suppress_messages
from netlet.utils.typing import Array


def build_dataset(
    estimator: Any, frame: pl.DataFrame, y: Any, sample_weight: Any, groups: Any, time: Any
) -> TabularDataset:
    """Return the dataset for `estimator.fit`. `groups` and `time` are column names, or a value per row.

    A column that `groups` names is not a feature.
    """
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    values, is_regression = convert_target(y), is_regressor(estimator)
    group_columns = [find_column(groups, frame.columns)] if isinstance(groups, str) else []
    groups, time = _get_row_values(frame, groups, "groups"), _get_row_values(frame, time, "time")
    has_text_target = is_regression and get_column_type(values.dtype) == "text"
    frame, locale = infer_column_types(frame.drop(group_columns), values if has_text_target else None)
    if has_text_target and values.name not in frame.columns:
        with suppress_messages():
            values = convert_series(values, "number", locale)
    with redirect_messages(emit_warning):
        target = Target.for_regression(values) if is_regression else _create_class_target(values)
    return TabularDataset(
        frame,
        target,
        values,
        tuple(estimator.use),
        groups,
        time,
        locale,
        _convert_weights(sample_weight),
        keep_outliers=getattr(estimator, "keep_outliers", False),
    )


def score_outputs(target: Target, locale: TableLocale, y: Any, outputs: Array, sample_weight: Any) -> float:
    """Return the accuracy or the R² of `outputs`, over the rows whose target `y` is not missing.

    `outputs` has the shape (row_count, class_count) for classification, and (row_count, 1) for regression.
    """
    values = convert_target(y)
    if target.parse_type == "number" and get_column_type(values.dtype) == "text":
        with redirect_messages(emit_warning):
            values = convert_series(values, "number", locale)
    y_true = target.encode(values)[0]
    check_consistent_length(outputs, y_true, sample_weight)
    if not (has_target := ~np.isnan(y_true)).any():
        raise InputError("every target value is missing, so there is nothing to score")
    weights = None if sample_weight is None else _convert_weights(sample_weight)[has_target]
    y_true, outputs = y_true[has_target], outputs[has_target]
    if target.classes:
        return float(np.average(y_true == outputs.argmax(axis=1), weights=weights))
    return float(r2_score(y_true, outputs[:, 0], sample_weight=weights))


def convert_target(y: Any) -> pl.Series:
    """Return `y` as a series, which is named "target" unless `y` has a name."""
    name = getattr(y, "name", None)
    if hasattr(y, "iloc") and y.ndim == 1:
        y = y.astype(object) if y.dtype.name == "category" else y  # the labels keep their own type
    elif containers.is_instance(y, "pyarrow", "Array", "ChunkedArray"):
        y = y.to_pylist()
    elif isinstance(y, np.ma.MaskedArray):
        y = np.ma.array(column_or_1d(y.data, warn=True), mask=np.ma.getmaskarray(y).ravel())
    elif not isinstance(y, pl.Series):
        y = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
    return as_series(y, name if name and isinstance(name, str) else "target")


def infer_column_types(
    frame: pl.DataFrame, target_values: pl.Series | None = None
) -> tuple[pl.DataFrame, TableLocale]:
    """Parse text columns as the file reader does, and return the typed frame and its locale.

    `target_values`, a regression target that is text, takes part in the inference of the locale.
    """
    try:
        with redirect_messages(emit_warning):
            return infer_columns(frame, target_values)
    except InputError as error:
        raise InputError(f"{error} (in Python, make the column numbers, dates or a categorical)") from None


def _create_class_target(values: pl.Series) -> Target:
    if values.dtype.is_float():
        check_classification_targets(values.drop_nulls().drop_nans().to_numpy())
    reject_numeric_text(values, "use TabularRegressor, or pass a Polars Categorical to have classes")
    return Target.for_classification(values)


def _convert_weights(sample_weight: Any) -> Any:
    check_unmasked("sample_weight", sample_weight)
    return None if sample_weight is None else np.asarray(sample_weight)


def _get_row_values(frame: pl.DataFrame, name_or_values: Any, parameter_name: str) -> pl.Series | None:
    if isinstance(name_or_values, str):
        return frame[find_column(name_or_values, frame.columns)]
    return None if name_or_values is None else as_series(name_or_values, parameter_name)
