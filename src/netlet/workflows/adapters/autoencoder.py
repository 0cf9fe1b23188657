"""The `Predictor` of an autoencoder, whose prediction is an anomaly score."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from netlet.metrics.scores import Scores
from netlet.utils.log import log_message
from netlet.utils.typing import Array
from netlet.workflows.adapters.array_input import ArrayModelAdapter
from netlet.workflows.adapters.unsupervised import average_row_metrics
from netlet.workflows.chunked_input import Batch, BatchSource, Columns
from netlet.workflows.predictor import InputPurpose, Transformer


class AutoencoderPredictor(ArrayModelAdapter, Transformer):
    supported_options: Collection[str] = frozenset({"keep", "memory_limit", "read_options"})

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        output_count = self.count_transform_outputs() if purpose == "transform" else self.feature_count
        table = self.open_table(data_path, output_count)

        def iter_batches() -> Iterator[Batch]:
            batches = self.iter_batches(table, allow_nan=True, report_missing=True)
            return batches if purpose == "evaluate" else self._impute_missing_values(batches)

        return iter_batches

    def _impute_missing_values(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        total_count = 0
        for batch in batches:
            missing_count = int(np.count_nonzero(np.isnan(batch.features)))
            total_count += missing_count
            yield batch._replace(features=self.estimator.complete(batch.features)) if missing_count else batch
        if total_count:
            log_message(
                f"missing values, which training lacked, were imputed from their rows: {total_count:,}"
            )

    def predict_encoded(self, features: Array) -> Array:
        return np.asarray(-self.estimator.score_samples(features))[:, None]

    def predict_columns(self, features: Array) -> Columns:
        worst_features = self.estimator.score_shares(features).argmax(axis=1)
        return {
            "anomaly_score": self.predict_encoded(features)[:, 0],
            "worst_column": pl.Series(self.feature_sources).gather(worst_features),
        }

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        return average_row_metrics(batches, lambda X: {"anomaly_score": self.predict_encoded(X)[:, 0]})
