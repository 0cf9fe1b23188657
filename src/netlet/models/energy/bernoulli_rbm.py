"""The RBM with binary visible units: E(v, h) = -b v - c h - v W h."""

from dataclasses import dataclass, replace

import numpy as np

from netlet.kernels.energy import contrastive_divergence, free_energy, sampling, sparse_gemm
from netlet.models.energy import enumeration
from netlet.models.energy.chains import NaturalParameters, stack_layer_parameters
from netlet.models.energy.program import (
    FLOAT64,
    DataMatrix,
    EnergyProgram,
    estimate_row_flops,
    propagate_layers,
)
from netlet.models.energy.rbm import RBMModel, compute_clipped_logit, compute_log_marginals
from netlet.models.energy.rbm_training import RBMConfig, RBMTrainer, RBMTrainingState
from netlet.network.optimizers import SGD
from netlet.network.program import SyncMode
from netlet.network.state import round_up
from netlet.utils.typing import Array

DEFAULT_LEARNING_RATE, DEFAULT_EPOCH_COUNT = 0.1, 10  # scikit-learn's defaults
_INITIAL_ACTIVITY = 0.25
_MAX_IGNORED_SQUARED_NORM = 0.02  # of the components of the data mean that centering omits
_STATES_PER_BLOCK = 2**18  # in enumeration


@dataclass(kw_only=True)
class BernoulliRBMModel(RBMModel):
    """An RBM whose visible and hidden units are both binary."""

    @classmethod
    def initialize(
        cls, mean: Array, row_count: int, hidden_count: int, seed: int, n_jobs: int | None
    ) -> BernoulliRBMModel:
        """Return a model with small random weights, whose biases fit independent units to the data `mean`."""
        shape = len(mean), hidden_count
        weights = np.random.default_rng(seed).standard_normal(shape, np.float32) * (2 / sum(shape)) ** 0.5
        activity = np.full(hidden_count, _INITIAL_ACTIVITY)
        smoothed_mean = (mean * row_count + 0.5) / (row_count + 1)
        return cls(
            weights=weights,
            visible_bias=compute_clipped_logit(smoothed_mean, 0) - weights @ activity,
            hidden_bias=compute_clipped_logit(activity, 0) - mean @ weights,
            mean=mean,
            activity=activity,
            n_jobs=n_jobs,
        )

    @property
    def temperature_count(self) -> int:
        """Few hidden units give isolated modes that an untempered chain never leaves, and cheap tempering."""
        return 6 if len(self.hidden_bias) <= 32 else 1

    @property
    def _base_logits(self) -> Array:
        return compute_clipped_logit(self.mean, 1e-4)

    @property
    def natural_parameters(self) -> NaturalParameters:
        visible = stack_layer_parameters(self.visible_bias, self._base_logits)
        return NaturalParameters(self.weights, visible, self.hidden_parameters, sampling.sample_bernoulli)

    def compute_bias_curvatures(self) -> tuple[Array, Array]:
        """Return curvatures that give the modes about their final probabilities when chains stop mixing.

        That happens near β = 1/2. The centered biases offset an effect of the weights that grows as β² while
        the logits are small, and as β once they saturate. So the biases follow the mean of β and β².
        """
        visible = self.visible_bias + self.weights @ self.activity - self._base_logits
        hidden = self.hidden_bias + self.mean @ self.weights - self.hidden_parameters[sampling.BASE_LOGIT]
        return visible / 2, hidden / 2

    @property
    def visible_base_log_partition(self) -> float:
        return float(np.logaddexp(0, self._base_logits).sum())

    @property
    def enumerated_unit_count(self) -> int:
        return int(min(self.weights.shape))

    def enumerate_log_marginals(self) -> Array:
        unit_count = self.enumerated_unit_count
        parameters = self.visible_bias, self.weights, self.hidden_bias
        if unit_count == len(self.hidden_bias):
            parameters = self.hidden_bias, self.weights.T, self.visible_bias
        state_count, blocks = 2**unit_count, []
        for start in range(0, state_count, _STATES_PER_BLOCK):
            state_indices = np.arange(start, min(start + _STATES_PER_BLOCK, state_count))
            states = enumeration.unpack_states(state_indices, unit_count)
            blocks.append(compute_log_marginals(states, *parameters, self.n_jobs))
        return np.concatenate(blocks)

    def compute_free_energy(self, X: DataMatrix) -> Array:
        return -compute_log_marginals(X, self.visible_bias, self.weights, self.hidden_bias, self.n_jobs)

    def compute_visible_means(self, H: Array) -> Array:
        return propagate_layers(H, (self.weights.T, self.visible_bias), n_jobs=self.n_jobs)

    def compute_pseudo_likelihood(self, X: DataMatrix) -> Array:
        """Return each row's Σ ln p(vᵢ | the other units), estimated from at most `MAX_FLIP_COUNT` units."""
        flip_flops = estimate_row_flops(self.hidden_bias.shape)
        row_flops = 2 * estimate_row_flops(self.weights.shape) + free_energy.MAX_FLIP_COUNT * flip_flops
        program = EnergyProgram.for_rows(X.shape[0], FLOAT64, row_flops, self.n_jobs)
        x, w = program.append_gather(X), program.copy_to_buffer(self.weights)
        z, output = program.allocate_buffer(len(self.hidden_bias)), program.allocate_buffer(1)
        program.append_call(sparse_gemm.apply_affine, x, w, program.copy_to_buffer(self.hidden_bias), z)
        program.append_call(
            free_energy.compute_pseudo_likelihood, x, program.copy_to_buffer(self.visible_bias), w, z, output
        )
        return program.collect_outputs(output, X.shape[0])[:, 0]


