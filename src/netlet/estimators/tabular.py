"""`TabularClassifier` and `TabularRegressor`, the scikit-learn estimators for raw tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from netlet import store
from netlet.data.fork_proxy import fork_safe
from netlet.data.frame_conversion import as_frame, get_columns
from netlet.data.reading.column_names import get_positional_name
from netlet.distributed.context import open_data_source
from netlet.errors import InputError, emit_warning
from netlet.estimators.sklearn_compat import NetletEstimator
from netlet.estimators.table_input import build_dataset, convert_target, score_outputs
from netlet.models.table.config import COVERAGE, REPEATS, TableConfig
from netlet.models.table.evaluation import Evaluation
from netlet.models.table.model import TableModel
from netlet.models.table.training import train_table_model
from netlet.utils import containers
from netlet.utils.atomic_write import StrPath
from netlet.utils.config_fields import (
    copy_parameter,
    declare_random_state,
    document_parameters,
)
from netlet.utils.log import redirect_messages
from netlet.utils.random import derive_seed
from netlet.utils.typing import ClassWeight


@dataclass(repr=False, eq=False, kw_only=True)
class _BaseTabular(NetletEstimator):
    """The base class of `TabularClassifier` and `TabularRegressor`."""

    _kind: ClassVar[str]

    n_networks: int | None = copy_parameter(TableConfig, "n_networks")
    time_limit: float | None = copy_parameter(TableConfig, "time_limit")
    use: tuple[str, ...] = copy_parameter(TableConfig, "use")
    n_jobs: int | None = copy_parameter(TableConfig, "n_jobs")
    random_state: Any = declare_random_state()

    @fork_safe
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        client: Any = None,
        scratch: StrPath | None = None,
    ) -> Self:
        """Fit to a pandas or Polars frame, or an array. Ctrl-C keeps the partly trained model.

        `groups` keeps the rows of each group in one cross-validation fold, and `time` computes the holdout
        score on the latest rows. Each is an array with one value per row, or a column name. A column that
        `groups` names is not a feature. With a Dask `client`, the workers train on shards that are written
        to the shared directory `scratch`.
        """
        start_time = monotonic()
        self._check_parameters()
        X = containers.normalize_container(X)
        if containers.is_instance(X, "pandas", "Series"):
            raise InputError("X must be a table, got a pandas Series. Reshape your data with X.to_frame()")
        frame, labels = as_frame(self._check_unnamed_input(X)), containers.get_column_names(X)
        names, has_default_names = frame.columns, containers.has_default_names(labels)
        dataset = build_dataset(self, frame, y, sample_weight, groups, time)
        parameters = self.get_params()
        seed = derive_seed(parameters.pop("random_state"), bit_count=31)
        with open_data_source(client, scratch) as source, redirect_messages(emit_warning):
            config = TableConfig(**parameters, seed=seed)
            model, stop_reason, _ = train_table_model(dataset, config, source, start_time)
        self._set_fitted_attributes(
            model, None if labels is None or has_default_names else names, has_default_names
        )
        stop_reason.raise_if_interrupted()
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return predictions of shape (n_samples,).

        Columns are matched by name. `X` may also be a dict of one row, which has the lowest latency.
        """
        return self._get_model().predict(self._align_columns(X))

    @fork_safe
    def _compute_score(self, X: Any, y: Any, sample_weight: Any) -> float:
        model = self._get_model()
        outputs = model.compute_outputs(self._align_columns(X))
        return score_outputs(model.target, model.encoder.locale, y, outputs, sample_weight)

    def evaluate(self, X: Any, y: Any) -> dict[str, Any]:
        """Return the metrics of `netlet evaluate --json` for these rows."""
        return self._get_model().evaluate(self._align_columns(X), convert_target(y))

    def importance(
        self, X: Any, y: Any, repeats: int = REPEATS, seed: int = TableConfig.seed
    ) -> dict[str, float]:
        """Return the permutation feature importances, largest first.

        Each is the increase in log loss or RMSE on these rows when that column is shuffled.
        """
        return self._get_model().importance(self._align_columns(X), convert_target(y), repeats, seed)

    @fork_safe
    def report(self, X: Any, y: Any, path: StrPath) -> None:
        """Write the HTML report of `netlet report` for these rows, which should not be training rows."""
        from netlet.report import write_report

        model = self._get_model()
        frame = as_frame(self._align_columns(X), model.encoder.input_names)
        write_report(path, Evaluation.from_model(model, frame, convert_target(y)), frame, "the given table")

    def _set_fitted_attributes(
        self, model: TableModel, names: list[str] | None, has_default_names: bool
    ) -> None:
        model.notify = emit_warning
        self.model_, self._has_default_names = model, has_default_names
        self.holdout_scores_ = model.holdout_scores
        self.left_out_ = model.encoder.dropped_columns
        self.n_features_in_ = len(names or model.encoder.input_names)
        if names:
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.target.classes:
            self.classes_ = containers.make_label_array(model.target.classes)

    def _get_model(self) -> TableModel:
        if not hasattr(self, "model_"):  # scikit-learn's check takes as long as a prediction
            check_is_fitted(self)
        self.model_.n_jobs = self.n_jobs
        return self.model_

    def _check_unnamed_input(self, X: Any) -> Any:
        """Apply scikit-learn's shape checks to an `X` that has no column names. Any dtype is accepted."""
        if containers.get_column_names(X) is not None:
            return X
        X = containers.stack_rows(X)
        array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        return X if isinstance(X, np.ma.MaskedArray) else array

    def _align_columns(self, X: Any) -> Any:
        """Return `X` under the encoder's column names. If either has no names, match by position."""
        names = getattr(self, "feature_names_in_", None)
        if type(X) is dict and names is not None:
            return X
        X = containers.normalize_container(X)
        labels = containers.get_column_names(X)
        if self._has_default_names and containers.should_match_by_name(range(self.n_features_in_), labels):
            positional_names = {
                str(index): get_positional_name(index) for index in range(self.n_features_in_)
            }
            return {positional_names.get(name, name): values for name, values in get_columns(X).items()}
        first_row = X[0] if containers.is_record_list(X) else X
        is_keyed = isinstance(first_row, Mapping) and labels and isinstance(labels[0], str)
        if is_keyed or containers.should_match_by_name(names, labels):
            return X
        columns = get_columns(self._check_unnamed_input(X))
        if len(columns) != self.n_features_in_:
            raise InputError(
                f"X has {len(columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return dict(
            zip(self.model_.encoder.input_names if names is None else names, columns.values(), strict=True)
        )

    def get_state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Return the table model's state plus the key "estimator", so that it also loads as a table model."""
        settings, arrays = self._get_model().get_state()
        parameters = {name: _convert_to_json(value) for name, value in self.get_params().items()}
        names = getattr(self, "feature_names_in_", None)
        estimator = {
            "parameters": parameters,
            "names": _convert_to_json(names),
            "default_names": self._has_default_names,
        }
        return settings | {"estimator": estimator}, arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        model = TableModel.from_state(settings, arrays)
        parameters, names = dict(settings["estimator"]["parameters"]), settings["estimator"]["names"]
        parameters["use"] = tuple(parameters["use"])
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        if bool(model.target.classes) != issubclass(cls, ClassifierMixin):
            raise ValueError(f"{cls.__name__} cannot load a model trained for {model.task}")
        if names is not None and not set(model.encoder.input_names) <= set(names):
            raise ValueError("the feature names do not match the encoder's columns")
        estimator = cls(**parameters)
        estimator._check_parameters()
        estimator._set_fitted_attributes(model, names, settings["estimator"].get("default_names") is True)
        return estimator

    def save(self, path: StrPath) -> None:
        """Save the fitted estimator to one file, which `netlet.load` and the command line both open."""
        store.write(path, self._kind, *self.get_state())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


