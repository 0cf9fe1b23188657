"""Contrastive divergence for both RBMs: the hyperparameters, the two phases of a step, and the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from netlet.errors import DivergenceError, InputError
from netlet.kernels.context import TrainingCursor
from netlet.kernels.energy import contrastive_divergence, partitioning, sampling
from netlet.models.energy.chains import GibbsChains
from netlet.models.energy.program import (
    FLOAT32,
    DataMatrix,
    EnergyProgram,
    ProgramStepper,
    estimate_row_flops,
)
from netlet.models.energy.rbm import RBMModel
from netlet.network.optimizers import SCHEDULES, FirstOrderOptimizer
from netlet.network.program import SyncMode
from netlet.training.trainer import StopReason, run_training
from netlet.utils.array_validation import as_row_major
from netlet.utils.config_fields import (
    declare_parameter,
    validate_parameters,
)
from netlet.utils.constraints import (
    BOOLEAN_OR_BIT,
    NON_NEGATIVE_INTEGER,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    require_choice,
    require_integer,
)
from netlet.utils.typing import Array

# The program is unrolled over Gibbs steps and temperatures, so each one takes memory before training starts.
_MAX_UNROLL_COUNT = 99_999
GIBBS_STEP_COUNT = require_integer(1, _MAX_UNROLL_COUNT)


@dataclass(kw_only=True, repr=False, eq=False)
class RBMConfig:
    """The training hyperparameters of an RBM."""

    learning_rate: float | None = declare_parameter(
        None,
        POSITIVE_NUMBER | NONE,
        "Initial learning rate. None selects it from the type and size of the RBM.",
    )
    batch_size: int = declare_parameter(
        10, POSITIVE_INTEGER, "Minibatch size, which is also the number of Markov chains."
    )
    n_iter: int | None = declare_parameter(
        None, NON_NEGATIVE_INTEGER | NONE, "Number of epochs. None selects it from the type of the RBM."
    )
    n_gibbs_steps: int = declare_parameter(
        1,
        GIBBS_STEP_COUNT,
        "Number of Gibbs steps for each update: the k of CD-k. More steps improve samples and likelihood, "
        "and take proportionally longer.",
    )
    persistent: bool = declare_parameter(
        True,
        BOOLEAN_OR_BIT,
        "Whether to use persistent contrastive divergence (Tieleman, 2008). False restarts the chains from "
        "the data in each step.",
    )
    n_temperatures: int | None = declare_parameter(
        None,
        require_integer(1, _MAX_UNROLL_COUNT) | NONE,
        "Number of temperatures for parallel tempering, which improves mixing between modes. None is 6 for "
        "up to 32 hidden units, 8 for a Gaussian RBM of up to 128 features, and otherwise 1.",
    )
    schedule: str = declare_parameter(
        "linear",
        require_choice(*SCHEDULES),
        "Learning rate schedule of `fit`. 'linear' and 'cosine' decay to zero.",
    )
    shuffle: bool = declare_parameter(True, BOOLEAN_OR_BIT, "Whether to shuffle the samples in each epoch.")
    weight_decay: float = declare_parameter(
        0.0,
        NON_NEGATIVE_NUMBER,
        "Decoupled weight decay: each step multiplies the weights by 1 - learning_rate * weight_decay.",
    )
    sparsity: float | None = declare_parameter(
        None,
        POSITIVE_FRACTION | NONE,
        "Target mean activation of each hidden unit. None disables the sparsity penalty.",
    )
    sparsity_cost: float = declare_parameter(5.0, NON_NEGATIVE_NUMBER, "Weight of the sparsity penalty.")

    def _check_parameters(self) -> None:
        """Raise `InputError` for an invalid parameter, or an invalid combination of parameters."""
        validate_parameters(self)
        if (self.n_temperatures or 1) > 1 and not self.persistent:
            raise InputError(
                f"n_temperatures={self.n_temperatures} requires persistent=True: only persistent chains "
                "can be tempered"
            )


@dataclass
class RBMTrainingState:
    """The state, apart from the model's parameters, from which `partial_fit` resumes."""

    seed: int
    step: int = 0
    chains: Array | None = None  # the hidden states: (chains, temperatures, hidden)
    moments: list[Array] = field(default_factory=list)  # of Adam


def _select_partition_count(visible_count: int, hidden_count: int, chain_count: int) -> int:
    """Return the number of ranges into which threads divide the visible units, or 1 to divide the rows.

    Threads that divide the rows exchange the weights. With partitions they exchange only hidden logits.
    """
    if visible_count * hidden_count < 2**14 or visible_count < max(
        4 * partitioning.PARTITION_ALIGNMENT, 2 * chain_count
    ):
        return 1
    return 2 if visible_count <= 512 else 4


