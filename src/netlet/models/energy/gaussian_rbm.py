"""The RBM with real visible units: E(v, h) = Σ (v - b)² / 2σ² - c h - v W h, so v | h ~ N(b + σ² W h, σ²).

The parameters apply to unscaled values, in float64. Chains and training use standardized values.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netlet.kernels import optimizers
from netlet.kernels.energy import contrastive_divergence, gaussian, sampling
from netlet.kernels.mlp.scaling import gather_standardized
from netlet.models.energy import enumeration
from netlet.models.energy.chains import NaturalParameters, stack_layer_parameters
from netlet.models.energy.program import (
    FLOAT32,
    EnergyProgram,
    ParameterMatrices,
    estimate_row_flops,
    propagate_layers,
)
from netlet.models.energy.rbm import RBMModel, compute_log_marginals
from netlet.models.energy.rbm_training import RBMConfig, RBMTrainer, RBMTrainingState
from netlet.models.mlp.scaler import RunningScaler
from netlet.network.optimizers import Adam
from netlet.network.program import SyncMode
from netlet.utils.typing import Array

MIN_DEFAULT_EPOCH_COUNT, MIN_DEFAULT_STEP_COUNT = 10, 5000
_LARGE_WEIGHT_UNIT_COUNT = 8  # hidden units that are initialized with large weights
_MAX_SCALE_CHANGE = 2  # a column whose scale changes by a larger factor in one batch is reinitialized
_PRECISION_RATIO = 50  # β grows geometrically, as suits a model with this many times the base's precision


def compute_pooled_moments(
    X: Array, previous_row_count: int = 0, previous_mean: Any = 0.0, previous_variances: Any = 0.0
) -> tuple[Array, Array]:
    """Return the columns' means and variances over `X` and the previous rows. A constant's is exactly 0."""
    scaler = RunningScaler(X.shape[1], is_target=False)
    scaler.update_statistics(X, np.arange(len(X)))
    batch_mean, batch_std, *_ = scaler.compute_statistics()
    weight, delta = len(X) / (previous_row_count + len(X)), batch_mean - previous_mean
    variances = (1 - weight) * (previous_variances + weight * delta**2) + weight * batch_std**2
    return previous_mean + weight * delta, variances


def _compute_scale(variances: Array) -> Array:
    return np.where(variances > 1e-200, np.sqrt(variances), 1.0)


@dataclass(kw_only=True)
class GaussianRBMModel(RBMModel):
    """An RBM with Gaussian visible units and binary hidden units."""

    variances: Array  # σ², of v given h
    data_variances: Array

    @classmethod
    def initialize(
        cls, mean: Array, variances: Array, hidden_count: int, seed: int, n_jobs: int | None
    ) -> GaussianRBMModel:
        """Return a model in which a few hidden units have large random weights, and the rest small ones.

        With only small weights the model would be one Gaussian, and on symmetric clusters it would stay so.
        """
        visible_count, rng = len(mean), np.random.default_rng(seed)
        std = 0.5 / (math.sqrt(visible_count) + math.sqrt(hidden_count))
        w = rng.normal(0, std, (visible_count, hidden_count))
        large_weights = w[:, :_LARGE_WEIGHT_UNIT_COUNT]
        large_weights *= 2 / np.linalg.norm(large_weights, axis=0)
        visible = np.zeros((2, visible_count))
        visible[gaussian.LOG_STD] = -min(1, _LARGE_WEIGHT_UNIT_COUNT / visible_count)
        parameters = _convert_from_trainable(
            w, visible, np.zeros((1, hidden_count)), mean, _compute_scale(variances)
        )
        activity = np.full(hidden_count, 0.5)
        return cls(**parameters, mean=mean, data_variances=variances, activity=activity, n_jobs=n_jobs)

    def copy_with_pooled_moments(self, X: Array, previous_row_count: int) -> GaussianRBMModel:
        """Return the model with the data moments of `X` and of the previous rows.

        A column whose scale changed sharply is reset to its new mean and standard deviation, since gradient
        steps would take thousands of updates to get there.
        """
        mean, variances = compute_pooled_moments(X, previous_row_count, self.mean, self.data_variances)
        model = replace(self, mean=mean, data_variances=variances)
        needs_reset = np.abs(np.log(model.scale / self.scale)) > math.log(_MAX_SCALE_CHANGE)
        if not needs_reset.any():
            return model
        w, visible, c = _convert_to_trainable(self).get_matrices(optimizers.WEIGHTS)
        visible[:, needs_reset] = 0
        mean, scale = np.where(needs_reset, [mean, model.scale], [self.mean, self.scale])
        return replace(model, **_convert_from_trainable(w, visible, c, mean, scale))

    @property
    def scale(self) -> Array:
        """Each column's standard deviation, or 1 if it is constant."""
        return _compute_scale(self.data_variances)

    def standardize_rows(self, X: Array) -> Array:
        """Return (X - mean) / scale in float32. The subtraction is in float64."""
        program = EnergyProgram.for_rows(len(X), FLOAT32, estimate_row_flops(self.mean.shape), self.n_jobs)
        row_indices, V = program.append_row_selection(), program.allocate_buffer(X.shape[1])
        program.append_call(
            gather_standardized, row_indices, X, np.array([self.mean, 1 / self.scale], float), V
        )
        return program.collect_outputs(V, len(X))

    def unstandardize_rows(self, V: Array) -> Array:
        X: Array = V * self.scale + self.mean
        return X

    def compute_betas(self, fractions: Array) -> Array:
        betas: Array = (_PRECISION_RATIO**fractions - 1) / (_PRECISION_RATIO - 1)
        return betas

    @property
    def temperature_count(self) -> int:
        """With many columns, adjacent temperatures of a short ladder differ too much to accept any swap."""
        return 8 if len(self.mean) <= 128 else 1

    @property
    def natural_parameters(self) -> NaturalParameters:
        precision, hidden = self.scale**2 / self.variances, self.hidden_parameters
        hidden[sampling.BIAS] += self.mean @ self.weights
        visible = stack_layer_parameters(
            precision * (self.visible_bias - self.mean) / self.scale, 0.0, precision
        )
        return NaturalParameters(
            self.weights * self.scale[:, None], visible, hidden, sampling.sample_gaussian
        )

    @property
    def visible_base_log_partition(self) -> float:
        """Includes the constant energy term that the natural parameters omit."""
        omitted_terms = (self.visible_bias - self.mean) ** 2 / self.variances
        return 0.5 * float(np.sum(np.log(2 * np.pi * self.scale**2) - omitted_terms))

    @property
    def enumerated_unit_count(self) -> int:
        return len(self.hidden_bias)

    def enumerate_log_marginals(self) -> Array:
        """Integrate over v, which leaves a quadratic form in h."""
        couplings = (self.weights.T * self.variances) @ self.weights
        fields = self.hidden_bias + self.visible_bias @ self.weights
        half_states = enumeration.enumerate_half_states(len(fields))
        table = enumeration.compute_negative_energies(*half_states, couplings, fields[None])
        log_marginals: Array = table[0] + 0.5 * np.log(2 * np.pi * self.variances).sum()
        return log_marginals

    def compute_free_energy(self, X: Array) -> Array:
        offsets, zero_bias = X - self.visible_bias, np.zeros_like(self.mean)
        quadratic_terms: Array = 0.5 * np.einsum("ij,ij,j->i", offsets, offsets, 1 / self.variances)
        return quadratic_terms - compute_log_marginals(
            X, zero_bias, self.weights, self.hidden_bias, self.n_jobs
        )

    def compute_visible_means(self, H: Array) -> Array:
        layer = self.weights.T * self.variances, self.visible_bias
        return propagate_layers(H, layer, n_jobs=self.n_jobs, applies_sigmoid=False)


