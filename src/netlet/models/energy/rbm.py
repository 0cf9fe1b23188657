"""Inference, sampling and partition function estimates that both restricted Boltzmann machines share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from netlet.kernels.energy import free_energy, gather, sampling, sparse_gemm
from netlet.models.energy import annealing, enumeration
from netlet.models.energy.annealing import Estimate
from netlet.models.energy.chains import GibbsChains, NaturalParameters, stack_layer_parameters
from netlet.models.energy.program import FLOAT32, FLOAT64, DataMatrix, EnergyProgram, estimate_row_flops
from netlet.utils.typing import Array

_UNTEMPERED_LADDER = np.ones(1)


def compute_log_marginals(
    X: DataMatrix, x_bias: Array, weights: Array, y_bias: Array, n_jobs: int | None
) -> Array:
    """For each state x of one layer, return ln Σ exp(x a + x W y + b y) over the other's binary states y."""
    program = EnergyProgram.for_rows(X.shape[0], FLOAT64, 2 * estimate_row_flops(weights.shape), n_jobs)
    x, z, output = program.append_gather(X), program.allocate_buffer(len(y_bias)), program.allocate_buffer(1)
    program.append_call(
        sparse_gemm.apply_affine, x, program.copy_to_buffer(weights), program.copy_to_buffer(y_bias), z
    )
    program.append_call(
        free_energy.compute_negative_free_energy, x, program.copy_to_buffer(x_bias), z, output
    )
    return program.collect_outputs(output, X.shape[0])[:, 0]


def compute_clipped_logit(probabilities: Array, margin: float) -> Array:
    """Return the logits of `probabilities`, which are first clipped to [margin, 1 - margin]."""
    logits: Array = logit(np.clip(probabilities, margin, 1 - margin))
    return logits


