"""Train one network shard by shard.

The position in the data is a function of the step count, so another thread, a Dask worker or a resumed run
can continue the training.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from netlet.data.shards import Shard, Shards
from netlet.kernels.optimizers import FIRST_MOMENT, SECOND_MOMENT, WEIGHTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.optimizers import FirstOrderOptimizer
from netlet.network.state import Counters
from netlet.network.stepper import GradientStepper
from netlet.utils.typing import Array

Schedule = Callable[[Array], Array]  # maps step indices to the learning rates for `GradientStepper.run_until`
TrainerState = Mapping[str, Any]

UNLIMITED_STEP_COUNT = 2**62
_STATE_BUFFERS = [WEIGHTS, FIRST_MOMENT, SECOND_MOMENT]


class ShardTrainer(ABC):
    """Trains a network for `steps_per_shard` steps on each shard in turn.

    A subclass is pickled as its `constructor_arguments`, without its trained weights.
    """

    constructor_arguments: tuple[Any, ...]
    steps_per_shard = UNLIMITED_STEP_COUNT
    # Operations between two averaging steps. Fewer give a better model; more amortize the communication.
    task_flop_count = 2e10
    replica_index = 0
    loss: float | None = None  # the latest training loss
    n_jobs: int | None = 1
    accumulators: Sequence[Array] = ()  # arrays that the layers add to during training

    def __init__(
        self, executor: Executor, optimizer: FirstOrderOptimizer, shards: Shards, batch_size: int, seed: int
    ) -> None:
        self.executor, self.optimizer, self.shards, self.batch_size = executor, optimizer, shards, batch_size
        self.state, self.seed, self.replica_count = executor.state, seed, shards.replica_count
        optimizer.initialize_state(self.state)
        self.initial_counters, self.step_count = self.state.counters, 0
        self.weight_sum = np.zeros_like(self.state.weights)  # of the weights at each stop step, for averaging
        self.loss_sum, self.row_count = 0.0, 0  # over the rows processed
        self._current_pass: tuple[int, GradientStepper | None] = -1, None

    @abstractmethod
    def select_rows(self, shard: Shard) -> tuple[ArrayDataset, int] | None:
        """Return this network's training rows in `shard` and their batch size, or None if it has none."""

    @property
    def step_flop_count(self) -> int:
        """The number of operations in the forward and backward passes of one batch."""
        return 3 * self.executor.architecture.flop_count * self.batch_size

    def advance(
        self, stop_steps: Sequence[int], schedule: Schedule, horizon: int = UNLIMITED_STEP_COUNT
    ) -> None:
        """Train up to each of `stop_steps`, and add the weights at each one to `weight_sum`.

        No shard is prefetched for a step beyond `horizon`.
        """
        for stop in stop_steps:
            while self.step_count < stop:
                pass_index, start_step = divmod(self.step_count, self.steps_per_shard)
                pass_offset = self.step_count - start_step
                stop_step = min(stop - pass_offset, self.steps_per_shard)
                if pass_index != self._current_pass[0]:
                    self.release_shard()
                    prefetch = pass_offset + self.steps_per_shard < horizon
                    self._current_pass = pass_index, self._open_shard(pass_index, prefetch)
                if stepper := self._current_pass[1]:
                    stepper.seek(start_step)
                    stepper.run_until(stop_step, _offset_schedule(schedule, pass_offset))
                    self.loss = stepper.loss
                    self.loss_sum += stepper.loss_sum
                    self.row_count += stepper.processed_row_count
                self.step_count = pass_offset + stop_step
            self.weight_sum += self.state.weights

    def _open_shard(self, pass_index: int, prefetch: bool) -> GradientStepper | None:
        """Return a stepper over the shard of this pass, or None if it has no training rows."""
        shards = self.shards
        index, next_index = (
            (number * self.replica_count + self.replica_index) % shards.shard_count
            for number in (pass_index, pass_index + 1)
        )
        if (selection := self.select_rows(shards.get_shard(index, next_index if prefetch else None))) is None:
            return None
        dataset, batch_size = selection
        self._set_counters(pass_index * self.steps_per_shard)
        seed = (self.seed + self.replica_index) % 2**63
        return GradientStepper(self.executor, dataset, self.optimizer, batch_size, 1, True, seed, self.n_jobs)

    def _set_counters(self, step_count: int) -> None:
        """Set the network's counters to their values after `step_count` steps of this trainer."""
        epoch, step, optimizer_step = self.initial_counters
        self.state.counters = Counters(
            epoch + step_count // self.steps_per_shard, step + step_count, optimizer_step + step_count
        )

    def release_shard(self) -> None:
        """Release the current shard."""
        (_, stepper), self._current_pass = self._current_pass, (-1, None)
        if stepper:
            stepper.close()

    def get_position(self) -> dict[str, Any]:
        """Return the step count, the weights and the optimizer state, without SIMD padding."""
        factors = {"factors": self.state.soap_factors.read_arrays()} if self.state.has_soap_factors else {}
        return factors | {
            "steps": self.step_count,
            "buffers": self.state.remove_padding(self.state.buffers[_STATE_BUFFERS]),
        }

    def get_state(self) -> dict[str, Any]:
        """Return the position and the accumulated sums. Checkpoints store these keys."""
        sums = {
            "weight_sum": self.state.remove_padding(self.weight_sum),
            "accumulators": [*self.accumulators],
        }
        return self.get_position() | sums | {"loss_sum": self.loss_sum, "rows": self.row_count}

    def set_position(self, position: TrainerState) -> None:
        """Restore the result of `get_position`."""
        self.step_count = position["steps"]
        self.state.buffers[_STATE_BUFFERS, : len(self.state.weights)] = self.state.add_padding(
            position["buffers"]
        )
        if self.state.has_soap_factors:
            self.state.soap_factors.write_arrays(position["factors"])
        self._set_counters(self.step_count)

    def merge_state(self, state: TrainerState) -> None:
        """Restore the position in `state`, a result of `get_state`, and add its sums to this trainer's."""
        self.set_position(state)
        self.weight_sum += self.state.add_padding(state["weight_sum"])
        self.loss = state["loss_sum"] / state["rows"] if state["rows"] else self.loss
        self.loss_sum += state["loss_sum"]
        self.row_count += state["rows"]
        for accumulator, increment in zip(self.accumulators, state["accumulators"], strict=True):
            accumulator += increment

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            type(self),
            self.constructor_arguments,
            (self.initial_counters, self.replica_count, self.steps_per_shard),
        )

    def __setstate__(self, state: tuple[Counters, int, int]) -> None:
        self.initial_counters, self.replica_count, self.steps_per_shard = state
        self.n_jobs = 1  # a task on a worker uses one thread