def _convert_from_trainable(w: Array, visible: Array, c: Array, mean: Array, scale: Array) -> dict[str, Any]:
    """Return the model's fields for the parameters of `kernels.energy.gaussian`.

    `visible` has the rows CENTER and LOG_STD, which are relative to `mean` and `scale`.
    """
    center = mean + scale * visible[gaussian.CENTER]
    std = scale * np.exp(visible[gaussian.LOG_STD], dtype=float)
    weights = w / std[:, None]
    return {
        "weights": weights,
        "visible_bias": center - 0.5 * std * w.sum(axis=1, dtype=float),
        "hidden_bias": c[0] - center @ weights,
        "variances": std**2,
    }


def _convert_to_trainable(model: GaussianRBMModel) -> ParameterMatrices:
    """Return the (w, visible, c) that `_convert_from_trainable` takes."""
    std = np.sqrt(model.variances)
    w = model.weights * std[:, None]
    center = model.visible_bias + 0.5 * std * w.sum(axis=1)
    visible = np.array([(center - model.mean) / model.scale, np.log(std / model.scale)])
    return ParameterMatrices(w, visible, (model.hidden_bias + center @ model.weights)[None])


class GaussianTrainer(RBMTrainer[GaussianRBMModel]):
    """Trains with Adam, since the gradient grows without bound as σ shrinks."""

    def __init__(self, model: GaussianRBMModel, state: RBMTrainingState, X: Array, config: RBMConfig) -> None:
        epoch_count = config.n_iter
        if epoch_count is None:
            steps_per_epoch = -(-len(X) // config.batch_size)
            epoch_count = max(MIN_DEFAULT_EPOCH_COUNT, -(-MIN_DEFAULT_STEP_COUNT // steps_per_epoch))
        # Adam moves every weight by about the learning rate, and their effects add up.
        default_rate = min(0.02, 0.2 / math.sqrt(model.weights.size))
        learning_rate = config.learning_rate or default_rate
        optimizer = Adam(learning_rate, schedule=config.schedule, weight_decay=config.weight_decay)
        trainable = self.trainable = _convert_to_trainable(model)
        super().__init__(model, state, X, config, epoch_count, optimizer, trainable.state.buffer_stride)
        for moment, saved_moment in zip(self._get_moments(), state.moments, strict=False):
            moment[:] = saved_moment
        program, chains, hidden_stack = self.program, self.chains, self.hidden_stack
        visible_stack = program.allocate_buffer(X.shape[1], len(hidden_stack))
        w, visible, c = trainable.get_matrices(optimizers.WEIGHTS)
        shift = program.allocate_buffer(visible_stack.shape[1], 1)

        def stack_visible(states: list[Array], row_offset: int) -> None:
            for k, units, append_call in chains.iter_partitions():
                arguments = states[k], visible[:, units], chains.visible[:, units], visible_stack[:, units]
                append_call(gaussian.stack_visible, *arguments, row_offset)

        for probabilities, row_offset in self._append_phases(stack_visible):
            program.append_call(gaussian.stack_hidden, probabilities, hidden_stack, row_offset)
        self._append_hidden_reduction()
        statistics = visible_stack, hidden_stack, self.hidden_statistics
        program.append_call(
            gaussian.compute_gradients, *statistics, w, visible, c, sync_mode=SyncMode.BARRIER
        )
        # Only the weights need a rate that falls with their count.
        bias_factor = max(1.0, 0.003 / default_rate)
        rate_factors = 1.0, bias_factor, bias_factor
        for view, has_weight_decay, factor in zip(trainable.flat_views, (1, 0, 0), rate_factors, strict=True):
            program.append_call(
                optimizers.update_parameter, view, has_weight_decay, factor, sync_mode=SyncMode.DISJOINT
            )
        program.append_call(
            gaussian.compute_natural_parameters,
            w,
            visible,
            chains.weights,
            chains.visible,
            shift,
            sync_mode=SyncMode.BARRIER,
        )
        program.append_call(
            gaussian.compute_natural_hidden_bias,
            shift,
            chains.weights,
            c,
            chains.hidden,
            sync_mode=SyncMode.BARRIER,
        )

    def _get_moments(self) -> list[Array]:
        first_moments = self.trainable.get_matrices(optimizers.FIRST_MOMENT)
        return first_moments + self.trainable.get_matrices(optimizers.SECOND_MOMENT)

    def _read_model(self) -> tuple[GaussianRBMModel, list[Array]]:
        w, visible, c = self.trainable.get_matrices(optimizers.WEIGHTS)
        parameters = _convert_from_trainable(w, visible, c, self.model.mean, self.model.scale)
        model = replace(
            self.model,
            **parameters,
            activity=self.hidden_statistics[contrastive_divergence.MEAN_ACTIVATION].copy(),
        )
        return model, [moment.copy() for moment in self._get_moments()]
