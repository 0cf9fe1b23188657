"""Strategies that advance a set of shard trainers by one round of steps: threads, or local SGD."""

import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import batched, chain, islice
from typing import Any

from netlet.data.shards import Shards
from netlet.distributed.shard_trainer import Schedule, ShardTrainer, TrainerState, merge_states
from netlet.utils.log import log_message
from netlet.utils.parallel import parallel_map

# Operations in one round on threads. The time limit, Ctrl-C and checkpoints are handled between rounds.
THREAD_ROUND_FLOP_COUNT = 1e10
SLOWDOWN_TOLERANCE = 1.15  # a round may take this many times as long if it then needs fewer replicas
FAN_IN = 8  # the maximum number of states that one task, or the client, merges

type _Payload = tuple[Shards, list[bytes]]  # the shards, and each pickled trainer


class ThreadStrategy:
    """Trains each network in this process, on one thread."""

    def __init__(self, trainers: Sequence[ShardTrainer], thread_count: int) -> None:
        self.trainers, self.thread_count = trainers, thread_count
        self.steps_per_round = math.ceil(
            THREAD_ROUND_FLOP_COUNT / sum(trainer.step_flop_count for trainer in trainers)
        )

    def advance(self, stop_steps: Sequence[int], schedule: Schedule) -> None:
        """Run one round. The arguments are those of `ShardTrainer.advance`."""
        parallel_map(lambda trainer: trainer.advance(stop_steps, schedule), self.trainers, self.thread_count)


class TaskBackend(ABC):
    """Runs pure functions on workers. An argument may be the future of another task."""

    worker_count: int
    reported_idle_count = 0  # so that idle workers are reported only once

    @abstractmethod
    def submit(self, function: Callable[..., Any], *arguments: Any, worker_slot: int | None = None) -> Any:
        """Return the future of a new task. Tasks of different `worker_slot` prefer different workers."""

    @abstractmethod
    def gather(self, futures: list[Any]) -> list[Any]:
        """Wait for `futures`, and return their results."""


def choose_replica_count(worker_count: int, network_count: int, max_replica_count: int) -> int:
    """Return the smallest number of replicas per network whose round time is close to the minimum.

    Averaging replicas reduces accuracy, whereas training different networks in parallel does not.
    """
    round_times = {
        count: math.ceil(network_count * count / worker_count) / count
        for count in range(1, min(worker_count, max_replica_count) + 1)
    }
    max_time = min(round_times.values(), default=0) * (SLOWDOWN_TOLERANCE if network_count > 1 else 1)
    return next((count for count, time in round_times.items() if time <= max_time), 1)


class LocalSGD:
    """Trains each replica of a network on different shards, and averages the replicas after each round.

    This repeats the method of Zinkevich, Weimer, Smola and Li (2010).
    """

    def __init__(self, trainers: Sequence[ShardTrainer], backend: TaskBackend) -> None:
        self.trainers, self.backend = trainers, backend
        self.steps_per_round = math.ceil(trainers[0].task_flop_count / trainers[0].step_flop_count)
        idle_count = backend.worker_count - len(trainers) * trainers[0].replica_count
        if idle_count > 0 and not backend.reported_idle_count:
            backend.reported_idle_count = idle_count
            log_message(
                f"{idle_count} of {backend.worker_count} workers stay idle: "
                "more replicas would reduce accuracy on this table"
            )
        pickled_trainers = [pickle.dumps(trainer) for trainer in trainers]
        self.payload = backend.submit(_create_payload, trainers[0].shards, pickled_trainers)

    def advance(self, stop_steps: Sequence[int], schedule: Schedule) -> None:
        """Run one round. The arguments are those of `ShardTrainer.advance`."""
        futures_by_trainer = [
            self._submit_round(index, list(stop_steps), schedule) for index in range(len(self.trainers))
        ]
        states = iter(self.backend.gather([*chain(*futures_by_trainer)]))
        for trainer, futures in zip(self.trainers, futures_by_trainer, strict=True):
            trainer.merge_state(merge_states(*islice(states, len(futures))))

    def _submit_round(self, index: int, stop_steps: list[int], schedule: Schedule) -> list[Any]:
        """Submit a task for each replica of trainer `index`, and return the futures of their states.

        With many replicas, the workers broadcast the position and merge the states, to limit the traffic
        through the client.
        """
        submit, trainer = self.backend.submit, self.trainers[index]
        position = trainer.get_position()
        max_future_count = max(FAN_IN // len(self.trainers), 1)
        if trainer.replica_count > max_future_count:
            position = submit(dict, position)
        futures = []
        for replica in range(trainer.replica_count):
            arguments = self.payload, index, replica, position, stop_steps, schedule
            futures.append(
                submit(_run_local_steps, *arguments, worker_slot=index * trainer.replica_count + replica)
            )
        while len(futures) > max_future_count:
            futures = [submit(merge_states, *group) for group in batched(futures, FAN_IN, strict=False)]
        return futures


Strategy = ThreadStrategy | LocalSGD


def _create_payload(shards: Shards, pickled_trainers: list[bytes]) -> _Payload:
    """Return the arguments. Dask recomputes a task's result if its worker dies, but not scattered data."""
    return shards, pickled_trainers


def _run_local_steps(
    payload: _Payload,
    index: int,
    replica: int,
    position: TrainerState,
    stop_steps: list[int],
    schedule: Schedule,
) -> TrainerState:
    """Train one replica of trainer `index` from `position` for one round, and return its state."""
    shards, pickled_trainers = payload
    trainer: ShardTrainer = pickle.loads(pickled_trainers[index])
    trainer.shards, trainer.replica_index = shards, replica  # the tasks on a worker share its shard cache
    trainer.set_position(position)
    trainer.advance(stop_steps, schedule, horizon=stop_steps[-1])
    trainer.release_shard()
    return trainer.get_state()
