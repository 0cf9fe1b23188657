"""A table model's predictions on labeled rows, with their feature importances and partial dependences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from netlet.data.encoding.target import Label
from netlet.inspection.column_dependence import compute_column_dependence
from netlet.inspection.partial_dependence import GRID_SIZE, MAX_AVERAGED_ROW_COUNT, PartialDependence
from netlet.inspection.permutation_importance import (
    BLOCK_COUNT,
    compute_permutation_importance,
    find_influential_columns,
)
from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.models.table.config import REPEATS
from netlet.models.table.ensemble import Ensemble
from netlet.models.table.model import TableModel
from netlet.utils.typing import Array, IndexArray

MAX_IMPORTANCE_COUNT, MAX_DEPENDENCE_COUNT = 20, 6  # columns
MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_VALUE_COUNT = 4000, 2**23
# The budget of each analysis, well under a second. A time limit would make the results nondeterministic.
MAX_FLOP_COUNT = 4e10


@dataclass(frozen=True)
class Evaluation:
    """Predictions on labeled rows. With `holdout_indices`, each is by the networks that held its row out."""

    model: TableModel
    labels: Sequence[Label]  # the model's classes, followed by any that are absent from training
    row_indices: IndexArray  # (row_count,) indices in the table
    y: Array  # (row_count,) indices into `labels`, or regression targets
    outputs: Array  # (row_count, output_count)
    X: Array  # the encoded rows, which may include rows that are not evaluated
    encoded_indices: IndexArray  # (row_count,) indices in `X`
    holdout_indices: Sequence[IndexArray] | None = None  # the indices in `X` of each fold

    @classmethod
    def from_model(cls, model: TableModel, frame: pl.DataFrame, values: pl.Series) -> Self:
        """Evaluate the whole ensemble on the rows of `frame` whose target in `values` is not missing."""
        values = model.parse_target(values)
        X, y, labels = model.encode_labeled_rows(frame, values)
        rows = np.flatnonzero(~np.isnan(model.target.encode(values)[0]))
        outputs = np.pad(model.predict_encoded(X), [(0, 0), (0, len(labels) - len(model.target.classes))])
        return cls(model, labels, rows, y, outputs, X, np.arange(len(X)))

    @classmethod
    def from_folds(cls, model: TableModel, dataset: EncodedDataset, outputs: Array, rows: IndexArray) -> Self:
        """Wrap the out-of-fold `outputs` of some `rows` of the `dataset` on which `model` was trained."""
        table_rows, y, folds = (
            dataset.source.row_indices[rows],
            dataset.y[rows],
            dataset.folds.holdout_indices,
        )
        return cls(model, model.target.classes, table_rows, y, outputs[rows], dataset.X, rows, folds)

    @cached_property
    def row_folds(self) -> IndexArray:
        """The index in `fold_ensembles` of each evaluated row."""
        folds = np.zeros(len(self.X), np.intp)
        for fold, rows in enumerate(self.holdout_indices or ()):
            folds[rows] = fold
        return folds[self.encoded_indices]

    @cached_property
    def fold_ensembles(self) -> list[Ensemble]:
        """The networks of each fold, or only the whole ensemble if there are no folds."""
        ensemble = self.model.ensemble
        if self.holdout_indices is None:
            return [ensemble]
        fold_count, ensembles = len(self.holdout_indices), []
        for fold in range(fold_count):
            networks, factors = ensemble.networks[fold::fold_count], ensemble.factors[fold::fold_count]
            fold_ensemble = Ensemble(networks, factors * fold_count, 0, ensemble.class_count)
            rows = np.flatnonzero(self.row_folds == fold)[:MAX_AVERAGED_ROW_COUNT]
            if not ensemble.class_count and len(rows):  # the model stores only the mean offset of all folds
                predictions = fold_ensemble.predict(self.X[self.encoded_indices[rows]])
                fold_ensemble.offset = np.mean(self.outputs[rows] - predictions)
            ensembles.append(fold_ensemble)
        return ensembles

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """Encoded rows in random order, with their fold as an additional feature, and their targets."""
        rows = np.flatnonzero(self.y < (len(self.model.target.classes) or np.inf))
        row_count = min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_VALUE_COUNT // self.X.shape[1])
        rows = np.random.default_rng(0).permutation(rows)[:row_count]
        X = np.column_stack([self.X[self.encoded_indices[rows]], self.row_folds[rows].astype(self.X.dtype)])
        return X, self.y[rows]

    def _predict_by_fold(self, X: Array) -> Array:
        """Predict each row with the ensemble of the fold in its last feature."""
        outputs = np.empty((len(X), len(self.model.baseline)))
        for fold, ensemble in enumerate(self.fold_ensembles):
            if (is_in_fold := X[:, -1] == fold).any():
                outputs[is_in_fold] = ensemble.predict(X[is_in_fold, :-1], self.model.n_jobs)
        return outputs

    def compute_importances(self) -> tuple[dict[str, float], int]:
        """Return the permutation importance of the most influential columns, and the number of rows used."""
        (X, y), sources, ensemble = self._sample, self.model.encoder.source_columns, self.model.ensemble
        if len(y) < 2:
            return {}, 0
        # Two networks suffice to preselect the columns.
        networks, factors = [ensemble.networks[0], ensemble.networks[-1]], ensemble.factors[[0, -1]]
        small_ensemble = Ensemble(networks, factors, 0, ensemble.class_count)
        columns = find_influential_columns(
            partial(small_ensemble.predict, n_jobs=self.model.n_jobs),
            X[: _compute_row_budget(small_ensemble, 2 * BLOCK_COUNT, 32), :-1],
            sources,
            MAX_IMPORTANCE_COUNT,
        )
        row_count = _compute_row_budget(self.fold_ensembles[0], len(columns), 200)
        repeat_count, X, y = min(max(row_count // len(y), 1), REPEATS), X[:row_count], y[:row_count]
        selected_sources = [name if name in columns else None for name in sources]
        importances = compute_permutation_importance(
            self._predict_by_fold, self.model.task, X, y, selected_sources, repeat_count, seed=0
        )
        return importances, len(y)

    def compute_dependences(self, importances: dict[str, float]) -> list[PartialDependence]:
        """Return the partial dependence on the first columns of `importances`, down to 2% of the largest."""
        threshold = max([*importances.values(), 0]) / 50
        names = [name for name, importance in importances.items() if importance > threshold]
        row_count = _compute_row_budget(self.fold_ensembles[0], 2 * MAX_DEPENDENCE_COUNT * GRID_SIZE, 30)
        row_count = min(row_count, MAX_AVERAGED_ROW_COUNT)
        X, encoder = self._sample[0], self.model.encoder
        return [
            compute_column_dependence(self._predict_by_fold, X, row_count, encoder, name)
            for name in names[:MAX_DEPENDENCE_COUNT]
            if np.isfinite(X[:, encoder.source_columns.index(name)]).any()
        ]


def _compute_row_budget(ensemble: Ensemble, pass_count: int, min_row_count: int) -> int:
    """Return the number of rows that `ensemble` can predict `pass_count` times within `MAX_FLOP_COUNT`."""
    architectures = [network.executor.architecture for network in ensemble.networks]
    layer_flop_count = sum(
        layer.estimate_flops(shape)
        for architecture in architectures
        for layer, shape in zip(architecture.layers, architecture.shapes, strict=False)
    )
    row_flop_count = layer_flop_count + 200 * len(architectures) * ensemble.class_count
    return max(int(MAX_FLOP_COUNT / pass_count / row_flop_count), min_row_count)
