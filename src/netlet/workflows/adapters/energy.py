"""The `Predictor` of the energy models, whose prediction is the recalled, completed or reconstructed row."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np

from netlet.metrics.scores import Scores
from netlet.utils.log import log_message
from netlet.utils.typing import Array
from netlet.workflows.adapters.array_input import ArrayModelAdapter
from netlet.workflows.adapters.unsupervised import average_row_metrics
from netlet.workflows.chunked_input import Batch, BatchSource, Columns
from netlet.workflows.options import create_unsupported_error
from netlet.workflows.predictor import InputPurpose, Sampler, Transformer

_RBM_TYPES = ("rbm", "gaussian-rbm")


class EnergyPredictor(ArrayModelAdapter, Transformer, Sampler):
    supported_options: Collection[str] = frozenset({"keep", "means", "memory_limit", "read_options"})

    @property
    def model_type(self) -> str:
        return self.model_file.spec.name

    def open_input(self, data_path: str, purpose: InputPurpose) -> BatchSource:
        output_count = self.count_transform_outputs() if purpose == "transform" else self.feature_count
        table = self.open_table(data_path, output_count)
        allow_nan = purpose == "evaluate" or (purpose == "predict" and self.model_type != "dbn")
        if purpose == "predict" and self.model_type not in ("hopfield", "dbn"):
            return lambda: _report_if_complete(self.iter_batches(table, allow_nan))
        return lambda: self.iter_batches(table, allow_nan)

    def predict_encoded(self, features: Array) -> Array:
        method_name = {"hopfield": "recall", "dbn": "reconstruct"}.get(self.model_type, "complete")
        return np.asarray(getattr(self.estimator, method_name)(features))

    def predict_columns(self, features: Array) -> Columns:
        return self._name_columns(self.predict_encoded(features))

    def sample_columns(self, row_count: int, seed: int) -> Columns:
        if self.options.means and self.model_type == "boltzmann":
            raise create_unsupported_error("means", "the model type boltzmann")
        sample_options = {"means": True} if self.options.means else {}
        return self._name_columns(self.estimator.sample(row_count, random_state=seed, **sample_options))

    def _name_columns(self, rows: Array) -> Columns:
        """Return the columns of `rows` by name. Binary states are converted to integers."""
        is_binary = np.array_equal(rows, np.sign(rows))
        return dict(zip(self.feature_sources, (rows.astype(np.int64) if is_binary else rows).T, strict=True))

    def evaluate(self, batches: Iterable[Batch]) -> Scores:
        def get_shared_error(name: str) -> float:
            return (
                self._log_partition[1] if name == "log_likelihood" and self.model_type in _RBM_TYPES else 0.0
            )

        return average_row_metrics(batches, self._compute_row_metrics, get_shared_error)

    @cached_property
    def _log_partition(self) -> tuple[float, float]:
        """The estimate of an RBM's log partition function, and its standard error."""
        estimate, standard_error = self.estimator.log_partition()
        return estimate, standard_error

    def _compute_row_metrics(self, X: Array) -> dict[str, Array]:
        estimator = self.estimator
        if self.model_type == "hopfield":
            changed_counts = np.count_nonzero(estimator.recall(X) != X, axis=1)
            return {
                "stable_share": changed_counts == 0,
                "changed_cells": changed_counts,
                "energy": estimator.energy(X),
            }
        if self.model_type == "boltzmann":
            return {"log_likelihood": estimator.log_likelihood(X)}
        metrics = {}
        if self.model_type in _RBM_TYPES:
            metrics["log_likelihood"] = -estimator.free_energy(X) - self._log_partition[0]
        return metrics | {"reconstruction_error": np.square(estimator.reconstruct(X) - X).mean(axis=1)}


def _report_if_complete(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield `batches`, and log a message at the end if they had no missing value."""
    has_missing_values = False
    for batch in batches:
        has_missing_values |= bool(np.isnan(batch.features).any())
        yield batch
    if not has_missing_values:
        log_message("no value is missing, so there is nothing to complete")