class RBMTrainer[ModelT: RBMModel](ABC):
    """Builds a program whose pass is one training step. A subclass appends the parameter update."""

    def __init__(
        self,
        model: ModelT,
        state: RBMTrainingState,
        X: DataMatrix,
        config: RBMConfig,
        epoch_count: int,
        optimizer: FirstOrderOptimizer,
        buffer_stride: int = 0,
    ) -> None:
        self.model, self.initial_state, self.config = model, state, config
        self.epoch_count, self.optimizer = epoch_count, optimizer
        row_count, (visible_count, hidden_count) = X.shape[0], model.weights.shape
        batch_size = min(config.batch_size, row_count)
        temperature_count = (config.n_temperatures or model.temperature_count) if config.persistent else 1
        counters = [state.step] * 3  # the epoch (which seeds the shuffle), the step and the optimizer step
        self.cursor = TrainingCursor(row_count, batch_size, bool(config.shuffle), state.seed, *counters)
        self.total_steps = epoch_count * -(-row_count // batch_size)
        row_flops = (2 * config.n_gibbs_steps * temperature_count + 3) * estimate_row_flops(
            model.weights.shape
        )
        program = self.program = EnergyProgram(
            FLOAT32, batch_size, row_flops, epoch_count * row_count, model.n_jobs, buffer_stride=buffer_stride
        )
        partition_count = 1
        if temperature_count == 1:
            partition_count = _select_partition_count(visible_count, hidden_count, batch_size)
        ladder = model.create_ladder(temperature_count)
        self.chains = GibbsChains(program, model.natural_parameters, ladder, partition_count)
        self._hidden_states[:] = np.resize(self._get_initial_hidden_states(), self._hidden_states.shape)
        X = model.standardize_rows(X)
        if isinstance(X, np.ndarray):
            X = as_row_major(X, FLOAT32 if X.itemsize > 1 else X.dtype)
        self.data_partitions = [
            program.append_gather(X, units, append_call)
            for _, units, append_call in self.chains.iter_partitions()
        ]
        self.data_probabilities = program.allocate_buffer(hidden_count)  # P(h = 1 | v) for the batch's rows
        # H in the gradient Vᵀ H.
        self.hidden_stack = program.allocate_buffer(hidden_count, 2 * batch_size + 1)
        self.hidden_statistics = program.copy_to_buffer([model.activity, np.zeros(hidden_count)])

    def _append_phases(self, stack_visible: Callable[[list[Array], int], None]) -> list[tuple[Array, int]]:
        """Append the positive (data) and negative (chain) phases. Return each one's P(h = 1 | v) and offset.

        `stack_visible` is called with each phase's visible states and row offset in the stacks.
        """
        chains, gibbs_step_count, is_persistent = (
            self.chains,
            self.config.n_gibbs_steps,
            self.config.persistent,
        )
        if is_persistent:
            finish_data_logits = chains.begin_hidden_logits(self.data_partitions, self.data_probabilities)
        else:
            chains.sample_hidden(self.data_partitions, self.data_probabilities)
        for gibbs_step in range(gibbs_step_count):
            chains.sample_visible()
            if gibbs_step == gibbs_step_count - 1:
                stack_visible(self.data_partitions, contrastive_divergence.DATA_OFFSET)
                stack_visible(
                    [v[chains.model_rows] for v in chains.v_partitions], contrastive_divergence.CHAIN_OFFSET
                )
            chains.sample_hidden()
            chains.exchange_replicas(gibbs_step, gibbs_step_count)
        if is_persistent:
            finish_data_logits()
            self.program.append_call(sampling.apply_sigmoid, self.data_probabilities)
        chain_probabilities = chains.hidden_probabilities[chains.model_rows]
        return [
            (self.data_probabilities, contrastive_divergence.DATA_OFFSET),
            (chain_probabilities, contrastive_divergence.CHAIN_OFFSET),
        ]

    @property
    def _hidden_states(self) -> Array:
        """A view of the chains' hidden states, of shape (batch size, temperatures, hidden)."""
        return self.chains.h.reshape(self.program.capacity, self.chains.temperature_count, -1)

    def _get_initial_hidden_states(self) -> Array:
        """Return the saved chains if their shape is compatible, or else samples from the mean activations."""
        saved_chains, shape = self.initial_state.chains, self._hidden_states.shape
        if saved_chains is not None and saved_chains.shape[1:] == shape[1:]:
            return saved_chains
        return np.random.default_rng(self.initial_state.seed).random(shape) < self.model.activity

    def _append_hidden_reduction(self) -> None:
        """Append the batch reduction that updates `hidden_statistics`, including the sparsity penalty."""
        target = float(self.config.sparsity or 0)
        cost = float(self.config.sparsity_cost * (target > 0))
        buffers = self.data_probabilities, self.hidden_stack, self.hidden_statistics
        self.program.append_call(
            contrastive_divergence.reduce_hidden, *buffers, target, cost, sync_mode=SyncMode.DISJOINT
        )

    def train(self) -> StopReason:
        """Finalize the program, and run all epochs."""
        self.program.finalize()
        get_rates = partial(self.optimizer.compute_learning_rates, total_steps=self.total_steps)
        stepper = ProgramStepper(self.program, self.cursor, get_rates, self.optimizer.kernel_parameters)
        return run_training(stepper, self.total_steps)

    @abstractmethod
    def _read_model(self) -> tuple[ModelT, list[Array]]:
        """Return the model in the program's buffers, and the optimizer's moments."""

    def get_result(self) -> tuple[ModelT, RBMTrainingState]:
        """Return the current model and training state, also after an interrupt."""
        with np.errstate(all="ignore"):
            model, moments = self._read_model()
        arrays = [value for value in (*vars(model).values(), *moments) if isinstance(value, np.ndarray)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise DivergenceError(
                f"training diverged: lower the learning rate from {self.optimizer.learning_rate:g}, "
                "or the weight decay. The model is unchanged"
            )
        unused_chains = self._get_initial_hidden_states()[self.program.capacity :]
        chains = np.concatenate([self._hidden_states, unused_chains], dtype=FLOAT32)
        step = max(self.program.cursor.step, self.initial_state.step)
        return model, RBMTrainingState(self.initial_state.seed, step, chains, moments)
