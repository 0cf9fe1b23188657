"""The steps before an MLP trains: resuming, the validation split, scaling and weight initialization."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.kernels.mlp.scaling import CENTER, FACTOR
from netlet.kernels.optimizers import PLAIN_SGD
from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.data import MLPData
from netlet.models.mlp.independence_test import find_informative_columns
from netlet.models.mlp.initialization import (
    rescale_for_depth,
    sample_initial_weights,
    set_dense_weights,
    zero_output_weights,
    zero_unseen_input_weights,
)
from netlet.models.mlp.model import MLPModel
from netlet.models.mlp.outliers import replace_batch_outliers
from netlet.models.mlp.sampler import EpochSampler, SplitFunction
from netlet.models.mlp.scaler import MIN_ROW_COUNT, SMALL_MAGNITUDE, RunningScaler
from netlet.models.mlp.weight_rescaling import rescale_inputs, rescale_targets
from netlet.utils.array_validation import as_row_major
from netlet.utils.typing import Array

OUTLIER_SEARCH_RATIO = 4  # a batch that divides a scale factor by more than this is searched for outliers
# With this many hidden layers, scikit-learn's initialization makes activations vanish.
MIN_DEEP_LAYER_COUNT = 5


class FitSetup:
    """The arguments of one `fit` or `partial_fit`, and what `prepare` derives from them."""

    sampler: EpochSampler | None
    train_rows: Array

    def __init__(
        self,
        model: MLPModel,
        config: MLPConfig,
        data: MLPData,
        validation: MLPData | None,
        is_new_model: bool,
        is_partial_fit: bool,
    ) -> None:
        self.model, self.config = model, config
        self.is_new_model, self.is_partial_fit = is_new_model, is_partial_fit
        if isinstance(data.X, np.ndarray):
            data = data._replace(X=as_row_major(data.X))
        self.data, self.validation, self.row_weights = data, validation, data.combine_weights()
        self.is_stochastic = config.solver != "lbfgs"
        self.uses_early_stopping = self.is_stochastic and bool(config.early_stopping)
        self.resumed_weights: list[Array] | None = None  # the last epoch's, from a fit on the same data

    def prepare(
        self, split_rows: SplitFunction, pretrain: Callable[[MLPModel, Any, Array], None] | None
    ) -> None:
        """Select the training rows, update the scalers, and initialize a new model's weights."""
        fingerprint = self._compute_fingerprint()
        self._resume_training_state(fingerprint)
        rng = np.random.RandomState(self.model.seed) if self.is_new_model else None
        initial_weights = None if rng is None else list(sample_initial_weights(self.model, rng))
        self.sampler = self._get_sampler(fingerprint, rng, split_rows)
        self.train_rows = np.arange(len(self.data.T)) if self.sampler is None else self.sampler.train_rows
        rows = self.train_rows
        if self.row_weights is not None:
            rows = rows[self.row_weights[rows] > 0]
        self._update_scalers(rows)
        if initial_weights is not None:
            self._initialize_weights(initial_weights)
            if pretrain and len(rows):
                pretrain(self.model, self.data.X, rows)

    def _compute_fingerprint(self) -> int:
        """Return a checksum of the targets and the validation split."""
        validation_fraction = self.config.validation_fraction if self.uses_early_stopping else 0
        fingerprint = zlib.crc32(f"{validation_fraction:g}".encode())
        fingerprint = zlib.crc32(np.ascontiguousarray(self.data.T).data, fingerprint)
        if self.validation and self.uses_early_stopping:
            fingerprint = zlib.crc32(np.ascontiguousarray(self.validation.T).data, fingerprint)
        return fingerprint

    def _resume_training_state(self, fingerprint: int) -> None:
        """Resume exactly from the last fit if `fingerprint` is the same. Otherwise reset early stopping."""
        model, state = self.model, self.model.training_state
        last_weights, model.last_weights = model.last_weights, None
        was_edited, state.has_edited_weights = state.has_edited_weights, False
        if self.is_partial_fit and not self.is_new_model:
            if state.data_fingerprint != fingerprint:
                state.data_fingerprint, state.best_score = None, -np.inf
            return
        if was_edited or state.data_fingerprint != fingerprint:
            state.reset_early_stopping()
            state.data_fingerprint, state.shuffle_count, model.sampler = fingerprint, 0, None
            if was_edited or self.config.learning_rate == "adaptive":
                state.learning_rate_factor = 1.0
            if was_edited:
                model.network_state.set_update_rule(PLAIN_SGD)  # clears the optimizer's moments
        elif self.uses_early_stopping:
            self.resumed_weights = last_weights

    def _get_sampler(
        self, fingerprint: int, rng: np.random.RandomState | None, split_rows: SplitFunction
    ) -> EpochSampler | None:
        """Return the model's cached sampler or a new one. L-BFGS and new `partial_fit` batches have none."""
        model, T = self.model, self.data.T
        if not self.is_stochastic or fingerprint != model.training_state.data_fingerprint:
            return None
        needs_split = self.uses_early_stopping and self.validation is None
        validation_fraction = self.config.validation_fraction if needs_split else None
        cache_key = fingerprint, len(T), validation_fraction
        if model.sampler is None or model.sampler.cache_key != cache_key:
            if rng is None:
                rng = np.random.RandomState(model.seed)
                list(sample_initial_weights(model, rng))  # advances `rng` as the first fit did
            class_indices = None if model.is_regression or T.shape[1] > 1 else T
            model.sampler = EpochSampler(
                cache_key, rng, len(T), validation_fraction, class_indices, split_rows
            )
        return model.sampler

    def _update_scalers(self, rows: Array) -> None:
        """Fit the scalers to `rows`, and rescale a fitted model's weights so that no prediction changes."""
        model, state = self.model, self.model.training_state
        if not (len(rows) or self.is_partial_fit):
            raise InputError("at least one training row must have a nonzero weight")
        is_later_batch = self.is_partial_fit and model.input_scaler.row_count
        is_unseen = model.input_scaler.find_unseen_columns() if is_later_batch else None
        input_table = self._propose_input_table(rows)
        target_table = (
            self._propose_table(model.target_scaler, self.data.T, rows) if model.is_regression else None
        )
        if input_table is not None and (self.is_new_model or state.is_output_frozen):
            model.input_scaler.set_table(input_table)
        elif input_table is not None:
            rescale_inputs(model, input_table, is_unseen)
        if state.is_output_frozen and (
            not self.is_partial_fit or state.processed_row_count + len(rows) >= MIN_ROW_COUNT
        ):
            state.is_output_frozen = False
            zero_unseen_input_weights(model)
        if target_table is not None:
            rescale_targets(model, target_table)
        if not self.is_partial_fit and (input_table is not None or target_table is not None):
            self.resumed_weights = None  # the scaling changed, so the data differs despite the fingerprint
            state.reset_early_stopping()

    def _propose_input_table(self, rows: Array) -> Array | None:
        """Call `_propose_table` for the inputs. If a batch shrinks a factor sharply, replace its outliers."""
        scaler = self.model.input_scaler
        previous_sums, previous_row_count = scaler.sums, scaler.row_count
        table = self._propose_table(scaler, self.data.X, rows)
        if (
            self.is_partial_fit
            and previous_row_count
            and table is not None
            and (OUTLIER_SEARCH_RATIO * table[FACTOR] < scaler.factor).any()
        ):
            data = replace_batch_outliers(self.data, self.model.is_regression)
            if data is not self.data:
                self.data, scaler.sums, scaler.row_count = data, previous_sums, previous_row_count
                table = self._propose_table(scaler, data.X, rows)
        return table

    def _propose_table(self, scaler: RunningScaler, X: Any, rows: Array) -> Array | None:
        """Add `rows` to the scaler's statistics. Return the new scaling table, or None if it is unchanged."""
        if not self.is_partial_fit:
            scaler.reset_statistics()
        is_first_batch, table = not scaler.row_count, scaler.table.copy()
        if scaler.is_target and self.model.architecture.output_activation == "exp":
            scaler.can_center = False
        if not self.config.standardize:
            table[:] = [[0], [1]]
        elif len(rows):
            scaler.update_statistics(X, rows)
            is_classification = not self.model.is_regression
            find_informative = partial(find_informative_columns, X, self.data.T, rows, is_classification)
            table = scaler.propose_table(is_first_batch, find_informative)
        elif not isinstance(X, np.ndarray):
            table[CENTER] = 0
        return table if scaler.differs_from(table) else None

    def _initialize_weights(self, weights: list[Array]) -> None:
        """Set a new model's weights, after its scalers are fitted.

        The first rows of `partial_fit` estimate the scale of badly scaled inputs poorly, and weights rescaled
        to each new estimate would become far too large or too small. So the output matrix is frozen at zero
        for `MIN_ROW_COUNT` rows, during which the scaling can change without changing a prediction.
        """
        model, scaler = self.model, self.model.input_scaler
        is_deep = len(model.architecture.layer_sizes) - 2 >= MIN_DEEP_LAYER_COUNT
        if is_deep and self.config.standardize:
            weights = list(rescale_for_depth(model, weights))
        set_dense_weights(model, weights)
        if self.is_partial_fit and 0 < scaler.row_count < MIN_ROW_COUNT:
            max_magnitude = scaler.compute_statistics().magnitude.max()
            model.training_state.is_output_frozen = scaler.is_active or bool(
                0 < max_magnitude < SMALL_MAGNITUDE**2
            )
        if model.training_state.is_output_frozen:
            zero_output_weights(model)
        else:
            zero_unseen_input_weights(model)