def _compute_centering_offsets(mean: Array) -> Array:
    """Return `mean` with its smallest entries set to 0, so that the update can skip those units' zeros."""
    order, offsets = np.argsort(mean, kind="stable"), mean.copy()
    offsets[order[np.cumsum(mean[order] ** 2) < _MAX_IGNORED_SQUARED_NORM]] = 0
    return offsets


class BernoulliTrainer(RBMTrainer[BernoulliRBMModel]):
    """Trains by stochastic gradient ascent: see `kernels.energy.contrastive_divergence`."""

    def __init__(
        self,
        model: BernoulliRBMModel,
        state: RBMTrainingState,
        X: DataMatrix,
        config: RBMConfig,
        centering: bool = True,
    ) -> None:
        epoch_count = DEFAULT_EPOCH_COUNT if config.n_iter is None else config.n_iter
        learning_rate = config.learning_rate or DEFAULT_LEARNING_RATE
        optimizer = SGD(learning_rate, schedule=config.schedule, weight_decay=config.weight_decay)
        super().__init__(model, state, X, config, epoch_count, optimizer)
        program, chains, hidden_stack = self.program, self.chains, self.hidden_stack
        stack_height = len(hidden_stack)
        visible_stacks = [program.allocate_buffer(x.shape[1], stack_height) for x in self.data_partitions]
        visible_offsets = _compute_centering_offsets(model.mean) * centering
        for visible_stack, units in zip(visible_stacks, chains.partitions, strict=True):
            visible_stack[0] = visible_offsets[units]
        hidden_offsets = (
            self.hidden_statistics if centering else program.allocate_buffer(hidden_stack.shape[1], 1)
        )
        offset_dots = program.allocate_buffer(stack_height, len(visible_stacks))
        bias_factors = program.allocate_buffer(stack_height, 2)

        def stack_visible(states: list[Array], row_offset: int) -> None:
            for k, _, append_call in chains.iter_partitions():
                append_call(
                    contrastive_divergence.stack_visible,
                    states[k],
                    visible_stacks[k],
                    offset_dots[k:],
                    row_offset,
                )

        for probabilities, row_offset in self._append_phases(stack_visible):
            arguments = probabilities, hidden_offsets, hidden_stack, offset_dots, bias_factors
            program.append_call(contrastive_divergence.stack_hidden, *arguments, row_offset)
        self._append_hidden_reduction()
        update_arguments = hidden_stack, bias_factors
        program.append_call(
            contrastive_divergence.update_hidden_bias,
            *update_arguments,
            self.hidden_statistics,
            chains.hidden,
            sync_mode=SyncMode.DISJOINT,
        )
        program.end_phase()
        scratch = program.reserve_scratch(
            contrastive_divergence.BLOCK_ROWS * round_up(stack_height, program.lane_count)
        )
        for k, units, append_call in chains.iter_partitions():
            parameters = chains.weights[units], chains.visible[:, units]
            append_call(
                contrastive_divergence.update_visible_parameters,
                visible_stacks[k],
                *update_arguments,
                *parameters,
                scratch,
            )

    def _read_model(self) -> tuple[BernoulliRBMModel, list[Array]]:
        model = replace(
            self.model,
            weights=self.chains.weights.copy(),
            visible_bias=self.chains.visible[sampling.BIAS].copy(),
            hidden_bias=self.chains.hidden[sampling.BIAS].copy(),
            activity=self.hidden_statistics[contrastive_divergence.MEAN_ACTIVATION].copy(),
        )
        return model, []