@dataclass(kw_only=True)
class RBMModel(ABC):
    """An RBM with binary hidden units: P(h = 1 | v) = σ(v W + c). Array shapes are not validated.

    `mean` and `activity` center the gradient, and define the base distribution of annealing.
    """

    weights: Array  # (visible, hidden)
    visible_bias: Array
    hidden_bias: Array
    mean: Array  # of each visible unit in the data
    activity: Array  # the mean activation of each hidden unit
    n_jobs: int | None = None

    @property
    @abstractmethod
    def temperature_count(self) -> int:
        """The number of temperatures that the chains need in order to mix."""

    @property
    @abstractmethod
    def natural_parameters(self) -> NaturalParameters:
        """The model's parameters for rows from `standardize_rows`."""

    @property
    @abstractmethod
    def visible_base_log_partition(self) -> float:
        """The visible units' contribution to ln Z at β = 0."""

    @property
    @abstractmethod
    def enumerated_unit_count(self) -> int:
        """The size of the smallest binary layer, whose states exact methods enumerate."""

    @abstractmethod
    def enumerate_log_marginals(self) -> Array:
        """Return the unnormalized log probability of each state of the enumerated layer."""

    @abstractmethod
    def compute_free_energy(self, X: DataMatrix) -> Array:
        """Return -ln(Z p(v)) for each row v."""

    @abstractmethod
    def compute_visible_means(self, H: Array) -> Array:
        """Return E[v | h] for each row h."""

    def standardize_rows(self, X: DataMatrix) -> DataMatrix:
        """Convert data rows to the scale of the chains."""
        return X

    def unstandardize_rows(self, V: Array) -> Array:
        """Convert the chains' visible states to the scale of the data."""
        return V

    def compute_betas(self, fractions: Array) -> Array:
        """Return β at `fractions` of the path from the base distribution to the model."""
        return fractions

    def compute_bias_curvatures(self) -> tuple[Array | float, Array | float]:
        """Return the coefficients of β² - β in the visible and the hidden biases during annealing."""
        return 0.0, 0.0

    def create_ladder(self, temperature_count: int) -> Array:
        """Return decreasing inverse temperatures for parallel tempering, starting at 1."""
        return self.compute_betas(1 - np.arange(temperature_count) / temperature_count)

    @property
    def hidden_parameters(self) -> Array:
        """A new array from `stack_layer_parameters`, for the hidden layer."""
        return stack_layer_parameters(self.hidden_bias, compute_clipped_logit(self.activity, 0.02))

    def _create_chains(
        self, row_count: int, step_count: int, ladder: Array = _UNTEMPERED_LADDER
    ) -> GibbsChains:
        row_flops = 2 * len(ladder) * estimate_row_flops(self.weights.shape)
        program = EnergyProgram.for_rows(row_count, FLOAT32, row_flops, self.n_jobs, step_count)
        return GibbsChains(program, self.natural_parameters, ladder)

    def run_gibbs_step(self, X: DataMatrix, seed: int) -> Array:
        """Take one Gibbs step from each row: sample h given v, and return a sample of v given h."""
        chains = self._create_chains(X.shape[0], 1)
        chains.sample_hidden([chains.program.append_gather(self.standardize_rows(X))])
        chains.sample_visible()
        return self.unstandardize_rows(chains.program.collect_outputs(chains.v, X.shape[0], seed))

    def sample_visible(self, H: Array, seed: int) -> Array:
        """Return a sample of v for each row h."""
        chains = self._create_chains(len(H), 1)
        chains.h = chains.program.append_gather(H)
        chains.sample_visible()
        return self.unstandardize_rows(chains.program.collect_outputs(chains.v, len(H), seed))

    def sample_hidden(self, sample_count: int, method: str, step_count: int, seed: int) -> Array:
        """Return independent hidden states: exact samples, or the final states of annealed chains."""
        if enumeration.should_enumerate(method, self.enumerated_unit_count, "gibbs"):
            states = enumeration.sample_states(self.enumerate_log_marginals(), sample_count, seed)
            if self.enumerated_unit_count == len(self.hidden_bias):
                return states
            chains = self._create_chains(sample_count, 1)
            chains.sample_hidden([chains.program.append_gather(states)])
            return chains.program.collect_outputs(chains.h, sample_count, seed)
        chains = self._create_chains(sample_count, step_count, self.create_ladder(self.temperature_count))
        H = np.empty((sample_count, len(self.hidden_bias)), FLOAT32)
        chains.anneal()
        chains.append_gibbs_step()
        for block, run_block in chains.program.iter_chain_blocks(sample_count, step_count, seed):
            run_block(lambda t: self.compute_betas(annealing.compute_annealed_fractions(t, step_count)))
            H[block] = chains.h[chains.model_rows][: len(H[block])]
        return H

    def impute_means(self, X: Array, step_count: int, seed: int) -> Array:
        """Return each NaN's mean given the rest of its row, from the second half of a clamped chain."""
        chains = self._create_chains(len(X), step_count, self.create_ladder(self.temperature_count))
        X = self.standardize_rows(X)
        program, imputed = chains.program, np.empty(X.shape, FLOAT32)
        observed, sums = program.allocate_buffer(X.shape[1]), program.allocate_buffer(X.shape[1])
        means = program.copy_to_buffer(chains.v)
        burn_in_steps = step_count // 2
        chains.anneal()
        chains.append_gibbs_step(means, observed)
        program.append_call(gather.accumulate_states, means[chains.model_rows], sums, burn_in_steps)
        for block, run_block in program.iter_chain_blocks(len(X), step_count, seed):
            block_size = len(X[block])
            observed[:block_size], sums[:] = X[block], 0
            run_block(lambda t: self.compute_betas(annealing.compute_annealed_fractions(t, step_count)))
            imputed[block] = sums[:block_size] / (step_count - burn_in_steps)
        return self.unstandardize_rows(imputed)

    def compute_log_partition(
        self, method: str, X: DataMatrix | None, chain_count: int | None, step_count: int, seed: int
    ) -> Estimate:
        """Return ln Z by enumeration, by AIS, or by reverse AIS from rows of `X`."""
        if enumeration.should_enumerate(method, self.enumerated_unit_count, "ais", "reverse"):
            return Estimate(float(enumeration.softmax_in_place(self.enumerate_log_marginals())))
        chain_count = chain_count or annealing.select_chain_count(estimate_row_flops(self.weights.shape))
        base_log_partition = (
            self.visible_base_log_partition
            + np.logaddexp(0, self.hidden_parameters[sampling.BASE_LOGIT]).sum()
        )
        if method != "reverse":
            log_weights = self._run_ais(None, chain_count, step_count, seed)
            return annealing.compute_forward_estimate(log_weights).add_constant(base_log_partition)
        assert X is not None
        sample = X[np.resize(np.random.default_rng(seed).permutation(X.shape[0]), chain_count)]
        initial_states = self.standardize_rows(sample if isinstance(sample, np.ndarray) else sample.toarray())
        log_weights = self._run_ais(initial_states, chain_count, step_count, seed)
        return annealing.compute_reverse_estimate(log_weights).add_constant(base_log_partition)

    def _run_ais(self, initial_states: Array | None, chain_count: int, step_count: int, seed: int) -> Array:
        """Return each chain's log importance weight, for β from 0 to 1, or from 1 to 0 with `initial_states`.

        Each step samples h, adds the log weight of the change of β, and samples v. Step 0 has the initial β.
        """
        chains, log_weights = self._create_chains(chain_count, step_count), np.empty(chain_count)
        chains.visible[sampling.CURVATURE], chains.hidden[sampling.CURVATURE] = self.compute_bias_curvatures()
        chains.sample_hidden()
        chains.compute_log_ratios()
        chains.anneal()
        chains.sample_visible()
        for block, run_block in chains.program.iter_chain_blocks(chain_count, step_count + 1, seed):
            block_size = len(log_weights[block])
            chains.log_weights[:] = 0
            if initial_states is None:
                chains.betas[:] = 0
                run_block(lambda t: self.compute_betas(t / step_count))
            else:
                chains.betas[:], chains.v[:block_size] = 1, initial_states[block]
                run_block(lambda t: self.compute_betas(1 - t / step_count))
            log_weights[block] = chains.log_weights[0, :block_size]
        return log_weights
