"""Pass table columns to a model of numeric arrays: through its saved encoder, or unchanged."""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
import polars as pl

from netlet.data.encoding.encoder import MAX_FEATURE_MAGNITUDE
from netlet.data.encoding.shift import DistributionProfile, MonitoredFeature, ShiftDetector, ShiftMonitor
from netlet.data.reading import ColumnType, TableLocale, convert_series, find_column
from netlet.data.reading.column_names import get_positional_name
from netlet.errors import InputError
from netlet.estimators.encoded import EncodedModel
from netlet.estimators.feature_names import get_fitted_names
from netlet.network.network import Network
from netlet.store.registry import MODEL_SPECS, ModelFile
from netlet.utils.containers import has_default_names
from netlet.utils.formatting import format_truncated_list
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array
from netlet.workflows.chunked_input import Batch, ChunkedInput, InputSchema
from netlet.workflows.options import PredictOptions, TrainOptions, create_unsupported_error

_HIDDEN_PARAMETERS = ("n_jobs", "verbose", "warm_start")  # they do not describe a trained model


class ArrayModelAdapter:
    """The base of the predictors whose `estimator` takes numeric arrays. It may also be a `Network`."""

    def __init__(self, model_file: ModelFile, options: PredictOptions) -> None:
        self.model_file, self.options = model_file, options
        model = model_file.model
        self.encoded_model = model if isinstance(model, EncodedModel) else None
        self.estimator: Any = model.estimator if self.encoded_model else model
        is_network = isinstance(model, Network)
        self.feature_count: int = (
            math.prod(model.input_shape) if is_network else self.estimator.n_features_in_
        )
        self._column_names: list[str] | None = None  # of a model that has no encoder
        self._training_profile: DistributionProfile | None = None  # likewise
        if self.encoded_model:
            encoder = self.encoded_model.one_hot_encoder.encoder
            self.schema = InputSchema(encoder.column_types, encoder.locale)
        else:
            self._column_names = self._get_column_names()
            column_types: dict[str, ColumnType] = dict.fromkeys(self._column_names or (), "number")
            self.schema = InputSchema(column_types or None, TableLocale.from_state(model_file.settings))
            if "profile" in model_file.settings:
                self._training_profile = DistributionProfile.from_state(
                    model_file.settings["profile"], self.feature_count
                )
            if "feature_names_in_" in vars(model):  # names are matched here, and the estimator gets arrays
                self.estimator = copy(model)
                del self.estimator.feature_names_in_
        self.estimator.n_jobs = options.jobs

    def _get_column_names(self) -> list[str] | None:
        names = get_fitted_names(self.estimator)
        if names is None or ("feature_names_in_" not in vars(self.estimator) and has_default_names(names)):
            return None
        if not len(names) == len(set(names)) == self.feature_count:
            raise ValueError("the column names do not match the inputs")
        return list(map(str, names))

    @property
    def feature_sources(self) -> list[str]:
        """The name of the source column of each feature."""
        if self.encoded_model:
            return self.encoded_model.one_hot_encoder.source_columns
        return self._column_names or [get_positional_name(index) for index in range(self.feature_count)]

    def transform_encoded(self, features: Array) -> Array:
        return np.asarray(self.estimator.transform(features))

    def count_transform_outputs(self) -> int:
        return self.transform_encoded(np.zeros((1, self.feature_count))).size

    def open_table(
        self, data_path: str, output_count: int, target_types: Mapping[str, ColumnType] | None = None
    ) -> ChunkedInput:
        return ChunkedInput(
            data_path, self.schema, self.feature_count + output_count, self.options, target_types
        )

    def iter_batches(
        self, table: ChunkedInput, allow_nan: bool = False, report_missing: bool = False
    ) -> Iterator[Batch]:
        """Yield the batches of `table`. With `report_missing`, many missing values count as a data shift."""
        if self.encoded_model:
            one_hot_encoder = self.encoded_model.one_hot_encoder
            chunks = (
                (frame, one_hot_encoder.expand(X)) for frame, X in table.iter_encoded(one_hot_encoder.encoder)
            )
        else:
            chunks = (
                (frame, convert_to_matrix(self._select_inputs(frame, table), allow_nan, row_offset))
                for frame, row_offset in table.iter_frames()
            )
        monitor = self._training_profile and ShiftMonitor(
            ShiftDetector(self._training_profile, list_monitored_features(self.feature_sources))
        )
        for frame, X in chunks:
            if not frame.height:
                raise InputError(f"{table.reader.name} has no rows")
            if monitor:
                monitor.update(X)
            yield table.create_batch(frame, X)
        if monitor:
            monitor.report(check_missing=report_missing)

    def _select_inputs(self, frame: pl.DataFrame, table: ChunkedInput) -> pl.DataFrame:
        if self.schema.column_types is None:
            self._column_names = self._match_by_position(table.drop_raw_copies(frame), table)
        if missing_names := [repr(name) for name in self.feature_sources if name not in frame.columns]:
            raise InputError(f"the data is missing required columns: {format_truncated_list(missing_names)}")
        return frame[self.feature_sources]

    def _match_by_position(self, frame: pl.DataFrame, table: ChunkedInput) -> list[str]:
        """Return the names of the input columns. Kept columns are inputs only if the count then matches."""
        inputs = frame.drop(find_column(name, frame.columns, "target column") for name in table.target_types)
        if inputs.width != self.feature_count:
            inputs = inputs.drop(
                {find_column(name, frame.columns) for name in table.kept_names}, strict=False
            )
        if inputs.width != self.feature_count:
            raise InputError(
                f"the model was fitted to {self.feature_count:,} unnamed columns, and the data has "
                f"{inputs.width:,}; a column that {format_option('keep')} or {format_option('target')} "
                "names is not counted"
            )
        return inputs.columns

    def describe(self) -> dict[str, Any]:
        metadata = {
            "class": type(self.estimator).__name__,
            "columns": self.schema.column_types,
            "inputs": self.feature_count,
        }
        if isinstance(self.estimator, Network):
            return metadata | {"layers": self.estimator.summary().splitlines()}
        parameters = self.estimator.get_params(deep=False)
        settings = {name: value for name, value in parameters.items() if name not in _HIDDEN_PARAMETERS}
        return metadata | {"settings": settings}


