"""Steppers that run an MLP's epochs with a minibatch solver, in memory or over shards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netlet.data.shards import Shard, Shards
from netlet.distributed.context import DataSource
from netlet.distributed.shard_trainer import ShardTrainer
from netlet.errors import InputError, ParameterWarning, emit_warning
from netlet.kernels.context import OptimizerParameters
from netlet.kernels.optimizers import ADAM, MOMENTUM, NESTEROV, PLAIN_SGD
from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.data import MLPData, attach_targets
from netlet.models.mlp.model import MLPModel
from netlet.models.mlp.sampler import EpochSampler
from netlet.network import state_dict
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.optimizers import SOAP, FirstOrderOptimizer, Muon
from netlet.network.stepper import GradientStepper
from netlet.utils.typing import Array

AUTO_BATCH_SIZE = 200
MAX_SCALED_LEARNING_RATE = 0.01  # the limit of multiplying the learning rate by the replica count


class EpochLosses(NamedTuple):
    """The losses of one epoch, on scaled targets."""

    mean_loss: float
    mean_penalty: float
    output_losses: Array  # each output's contribution to the loss


@dataclass(frozen=True)
class _FixedRuleOptimizer(FirstOrderOptimizer):
    """An optimizer whose kernel parameters are set directly, to match scikit-learn's update."""

    fixed_parameters: OptimizerParameters

    @property
    def kernel_parameters(self) -> OptimizerParameters:
        return self.fixed_parameters


def _create_optimizer(config: MLPConfig) -> FirstOrderOptimizer:
    if config.solver in ("soap", "muon"):
        return (SOAP if config.solver == "soap" else Muon)(config.learning_rate_init)
    if config.solver == "adam":
        parameters = OptimizerParameters(
            ADAM, config.beta_1, config.beta_2, config.epsilon, epsilon_before_correction=1.0
        )
    elif config.momentum:
        parameters = OptimizerParameters(NESTEROV if config.nesterovs_momentum else MOMENTUM, config.momentum)
    else:
        parameters = OptimizerParameters(PLAIN_SGD, config.momentum)
    return _FixedRuleOptimizer(config.learning_rate_init, parameters)


def _resolve_batch_size(config: MLPConfig, row_count: int) -> int:
    """Return the batch size, at most `row_count`. Warn if that reduces an explicit `batch_size`."""
    batch_size = AUTO_BATCH_SIZE if config.batch_size == "auto" else int(config.batch_size)
    if batch_size > row_count and config.batch_size != "auto":
        message = f"batch_size={batch_size} is clipped to the training row count, {row_count}"
        emit_warning(message, ParameterWarning)
    return min(batch_size, row_count)


