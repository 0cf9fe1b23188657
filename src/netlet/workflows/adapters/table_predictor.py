"""The `Predictor` of the table model."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from netlet.inspection.evaluation import evaluate_batches
from netlet.metrics.scores import Scores, build_prediction_columns
from netlet.models.table.model import TableModel
from netlet.store.registry import ModelFile
from netlet.utils.typing import Array
from netlet.workflows.chunked_input import Batch, BatchSource, ChunkedInput, Columns, InputSchema
from netlet.workflows.options import PredictOptions
from netlet.workflows.predictor import InputPurpose, Predictor


class TablePredictor(Predictor):
    supported_options: Collection[str] = frozenset(
        {"keep", "interval", "threshold", "target", "importance", "memory_limit", "read_options"}
    )

    def __init__(self, model_file: ModelFile, options: PredictOptions) -> None:
        self.model_file, self.options = model_file, options
        self.model: TableModel = model_file.model
        self.model.n_jobs = options.jobs
        self.target = replace(self.model.target, name=options.target or self.model.target.name)

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        encoder = self.model.encoder
        table = ChunkedInput(
            data_path,
            InputSchema(encoder.column_types, encoder.locale),
            len(encoder.cardinalities) + len(self.model.baseline),
            self.options,
            {self.target.name: self.target.parse_type} if purpose == "evaluate" else None,
        )
        return lambda: (table.create_batch(frame, X) for frame, X in table.iter_encoded(encoder))

    def predict_encoded(self, features: Array) -> Array:
        return self.model.predict_encoded(features)

    def predict_columns(self, features: Array) -> Columns:
        outputs = self.predict_encoded(features)
        columns = build_prediction_columns(self.target.classes, outputs, self.options.threshold)
        if self.options.interval is not None:
            columns["lower"], columns["upper"] = self.model.compute_intervals(
                outputs, self.options.interval
            ).T
        return columns

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        return evaluate_batches(
            ((batch.features, batch.target_values) for batch in batches),
            self.target,
            self.predict_encoded,
            self.model.baseline,
            self.model.encoder.source_columns if self.options.importance else None,
        )

    def describe(self) -> dict[str, Any]:
        return {
            "task": self.model.task,
            "target": self.model.target.name,
            "classes": self.model.target.classes or None,
            "networks": len(self.model.ensemble.networks),
            "columns": self.model.encoder.column_types,
            "holdout_scores": self.model.holdout_scores,
        }
