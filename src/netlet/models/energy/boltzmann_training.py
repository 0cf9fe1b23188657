"""Training of a Boltzmann machine: L-BFGS on the exact likelihood, or Adam with persistent Markov chains."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from netlet.errors import DivergenceError
from netlet.kernels import optimizers
from netlet.kernels.context import TrainingCursor
from netlet.kernels.energy import spin_updates, tempering
from netlet.models.energy import enumeration
from netlet.models.energy.boltzmann import (
    MAX_REPEATED_ENUMERATION_SIZE,
    BoltzmannModel,
    SpinChains,
    find_unique_rows,
)
from netlet.models.energy.program import (
    FLOAT32,
    EnergyProgram,
    ParameterMatrices,
    ProgramStepper,
    compute_column_sums,
    estimate_row_flops,
)
from netlet.network.optimizers import Adam
from netlet.network.program import SyncMode
from netlet.training.trainer import StopReason, run_training
from netlet.utils.config_fields import (
    declare_parameter,
)
from netlet.utils.constraints import (
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    require_choice,
)
from netlet.utils.typing import Array

_TEMPERATURE_COUNT = 4  # of the negative phase's chains
_RESTART_COUNT = 4  # exact training keeps the best of this many initializations


def _sample_initial_weights(spin_means: Array, mask: Array, scale: float, rng: np.random.Generator) -> Array:
    """Return [J; f] for independent visible units with `spin_means`, and random couplings to hidden units."""
    unit_count, visible_count = mask.shape[1], len(spin_means)
    couplings = np.triu(rng.normal(0, scale / math.sqrt(unit_count), (unit_count, unit_count)), 1)
    couplings[:, :visible_count] = 0
    fields = np.pad(np.arctanh(spin_means), (0, unit_count - visible_count))
    weights: Array = np.vstack([couplings + couplings.T, fields]) * mask
    return weights


class ExactLoss:
    """The mean of -ln p(v), plus weight_decay / 2 times the parameters' squared norm, and its gradient.

    The parameters are the entries of [J; f] that `connection_mask` selects, in J's strict lower triangle.
    """

    def __init__(self, X: Array, connection_mask: Array, weight_decay: float) -> None:
        self.parameter_mask = np.tril(connection_mask, -1)
        self.weight_decay, self.visible_count = weight_decay, X.shape[1]
        unique_rows, inverse = find_unique_rows(X == 1)
        self.state_indices = X[unique_rows].astype(int) @ (1 << np.arange(self.visible_count))
        self.frequencies = np.bincount(inverse) / len(X)
        self.half_states = enumeration.enumerate_half_states(connection_mask.shape[1])

    def unpack_parameters(self, parameters: Array) -> Array:
        """Return the spin weights [J; f] for a parameter vector."""
        weights = np.zeros(self.parameter_mask.shape)
        weights[self.parameter_mask] = parameters
        weights[:-1] += weights[:-1].T.copy()
        return weights

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        machine = BoltzmannModel.from_spin_weights(self.unpack_parameters(parameters))
        table = enumeration.compute_negative_energies(*self.half_states, machine.weights, machine.bias[None])[
            0
        ]
        by_visible_state = table.reshape(-1, 2**self.visible_count).T  # a view
        clamped = by_visible_state[self.state_indices]
        loss = enumeration.softmax_in_place(table) - self.frequencies @ enumeration.softmax_in_place(clamped)
        # `table` becomes each state's probability under the model, minus that with v clamped to the data.
        by_visible_state[self.state_indices] -= clamped * self.frequencies[:, None]
        low_spins, high_spins = (2 * states - 1 for states in self.half_states)
        table, n = table.reshape(len(high_spins), len(low_spins)), low_spins.shape[1]
        weighted_low, weighted_high = low_spins.T * table.sum(axis=0), high_spins.T * table.sum(axis=1)
        moments = np.zeros(self.parameter_mask.shape)
        moments[:n, :n] = weighted_low @ low_spins
        moments[n:-1, :n] = high_spins.T @ table @ low_spins
        moments[n:-1, n:] = weighted_high @ high_spins
        moments[-1] = np.append(weighted_low.sum(axis=1), weighted_high.sum(axis=1))
        penalty_gradient = self.weight_decay * parameters
        return float(loss + penalty_gradient @ parameters / 2), moments[
            self.parameter_mask
        ] + penalty_gradient


@dataclass(kw_only=True, repr=False, eq=False)
class BoltzmannConfig:
    """The training hyperparameters of a Boltzmann machine."""

    method: str = declare_parameter(
        "auto",
        require_choice("auto", "exact", "gibbs"),
        "Training method. 'exact' runs L-BFGS on the exact likelihood, 'gibbs' runs Adam with persistent "
        "Markov chains, and 'auto' is 'exact' for up to 14 units in total.",
    )
    n_iter: int = declare_parameter(
        2000, POSITIVE_INTEGER, "Number of weight updates. L-BFGS stops earlier if it converges."
    )
    weight_decay: float = declare_parameter(
        1e-4,
        NON_NEGATIVE_NUMBER,
        "Strength of the L2 penalty, on the parameters for spin states of -1 and 1.",
    )
    learning_rate: float | None = declare_parameter(
        None,
        POSITIVE_NUMBER | NONE,
        "Initial learning rate of Adam. None selects it from the number of units.",
    )
    batch_size: int = declare_parameter(100, POSITIVE_INTEGER, "Number of Markov chains at each temperature.")
    n_gibbs_steps: int = declare_parameter(2, POSITIVE_INTEGER, "Number of Gibbs sweeps for each update.")


class BoltzmannTrainer:
    """Trains the entries of [J; f] that `connection_mask`, of shape (units + 1, units), selects."""

    def __init__(self, X: Array, connection_mask: Array, config: BoltzmannConfig, seed: int) -> None:
        self.X, self.connection_mask, self.config, self.seed = X, connection_mask, config, seed
        self.step_count, self.loss = 0, math.inf  # of exact training: the restarts, and their lowest loss
        self._rng = np.random.default_rng(seed)
        self._spin_means = (2 * compute_column_sums(X) - len(X)) / (len(X) + 2)  # with Laplace smoothing
        self._weights = _sample_initial_weights(self._spin_means, connection_mask, 0.3, self._rng)

    @property
    def model(self) -> BoltzmannModel:
        """The model that has been trained so far, also after an interrupt."""
        if not np.isfinite(self._weights).all():
            raise DivergenceError("training diverged: lower the learning rate. The model is unchanged")
        return BoltzmannModel.from_spin_weights(self._weights)

    def train(self, n_jobs: int | None) -> StopReason:
        """Train by the method that the configuration selects."""
        unit_count = self.connection_mask.shape[1]
        if enumeration.should_enumerate(
            self.config.method, unit_count, "gibbs", max_auto_unit_count=MAX_REPEATED_ENUMERATION_SIZE
        ):
            self._exact_loss = ExactLoss(self.X, self.connection_mask, self.config.weight_decay)
            has_hidden_units = unit_count > self.X.shape[1]
            return run_training(self, _RESTART_COUNT if has_hidden_units else 1)
        return self._train_with_chains(n_jobs)

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run L-BFGS from one more random start: hidden units cause local optima, and a saddle at zero."""
        from scipy.optimize import minimize

        objective, options = self._exact_loss, {"maxiter": self.config.n_iter, "ftol": 1e-7}
        weights = _sample_initial_weights(self._spin_means, self.connection_mask, 1.5, self._rng)
        parameters = weights[objective.parameter_mask]
        result = minimize(objective, parameters, jac=True, method="L-BFGS-B", options=options)
        if result.fun < self.loss:
            self.loss, self._weights = result.fun, objective.unpack_parameters(result.x)
        self.step_count += 1

    def _train_with_chains(self, n_jobs: int | None) -> StopReason:
        """Run Adam. Each row of a batch has one clamped chain, and a ladder of persistent free chains."""
        config, unit_count = self.config, self.connection_mask.shape[1]
        batch_size, sweep_count = config.batch_size, config.n_gibbs_steps
        trainable = ParameterMatrices(self._weights)
        observed = self.model.append_free_hidden_units(np.tile(self.X, (-(-batch_size // len(self.X)), 1)))
        observed *= 2  # to spins, in place
        observed -= 1
        sweep_flops = estimate_row_flops((unit_count, unit_count))
        row_flops = (2 + sweep_count) * (1 + _TEMPERATURE_COUNT) // 2 * sweep_flops
        program = EnergyProgram(
            FLOAT32,
            batch_size,
            row_flops,
            batch_size * config.n_iter,
            n_jobs,
            buffer_stride=trainable.state.buffer_stride,
        )
        (self._weights,) = trainable.get_matrices(optimizers.WEIGHTS)

        clamped = SpinChains(program, self._weights, program.append_gather(observed))
        chain_count = batch_size * _TEMPERATURE_COUNT
        free = SpinChains(
            program, self._weights, program.copy_to_buffer(np.full((chain_count, unit_count), np.nan))
        )
        free.states[:] = np.nan_to_num(observed[self._rng.integers(len(observed), size=chain_count)], nan=1)
        free.betas[:] = np.tile(1 - np.arange(_TEMPERATURE_COUNT) / (_TEMPERATURE_COUNT + 1), batch_size)
        clamped.append_sweeps(range(sweep_count))
        free.append_sweeps(range(sweep_count, 2 * sweep_count))
        free.append_energy()
        program.append_call(
            tempering.exchange_replicas, free.betas, free.negative_energies, free.states, 0, 1
        )
        program.append_call(
            spin_updates.compute_gradient,
            clamped.states,
            free.states[::_TEMPERATURE_COUNT],
            self._weights,
            program.copy_to_buffer(self.connection_mask),
            float(config.weight_decay),
            sync_mode=SyncMode.BARRIER,
        )
        program.append_call(
            optimizers.update_parameter, *trainable.flat_views, 0, 1.0, sync_mode=SyncMode.BARRIER
        )
        program.finalize()

        adam = Adam(config.learning_rate or min(0.02, 0.3 / unit_count), schedule="linear")
        cursor = TrainingCursor(len(observed), batch_size, True, self.seed)
        stepper = ProgramStepper(
            program,
            cursor,
            partial(adam.compute_learning_rates, total_steps=config.n_iter),
            adam.kernel_parameters,
        )
        return run_training(stepper, config.n_iter)
