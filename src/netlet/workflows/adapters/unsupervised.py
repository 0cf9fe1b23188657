"""Train and evaluate the models that have no target: autoencoders and energy models."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict

import numpy as np
import polars as pl

from netlet.data.encoding.column_filter import get_exclusion_reason
from netlet.data.encoding.shift import DistributionProfile
from netlet.data.frame_conversion import count_missing_values, get_column_type
from netlet.data.outliers.limits import FeatureLimits
from netlet.data.outliers.messages import report_replaced_values
from netlet.data.reading import Pieces, TableLocale, find_column
from netlet.errors import InputError
from netlet.estimators.encoded import EncodedModel
from netlet.estimators.encoded_training import EncodedFit, encode_unlabeled_rows
from netlet.estimators.fitting import fit_and_log
from netlet.metrics.confidence import Z_95
from netlet.metrics.scores import Scores
from netlet.metrics.streaming import RunningMoments
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array, IndexArray
from netlet.workflows.adapters.array_input import convert_to_matrix, create_estimator, list_monitored_features
from netlet.workflows.chunked_input import Batch
from netlet.workflows.options import TrainOptions
from netlet.workflows.progress import track_stage
from netlet.workflows.results import ColumnSummary, ModelTrainer, TrainingResult
from netlet.workflows.training_session import TrainingSession


def train_unsupervised(model_type: str, data_path: str, session: TrainingSession) -> TrainingResult:
    """Train on the raw numbers. An autoencoder gets an encoder if there is text or a missing value."""
    options = session.options
    estimator = create_estimator(model_type, options)
    frame, locale = _read_inputs(model_type, data_path, options)
    forced_names = {find_column(name, frame.columns) for name in options.use}
    exclusions = {
        series.name: reason
        for series in frame
        if series.name not in forced_names and (reason := get_exclusion_reason(series))
    }
    inputs = frame.drop(exclusions)
    if not inputs.width:
        raise InputError("no usable feature column")

    features = None
    non_numeric_names = [
        series.name for series in inputs if get_column_type(series.dtype) not in ("number", "boolean")
    ]
    if model_type == "autoencoder" and (non_numeric_names or any(series.has_nulls() for series in inputs)):
        features, X = encode_unlabeled_rows(frame, options.use, locale)
        row_indices = np.arange(len(X))
    elif non_numeric_names:
        names = format_truncated_list(map(repr, non_numeric_names))
        raise InputError(
            f"the model type {model_type} requires numbers; exclude with {format_option('drop')}: {names}"
        )
    else:
        if exclusions:
            reasons = format_truncated_list(f"{name!r} is {reason}" for name, reason in exclusions.items())
            log_message(f"dropped columns: {reasons}")
        X, row_indices = _drop_incomplete_rows(convert_to_matrix(inputs, allow_nan=True))
    # A model with binary units raises an error for a value outside their range instead.
    has_real_units = (
        model_type in ("autoencoder", "gaussian-rbm") or getattr(estimator, "visible", None) == "gaussian"
    )
    if has_real_units and getattr(estimator, "loss", None) != "cross_entropy":
        X = _replace_outliers(X, features.source_columns if features else inputs.columns, row_indices)
    with track_stage("training"):
        stop_reason = fit_and_log(options.compute_deadline(session.start_time), estimator, X)

    for component in (estimator, *getattr(estimator, "rbms_", ())):
        component.n_jobs = None  # the file must not depend on the thread count
    model, columns = estimator, None
    if features:
        model = EncodedModel.from_fit(EncodedFit(features, estimator), options.use)
        columns = ColumnSummary.from_encoder(features.encoder, count_missing_values(frame))
    else:
        estimator.feature_names_in_ = np.array(inputs.columns, object)
        profile = (
            DistributionProfile.fit(X, list_monitored_features(inputs.columns)) if has_real_units else None
        )
        estimator.table_metadata = ({"profile": asdict(profile)} if profile else {}) | locale.get_state()
    model_path = session.save_model(model, stop_reason)
    return TrainingResult(
        model_type, model, model_path, stop_reason, columns=columns, data_shape=(len(X), inputs.width)
    )


TRAINER = ModelTrainer(train_unsupervised, {"target", "drop", "use", "read_options"})


def _read_inputs(model_type: str, data_path: str, options: TrainOptions) -> tuple[pl.DataFrame, TableLocale]:
    """Return the table without the columns that `options.drop` and `options.target` name, and its locale."""
    dropped_names = (*options.drop, options.target) if options.target else options.drop
    text_names = (*options.read_options.get("text", ()), *dropped_names)
    reader = Pieces(data_path, None, **{**options.read_options, "text": text_names})
    frame = reader.read_all()
    frame = frame.drop({find_column(name, frame.columns) for name in dropped_names})
    if options.target:
        log_message(f"dropped {options.target!r}: the model type {model_type} has no target")
    return frame, reader.style


def _replace_outliers(X: Array, column_names: list[str], row_indices: IndexArray) -> Array:
    """Replace outliers as the estimator would, and report them by the table's column names and rows."""
    if (limits := FeatureLimits.find_in_array(X)) is None:
        return X
    rows, columns = np.nonzero(limits.get_outlier_mask(X))
    report_replaced_values([column_names[column] for column in np.unique(columns)], row_indices[rows])
    return np.asarray(limits.replace_outliers(X))


def _drop_incomplete_rows(X: Array) -> tuple[Array, IndexArray]:
    """Return the rows of `X` that contain no NaN, and their indices."""
    is_complete = ~np.isnan(X).any(axis=1)
    _report_incomplete_rows(int(np.count_nonzero(is_complete)), len(X))
    return X if is_complete.all() else X[is_complete], np.flatnonzero(is_complete)


def _report_incomplete_rows(complete_count: int, row_count: int) -> None:
    if not complete_count:
        raise InputError("every row has a missing value, and this model type requires complete rows")
    if complete_count < row_count:
        log_message(f"dropped {row_count - complete_count:,} of {row_count:,} rows with missing values")


def average_row_metrics(
    batches: Iterable[Batch],
    compute_metrics: Callable[[Array], Mapping[str, Array]],
    get_shared_error: Callable[[str], float] = lambda name: 0.0,
) -> Scores:
    """Return the mean of each per-row metric over the complete rows, with its 95% margin.

    `get_shared_error` gives the standard error of an estimate that is common to all rows of a metric.
    """
    moments: dict[str, RunningMoments] = defaultdict(RunningMoments)
    complete_count = row_count = 0
    for batch in batches:
        X = batch.features[~np.isnan(batch.features).any(axis=1)]
        complete_count, row_count = complete_count + len(X), row_count + len(batch.features)
        for name, values in (compute_metrics(X) if len(X) else {}).items():
            moments[name].add(values)
    _report_incomplete_rows(complete_count, row_count)
    scores: Scores = {"rows": complete_count}
    for name, metric in moments.items():
        variance_of_mean = metric.variance / (complete_count - 1) if complete_count > 1 else np.nan
        margin = Z_95 * np.sqrt(variance_of_mean + get_shared_error(name) ** 2)
        scores[name] = metric.mean
        scores[f"{name}_margin"] = float(margin) if np.isfinite(margin) else None
    return scores