def list_monitored_features(column_names: list[str]) -> list[MonitoredFeature]:
    """Describe, for shift detection, a matrix that holds the values of these columns unchanged."""
    return [MonitoredFeature(name, index, 0.0) for index, name in enumerate(column_names)]


def convert_to_matrix(frame: pl.DataFrame, allow_nan: bool, row_offset: int = 0) -> Array:
    """Return the values of `frame` as float64. `row_offset` is added to the row number in an error.

    With `allow_nan`, a missing value is NaN and infinity is clipped. Otherwise either raises `InputError`.
    """
    columns = [series if series.dtype.is_numeric() else convert_series(series, "number") for series in frame]
    X = pl.DataFrame([series.cast(pl.Float64) for series in columns]).to_numpy(order="c")
    if allow_nan:
        return np.where(np.isinf(X), np.copysign(MAX_FEATURE_MAGNITUDE, X), X) if np.isinf(X).any() else X
    if (is_invalid := ~np.isfinite(X)).any():
        row, column = divmod(int(is_invalid.argmax()), X.shape[1])
        problem = "missing" if np.isnan(X[row, column]) else "infinite"
        raise InputError(
            f"column {frame.columns[column]!r} is {problem} in row {row_offset + row + 1:,}, "
            "but the model requires a finite number"
        )
    return X


def create_estimator(model_type: str, options: TrainOptions, is_regression: bool = False) -> Any:
    """Return an unfitted estimator of `model_type`, with the seed and hyperparameters in `options`."""
    if options.seed >= 2**32:
        raise InputError(f"the seed must be from 0 to 2**32 - 1, got {options.seed}")
    estimator_class = MODEL_SPECS[model_type].resolve_parameter_classes()[-1 if is_regression else 0]
    estimator = estimator_class(random_state=options.seed, n_jobs=options.jobs)
    parameters: dict[str, Any] = {"class_weight": options.class_weight} if options.class_weight else {}
    parameters.update(options.settings)
    if unknown_names := [name for name in parameters if name not in estimator.get_params()]:
        raise create_unsupported_error(unknown_names[0], estimator_class.__name__)
    return estimator.set_params(**parameters)