def _offset_schedule(schedule: Schedule, offset: int) -> Schedule:
    """Return `schedule` for step numbers that count from `offset`."""
    return lambda steps: schedule(offset + steps)


def merge_states(*states: TrainerState) -> TrainerState:
    """Merge the states of replicas: average weights and moments by row count, and add the other sums.

    Each replica has its own SOAP bases, in which its moments are expressed, so these cannot be averaged. The
    result has the factors and the moments of the replica with the most rows.
    """
    row_counts = np.array([state["rows"] for state in states])
    weights = row_counts / row_counts.sum() if row_counts.any() else np.full(len(states), 1 / len(states))

    def compute_mean(name: str) -> Array:
        total = sum(weight * state[name] for weight, state in zip(weights, states, strict=True))
        return np.asarray(total, states[0][name].dtype)

    merged = {
        "steps": states[0]["steps"],
        **{name: compute_mean(name) for name in ("buffers", "weight_sum")},
        **{name: sum(state[name] for state in states) for name in ("loss_sum", "rows")},
        "accumulators": [
            sum(arrays) for arrays in zip(*(state["accumulators"] for state in states), strict=True)
        ],
    }
    if "factors" in (largest := states[int(row_counts.argmax())]):
        merged["factors"], merged["buffers"][1:] = largest["factors"], largest["buffers"][1:]
    return merged