class InMemoryEpochRunner:
    """A stepper whose step is one epoch over rows in memory, in scikit-learn's row order."""

    steps_per_epoch = 1
    step_count = 0
    loss: float | None = None

    def __init__(
        self,
        model: MLPModel,
        config: MLPConfig,
        executor: Executor,
        dataset: ArrayDataset,
        data: MLPData,
        train_rows: Array,
        sampler: EpochSampler | None,
        get_learning_rate: Callable[[], float],
    ) -> None:
        self.model, self.config, self.executor, self.data = model, config, executor, data
        self.get_learning_rate = get_learning_rate
        self.row_count = len(train_rows)
        self.checkpoint_inputs = tuple(data)
        self.row_weights = data.combine_weights()
        self.batch_size = _resolve_batch_size(config, self.row_count)
        self.batch_starts = np.arange(0, self.row_count, self.batch_size)
        self.batch_sizes = np.minimum(self.row_count - self.batch_starts, self.batch_size)
        self.row_order, self.sampler = train_rows, None
        if config.shuffle and len(self.batch_starts) > 1:
            self.sampler = sampler
            if sampler:
                self.row_order = sampler.row_order
            else:
                rng = np.random.default_rng([model.seed, model.training_state.processed_row_count])
                self.row_order = rng.permutation(self.row_count)
        weights = None if self.row_weights is None else np.zeros((len(self.row_weights), 1), model.dtype)
        self.dataset = dataset._replace(row_indices=self.row_order[None], sample_weights=weights)
        self.stepper: GradientStepper | None = None  # created after any checkpoint has been restored

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run one epoch."""
        model, config, learning_rate = self.model, self.config, self.get_learning_rate()
        if self.stepper is None:
            optimizer = _create_optimizer(config)
            self.stepper = GradientStepper(
                self.executor, self.dataset, optimizer, self.batch_size, 1, False, model.seed, config.n_jobs
            )
        if self.sampler is not None:
            model.training_state.shuffle_count += 1
            self.sampler.shuffle_to(model.training_state.shuffle_count)
        batch_count, first_step = len(self.batch_starts), self.stepper.step_count
        rates = np.empty((2, batch_count))  # each batch's learning rate and L2 coefficient
        rates[0], rates[1] = learning_rate, config.alpha / self.batch_sizes
        model.loss_accumulator.penalties[:] = 0
        model.loss_accumulator.output_losses[:] = 0
        if self.row_weights is not None and self.dataset.sample_weights is not None:
            normalized_weights, rates[1] = self._normalize_weights(self.row_weights[self.row_order])
            self.dataset.sample_weights[self.row_order, 0] = normalized_weights
        self.stepper.run_until(
            first_step + batch_count,
            rates if batch_count == 1 else lambda steps: rates[:, steps - first_step],
        )
        self.step_count += 1
        self.loss = self.stepper.epoch_losses.pop()

    def finish_epoch(self) -> EpochLosses:
        """Return the losses of the epoch that has just ended."""
        accumulator = self.model.loss_accumulator
        mean_penalty = float(accumulator.penalties.sum()) / self.row_count
        return EpochLosses(self.loss or 0.0, mean_penalty, accumulator.output_losses[0])

    def _normalize_weights(self, weights: Array) -> tuple[Array, Array]:
        """Return `weights` scaled to a mean of 1 in each batch, and each batch's L2 coefficient.

        With a batch size of 1 that would cancel the class weights, so only sample weights are divided out.
        """
        weight_sums = weights
        if self.batch_size > 1:
            weight_sums = np.add.reduceat(weights, self.batch_starts)
        elif self.data.class_weights is not None:
            sample_weights = self.data.sample_weights
            weight_sums = (
                np.ones(self.row_count) if sample_weights is None else sample_weights[self.row_order]
            )
        weight_sums = np.where(weight_sums > 0, weight_sums, np.inf)
        batch_means = np.repeat(weight_sums / self.batch_sizes, self.batch_sizes)
        return weights / batch_means, self.config.alpha / weight_sums

    def close(self) -> None:
        if self.stepper:
            self.stepper.close()

    def get_state(self) -> Any:
        return [
            *state_dict.serialize_state(self.model.network_state, self.model.network.history),
            self.step_count,
        ]

    def set_state(self, state: Any) -> None:
        metadata, arrays, self.step_count = state
        state_dict.load_state(metadata, arrays, self.model.network_state)


class MLPShardTrainer(ShardTrainer):
    """Trains an MLP on the rows of each shard that column `mask_column` of its training mask selects."""

    task_flop_count = 8e10  # an MLP trains for many epochs, which compensates for less frequent averaging

    def __init__(
        self,
        shards: Shards,
        mask_column: int,
        model: MLPModel,
        optimizer: FirstOrderOptimizer,
        batch_size: int,
    ) -> None:
        self.constructor_arguments = shards, mask_column, model, optimizer, batch_size
        self.mask_column, self.model = mask_column, model
        super().__init__(model.network.executor, optimizer, shards, batch_size, model.seed)
        self.steps_per_shard = math.ceil(
            shards.training_row_counts[mask_column] / shards.shard_count / batch_size
        )
        self.accumulators = model.loss_accumulator.penalties, model.loss_accumulator.output_losses
        for sums in self.accumulators:  # may hold the values of an earlier fit
            sums[:] = 0

    def select_rows(self, shard: Shard) -> tuple[ArrayDataset, int] | None:
        train_rows = np.flatnonzero(shard.training_mask[:, self.mask_column])
        if len(train_rows) < 2:
            return None
        dataset = attach_targets(self.model, ArrayDataset(shard.X), shard.y.reshape(len(shard.y), -1))
        weights = None if shard.weights is None else shard.weights.astype(self.model.dtype)[:, None]
        return dataset._replace(sample_weights=weights).take_rows(train_rows), self.batch_size


class ShardedEpochRunner:
    """A stepper whose epoch visits each shard once. The row weights have a mean of 1 over all shards."""

    def __init__(
        self,
        model: MLPModel,
        config: MLPConfig,
        dataset: ArrayDataset,
        data: MLPData,
        train_rows: Array,
        data_source: DataSource,
        get_learning_rate: Callable[[], float],
    ) -> None:
        self.get_learning_rate = get_learning_rate
        if dataset.extra_matrices:
            raise InputError("training on a cluster requires dense rows, got a sparse X")
        dataset.check_finite(model.dtype)  # before sharding, so that the error gives the row's index in X
        training_mask = np.zeros((len(data.T), 1), bool)
        training_mask[train_rows] = True
        weights = data.combine_weights()
        mean_weight = 1.0 if weights is None or data_source.shards else float(weights[train_rows].mean())
        all_rows = Shard(data.X, data.T, None if weights is None else weights / mean_weight, training_mask)
        shards = data_source.prepare_shards(all_rows, model.seed)
        self.row_count, self.checkpoint_inputs = (
            int(shards.training_row_counts[data_source.network_index]),
            shards.fingerprint_values,
        )
        batch_size = _resolve_batch_size(config, self.row_count)
        self.trainer = MLPShardTrainer(
            shards, data_source.network_index, model, _create_optimizer(config), batch_size
        )
        self.trainer.n_jobs = config.n_jobs
        self.l2_coefficient = config.alpha / (batch_size * mean_weight)
        self.steps_per_epoch = self.trainer.steps_per_shard * shards.shard_count // shards.replica_count
        self.strategy = data_source.create_strategy([self.trainer], 1)

    @property
    def step_count(self) -> int:
        return self.trainer.step_count

    @property
    def loss(self) -> float | None:
        return self.trainer.loss

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run one synchronization round. An epoch is divided into rounds of nearly equal length."""
        trainer, epoch_length, learning_rate = self.trainer, self.steps_per_epoch, self.get_learning_rate()
        # Linear scaling rule: each replica takes only a fraction of the epoch's steps.
        learning_rate = max(
            learning_rate, min(learning_rate * trainer.replica_count, MAX_SCALED_LEARNING_RATE)
        )
        first_step = trainer.step_count // epoch_length * epoch_length
        round_count = math.ceil(epoch_length / self.strategy.steps_per_round)
        round_ends = (first_step + epoch_length * (index + 1) // round_count for index in range(round_count))
        stop_step = next(end for end in round_ends if end > trainer.step_count)
        self.strategy.advance([stop_step], partial(_get_constant_rates, learning_rate, self.l2_coefficient))

    def finish_epoch(self) -> EpochLosses:
        """Return the losses of the epoch that has just ended, and reset their sums."""
        trainer = self.trainer
        penalties, output_losses = trainer.accumulators
        row_count = max(trainer.row_count, 1)
        mean_penalty = float(penalties.sum()) / row_count
        losses = EpochLosses(trainer.loss_sum / row_count, mean_penalty, output_losses[0].copy())
        trainer.loss_sum, trainer.row_count = 0.0, 0
        penalties[:], output_losses[:] = 0, 0
        return losses

    def close(self) -> None:
        self.trainer.release_shard()

    def get_state(self) -> Any:
        return self.trainer.get_state()

    def set_state(self, state: Any) -> None:
        self.trainer.merge_state(state)


type EpochRunner = InMemoryEpochRunner | ShardedEpochRunner


def _get_constant_rates(learning_rate: float, l2_coefficient: float, steps: Array) -> Array:
    return np.array([[learning_rate], [l2_coefficient]])
