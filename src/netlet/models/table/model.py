"""The trained table model: prediction, evaluation and serialization."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from netlet import store
from netlet.data.encoding.encoder import Encoder, Matrix
from netlet.data.encoding.target import Label, Target, report_unseen_classes
from netlet.data.fork_proxy import fork_safe
from netlet.data.frame_conversion import as_series, get_column_type
from netlet.data.reading import convert_series, find_column
from netlet.errors import DataShiftWarning, InputError, NetletWarning, emit_warning
from netlet.inspection.column_dependence import compute_column_dependence
from netlet.inspection.evaluation import evaluate_batches
from netlet.inspection.partial_dependence import MAX_AVERAGED_ROW_COUNT, PartialDependence
from netlet.inspection.permutation_importance import compute_permutation_importance
from netlet.metrics.scores import Scores, get_task, select_predictions
from netlet.model_selection.dataset import find_labeled_rows
from netlet.models.table.config import COVERAGE, REPEATS, TableConfig
from netlet.models.table.ensemble import Ensemble
from netlet.models.table.intervals import ResidualQuantiles
from netlet.store.pickling import reduce_model
from netlet.utils.atomic_write import StrPath
from netlet.utils.formatting import format_score_rows, format_truncated_list
from netlet.utils.html_repr import render_summary
from netlet.utils.log import MessageCallback, forward_messages, get_message_handler, redirect_messages
from netlet.utils.typing import Array, FloatArray, Task


@dataclass
class TableModel:
    """An encoder, an ensemble and its out-of-fold scores. `training.train_table_model` creates one.

    `data` is a data frame, a dict of columns, a dict or Series of one row, a list of such rows, or an
    array with the training columns in their original order. Prediction is thread-safe.
    """

    encoder: Encoder
    target: Target
    ensemble: Ensemble
    baseline: FloatArray  # the class frequencies or the mean of the training targets
    holdout_scores: Scores
    residuals: ResidualQuantiles | None  # for regression
    n_jobs: int | None = None  # this and `notify` belong to the process, and are not saved
    notify: MessageCallback | None = None  # receives the messages of prediction, in place of the logger

    @property
    def task(self) -> Task:
        return get_task(len(self.target.classes))

    def compute_outputs(self, data: Any) -> FloatArray:
        """Return probabilities of shape (row_count, class_count), or predictions of shape (row_count, 1)."""
        return self.predict_encoded(self._encode(data))

    def predict_encoded(self, features: Matrix) -> FloatArray:
        """Return the outputs for `features`, a result of `encoder.encode`."""
        if not len(features):
            return np.empty((0, len(self.baseline)))
        return self.ensemble.predict(features, n_jobs=self.n_jobs)

    def select_predictions(self, outputs: FloatArray, threshold: float | None = None) -> Array:
        """Convert `outputs` to predictions. `threshold` applies to the second of two classes."""
        return select_predictions(self.target.classes, outputs, threshold)

    def compute_intervals(self, outputs: FloatArray, coverage: float) -> FloatArray:
        """Return the prediction intervals around regression `outputs`, with shape (row_count, 2)."""
        if self.residuals is None:
            raise InputError(
                "prediction intervals require a regression model, but this model predicts classes"
            )
        return self.residuals.compute_intervals(outputs[:, 0], coverage)

    def predict(self, data: Any) -> Array:
        """Return the predicted labels or values, with shape (row_count,)."""
        return self.select_predictions(self.compute_outputs(data))

    def predict_proba(self, data: Any) -> FloatArray:
        """Return probabilities of shape (row_count, class_count), in the order of `target.classes`."""
        if not self.target.classes:
            raise InputError("predict_proba requires a classification model, but task='regression'")
        return self.compute_outputs(data)

    def predict_interval(self, data: Any, coverage: float = COVERAGE) -> FloatArray:
        """Return lower and upper bounds, of shape (row_count, 2), for the probability `coverage`."""
        return self.compute_intervals(self.compute_outputs(data), coverage)

    @fork_safe
    def evaluate(self, data: Any, y: Any) -> Scores:
        """Return all scores for the rows whose target `y` is not missing. An unseen class is an error."""
        batch = self._encode(data), self.parse_target(y)
        with forward_messages(self.notify):
            return evaluate_batches([batch], self.target, self.predict_encoded, self.baseline)

    @fork_safe
    def importance(
        self, data: Any, y: Any, repeats: int = REPEATS, seed: int = TableConfig.seed
    ) -> dict[str, float]:
        """Return each column's permutation importance, in log loss or RMSE, on unseen rows."""
        X, y_true, labels = self.encode_labeled_rows(data, y)
        if labels:
            is_trained_class = y_true < len(self.target.classes)
            X, y_true = X[is_trained_class], y_true[is_trained_class]
        return compute_permutation_importance(
            self.predict_encoded, self.task, X, y_true, self.encoder.source_columns, repeats, seed
        )

    @fork_safe
    def compute_partial_dependence(self, data: Any, column: str | int) -> PartialDependence:
        """Return the partial dependence on `column`, a name or an index, over the rows of `data`."""
        names = self.encoder.input_names
        name = names[column] if isinstance(column, int) and column < len(names) else str(column)
        X = self._encode(data)
        X = X[np.random.default_rng(0).permutation(len(X))]
        name = find_column(name, self.encoder.column_types)
        return compute_column_dependence(self.predict_encoded, X, MAX_AVERAGED_ROW_COUNT, self.encoder, name)

    def _encode(self, data: Any) -> Matrix:
        with redirect_messages(self.handle_message if self.notify else get_message_handler()):
            return self.encoder.encode(data, check_shift=True)

    def handle_message(self, message: str, category: type[NetletWarning]) -> None:
        """Pass a message of prediction to `notify`. Shifted input is always a Python warning."""
        if category is DataShiftWarning or self.notify is None:
            emit_warning(message, category)
        else:
            self.notify(message)

    def _repr_html_(self) -> str:
        properties = {
            "Target": self.target.name,
            "Classes": format_truncated_list(map(str, self.target.classes)),
            "Columns": format_truncated_list(self.encoder.column_types),
            "Dropped columns": format_truncated_list(self.encoder.dropped_columns),
            "Networks": len(self.ensemble.networks),
        }
        header = [f"{self.holdout_scores['rows']:,} held-out rows", "Model", "95% margin", "Baseline"]
        properties = {name: value for name, value in properties.items() if value}
        return render_summary(
            f"Table model for {self.task}", properties, header, format_score_rows(self.holdout_scores)
        )

    def parse_target(self, y: Any) -> pl.Series:
        """Return `y` as a series. Regression targets in text, such as `12%`, are parsed as in training."""
        values = as_series(y, self.target.name)
        if self.target.parse_type == "number" and get_column_type(values.dtype) == "text":
            with forward_messages(self.notify):
                return convert_series(values, "number", self.encoder.locale)
        return values

    def encode_labeled_rows(self, data: Any, y: Any) -> tuple[Matrix, Array, list[Label]]:
        """Return the encoded rows that have a target, their targets, and the labels (unseen last)."""
        X = self._encode(data)
        y_true, labels = self.target.encode(self.parse_target(y))
        with forward_messages(self.notify):
            is_labeled = find_labeled_rows(y_true, len(X))
            report_unseen_classes(labels[len(self.target.classes) :])
        return X[is_labeled], y_true[is_labeled].astype(np.intp if labels else np.float64), labels

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON settings and the arrays of a model file."""
        ensemble, weights = self.ensemble.get_state()
        settings = {
            "encoder": self.encoder.get_state(),
            "target": self.target.get_state(),
            "ensemble": ensemble,
            "holdout_scores": self.holdout_scores,
        }
        arrays = {"baseline": self.baseline} | {f"ensemble/{name}": array for name, array in weights.items()}
        if self.residuals:
            arrays |= self.residuals.to_arrays()
        return json.loads(json.dumps(settings)), arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Validate and invert a result of `get_state`."""
        # JSON can hold an unpaired surrogate, which Polars rejects; encoding it raises here.
        json.dumps(settings, ensure_ascii=False).encode()
        encoder, target = Encoder.from_state(settings["encoder"]), Target.from_state(settings["target"])
        weights = {name.partition("/")[2]: a for name, a in arrays.items() if name.startswith("ensemble/")}
        ensemble = Ensemble.from_state(settings["ensemble"], weights)
        baseline = arrays["baseline"].astype(np.float64)
        if ensemble.cardinalities != encoder.cardinalities or ensemble.class_count != len(target.classes):
            raise ValueError("the networks do not match the encoder's features or the target's classes")
        if baseline.shape != (len(target.classes) or 1,) or not np.isfinite(baseline).all():
            raise ValueError("the baseline must have one finite value for each output")
        residuals = None
        if not target.classes:
            residuals = ResidualQuantiles.from_arrays(arrays, settings["holdout_scores"]["rows"])
        return cls(encoder, target, ensemble, baseline, dict(settings["holdout_scores"]), residuals)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_model(self, "table", n_jobs=self.n_jobs, notify=self.notify)

    def save(self, path: StrPath) -> None:
        store.write(path, "table", *self.get_state())