@document_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class TabularClassifier(ClassifierMixin, _BaseTabular):  # type: ignore[misc]
    """Classifier for raw tables with numeric, categorical, boolean and date columns, and missing values.

    Fitted attributes: `holdout_scores_`, `left_out_` (the reason for each dropped column), `model_` (the
    `TableModel`), `n_features_in_`, and `feature_names_in_` if the columns have names.
    `classes_` holds the sorted labels.
    """

    _kind = "tabular-classifier"

    class_weight: ClassWeight = copy_parameter(TableConfig, "class_weight")

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return class probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._get_model().predict_proba(self._align_columns(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over the rows whose target is not missing."""
        return self._compute_score(X, y, sample_weight)


@document_parameters
@dataclass(repr=False, eq=False, kw_only=True)
class TabularRegressor(RegressorMixin, _BaseTabular):  # type: ignore[misc]
    """Regressor for raw tables with numeric, categorical, boolean and date columns, and missing values.

    Fitted attributes: `holdout_scores_`, `left_out_` (the reason for each dropped column), `model_` (the
    `TableModel`), `n_features_in_`, and `feature_names_in_` if the columns have names.
    """

    _kind = "tabular-regressor"

    keep_outliers: bool = copy_parameter(TableConfig, "keep_outliers")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² over the rows whose target is not missing."""
        return self._compute_score(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = COVERAGE) -> NDArray[np.float64]:
        """Return the lower and upper bounds of prediction intervals, of shape (n_samples, 2).

        `coverage` is the expected fraction of new rows whose target lies in its interval.
        """
        return self._get_model().predict_interval(self._align_columns(X), coverage)


def _convert_to_json(value: Any) -> Any:
    """Convert a parameter for JSON. A generator becomes None, and a dict pairs, since keys may be numbers."""
    if isinstance(value, dict | list | tuple | np.ndarray):
        return [_convert_to_json(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value.item() if isinstance(value, np.generic) else value
