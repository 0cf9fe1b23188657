"""Train MLPs and perceptrons on a table, and adapt them, or a `Network`, as a `Predictor`."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from netlet.data.encoding.target import Target
from netlet.data.frame_conversion import as_series, get_column_type
from netlet.distributed.context import DataSource
from netlet.errors import InputError
from netlet.estimators import encoded_training
from netlet.estimators.encoded import EncodedModel
from netlet.estimators.outputs import (
    compute_outputs,
    is_multilabel_classifier,
    mask_probability_scores,
    predicts_only_labels,
)
from netlet.inspection.evaluation import evaluate_batches
from netlet.metrics.scores import Scores, build_prediction_columns, get_task
from netlet.model_selection.dataset import TabularDataset
from netlet.network.network import Network
from netlet.store.registry import ModelFile
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option
from netlet.utils.typing import Array
from netlet.workflows.adapters.array_input import ArrayModelAdapter, create_estimator
from netlet.workflows.chunked_input import Batch, BatchSource, Columns
from netlet.workflows.dataset_loading import MemoryBudget, load_dataset
from netlet.workflows.options import (
    DATASET_OPTIONS,
    SESSION_OPTIONS,
    PredictOptions,
    TrainOptions,
    reject_unsupported_options,
)
from netlet.workflows.predictor import InputPurpose, Transformer, number_columns
from netlet.workflows.progress import track_stage
from netlet.workflows.results import ColumnSummary, ModelTrainer, TrainingResult
from netlet.workflows.training_session import TrainingSession


def create_supervised_estimator(model_type: str, dataset: TabularDataset, options: TrainOptions) -> Any:
    """Return an unfitted classifier or regressor of `model_type`, as the target of `dataset` requires."""
    is_regression = not dataset.target.classes
    if model_type == "perceptron" and is_regression:
        raise InputError(f"a perceptron supports only classification; see {format_option('task')}")
    return create_estimator(model_type, options, is_regression)


def train_supervised(model_type: str, data_path: str, session: TrainingSession) -> TrainingResult:
    options = session.options
    target_name = options.require_target(model_type)
    needs_all_rows = model_type == "perceptron" or options.settings.get("solver") == "lbfgs"
    if needs_all_rows:
        subject = (
            "the model type perceptron" if model_type == "perceptron" else format_option("solver", "lbfgs")
        )
        reject_unsupported_options(options, DATASET_OPTIONS, subject)
    with session:
        budget = None if needs_all_rows else MemoryBudget(session.memory_limit, one_hot=True)
        dataset, task = load_dataset(data_path, target_name, options, budget)
        estimator = create_supervised_estimator(model_type, dataset, options)
        context = session.execution_context
        if dataset.profile:
            with track_stage("writing shards"):
                split = encoded_training.split_streamed(estimator, dataset, options.seed, context)
        else:
            split = encoded_training.split_in_memory(dataset, options.seed, DataSource(context))
        with track_stage("training"):
            deadline = options.compute_deadline(session.start_time)
            fit, stop_reason = encoded_training.fit_with_holdout(estimator, split, deadline)
        fit.estimator.n_jobs = None  # the file must not depend on the thread count
        model = EncodedModel.from_fit(fit, options.use, options.keep_outliers)
        model_path = session.save_model(model, stop_reason)
    if not model.holdout_scores:
        log_message("there are too few rows for a held-out score")
    columns = ColumnSummary.from_encoder(model.one_hot_encoder.encoder, dataset.missing_counts)
    return TrainingResult(model_type, model, model_path, stop_reason, task, columns)


TRAINER = ModelTrainer(train_supervised, DATASET_OPTIONS | SESSION_OPTIONS)


class EstimatorPredictor(ArrayModelAdapter, Transformer):
    supported_options: Collection[str] = frozenset(
        {"keep", "threshold", "target", "importance", "memory_limit", "read_options"}
    )

    def __init__(self, model_file: ModelFile, options: PredictOptions) -> None:
        super().__init__(model_file, options)
        target = self.encoded_model.target if self.encoded_model else _infer_target(self.estimator)
        self.target = target and replace(target, name=options.target or target.name)
        self._class_count = len(target.classes) if target else 0

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        if self.options.threshold is not None and (
            self.target is None or predicts_only_labels(self.estimator)
        ):
            raise InputError("a threshold requires the probabilities of two classes, and this model has none")
        target_types = None
        if purpose == "evaluate":
            target = self._require_target()
            target_types = {target.name: target.parse_type}
        output_count = self.count_transform_outputs() if purpose == "transform" else self._class_count
        table = self.open_table(data_path, output_count, target_types)
        return lambda: self.iter_batches(table)

    def _require_target(self) -> Target:
        if self.target is None:
            raise InputError("evaluate requires a model of one target, and this one has several")
        if not self.target.name:
            raise InputError(
                f"Missing option {format_option('target')!r}: a model fitted in Python has no target name"
            )
        return self.target

    def predict_encoded(self, features: Array) -> Array:
        if self.target is None:
            predictions = self.estimator.predict(features)
            return np.asarray(predictions.toarray() if issparse(predictions) else predictions)
        return compute_outputs(self.estimator, features, self._class_count if self.encoded_model else 0)

    def predict_columns(self, features: Array) -> Columns:
        outputs = self.predict_encoded(features)
        if self.target is None:
            return number_columns("prediction", outputs)
        columns = build_prediction_columns(self.target.classes, outputs, self.options.threshold)
        return {"prediction": columns["prediction"]} if predicts_only_labels(self.estimator) else columns

    def transform_encoded(self, features: Array) -> Array:
        return np.asarray(self.estimator.hidden_features(features))

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        scores = evaluate_batches(
            ((batch.features, batch.target_values) for batch in batches),
            self._require_target(),
            self.predict_encoded,
            self.encoded_model.baseline if self.encoded_model else None,
            self.feature_sources if self.options.importance else None,
        )
        return mask_probability_scores(self.estimator, scores)

    def describe(self) -> dict[str, Any]:
        metadata = super().describe()
        if self.target:
            metadata["task"] = get_task(self._class_count)
            metadata |= {"target": self.target.name or None, "classes": self.target.classes or None}
        return metadata | {"holdout_scores": self.encoded_model and self.encoded_model.holdout_scores}


def _infer_target(estimator: Any) -> Target | None:
    """Return the unnamed target of a model that was fitted in Python, or None if it has several targets."""
    if isinstance(estimator, Network):
        output_count = int(np.prod(estimator.output_shape))
        if output_count > 1 and getattr(estimator.layers[-1], "activation", None) == "softmax":
            return Target("", "number", tuple(range(output_count)))
        return Target("", "number", ()) if output_count == 1 else None
    if not hasattr(estimator, "classes_"):
        return Target("", "number", ()) if estimator.n_outputs_ == 1 else None
    if is_multilabel_classifier(estimator):
        return None
    classes = as_series(estimator.classes_, "")
    return Target("", get_column_type(classes.dtype), tuple(classes))
