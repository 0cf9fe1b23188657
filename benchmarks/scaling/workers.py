"""Time one and two Dask workers, measure the cost of a round, and estimate the efficiency of many workers."""

import math
import pickle
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

from distributed import get_task_stream

import netlet
from benchmarks import markdown
from benchmarks.scaling import synthetic
from netlet.distributed.dask_backend import connect_client
from netlet.distributed.strategies import FAN_IN, LocalSGD, choose_replica_count

ROW_COUNT = 500_000
LINK_BYTES_PER_SECOND = 1.25e8  # assumes gigabit Ethernet
MODELS: dict[str, Callable[[], Any]] = {
    "table": partial(netlet.TabularRegressor, random_state=0),
    "mlp": partial(netlet.MLPRegressor, hidden_layer_sizes=(256, 256), max_iter=12, random_state=0),
}


class RoundProfile(NamedTuple):
    """The measurements of one round of local SGD."""

    seconds: float
    step_fraction: float  # of a full round's steps
    network_count: int
    sent_bytes: int  # per task
    received_bytes: int  # per task


class FitProfile(NamedTuple):
    """The measurements of one distributed fit."""

    seconds: float
    rounds: list[RoundProfile]
    task_seconds: list[float]  # of each training task
    scheduling_seconds: float  # per empty task


def _profile_fit(name: str, worker_count: int) -> FitProfile:
    """Fit the model `name` on a local Dask cluster, and return the measurements."""
    X = synthetic.make_table(ROW_COUNT, 0)
    rounds = []
    advance = LocalSGD.advance
    X, y = (
        X.drop("y") if name == "table" else X.drop("y", "shop").to_numpy().astype("float32"),
        X["y"].to_numpy(),
    )

    def advance_with_timing(strategy: LocalSGD, stop_steps: list[int], schedule: Any) -> None:
        trainer, start_time = strategy.trainers[0], time.perf_counter()
        step_fraction = (stop_steps[-1] - trainer.step_count) / strategy.steps_per_round
        advance(strategy, stop_steps, schedule)
        seconds = time.perf_counter() - start_time
        sizes = (len(pickle.dumps(message)) for message in (trainer.get_position(), trainer.get_state()))
        rounds.append(RoundProfile(seconds, step_fraction, len(strategy.trainers), *sizes))

    with connect_client("local", worker_count) as client:
        warm_up_model = MODELS[name]().set_params(**{"time_limit" if name == "table" else "max_iter": 1})
        warm_up_model.fit(X[:60_000], y[:60_000], client=client)  # the workers load their kernels
        start_time = time.perf_counter()
        client.gather([client.submit(abs, 0, pure=False) for _ in range(200)])
        scheduling_seconds = (time.perf_counter() - start_time) / 200
        with patch.object(LocalSGD, "advance", advance_with_timing), get_task_stream(client) as stream:
            start_time = time.perf_counter()
            MODELS[name]().fit(X, y, client=client)
            seconds = time.perf_counter() - start_time
    spans = (span for task in stream.data if "run_local_steps" in task["key"] for span in task["startstops"])
    return FitProfile(
        seconds,
        rounds,
        [span["stop"] - span["start"] for span in spans if span["action"] == "compute"],
        scheduling_seconds,
    )


def _estimate_efficiency(fit: FitProfile, overhead: float, worker_count: int) -> float:
    """Estimate the parallel efficiency of a full round, on a table large enough to use every worker.

    Each stage of tasks (broadcast, training and each level of merging) costs the full measured `overhead`.
    The scheduling time of each task and the transfer time of one network link are added.
    """
    _, _, network_count, sent_bytes, received_bytes = fit.rounds[0]
    replica_count = choose_replica_count(worker_count, network_count, worker_count)
    task_count = network_count * replica_count
    tasks_per_round = len(fit.task_seconds) / len(fit.rounds)
    task_seconds = (
        sum(fit.task_seconds) / sum(round_.step_fraction for round_ in fit.rounds) / tasks_per_round
    )
    max_state_count = max(FAN_IN // network_count, 1)
    state_count = replica_count
    stage_count = 1
    traffic_bytes = task_count * sent_bytes
    if replica_count > max_state_count:  # the workers broadcast the position among themselves
        stage_count = 2
        traffic_bytes = (network_count + math.ceil(math.log2(replica_count))) * sent_bytes
    while state_count > max_state_count:
        stage_count += 1
        traffic_bytes += min(state_count, FAN_IN) * received_bytes
        state_count = math.ceil(state_count / FAN_IN)
    traffic_bytes += network_count * state_count * received_bytes
    idle_seconds = (
        stage_count * overhead + task_count * fit.scheduling_seconds + traffic_bytes / LINK_BYTES_PER_SECOND
    )
    round_seconds = math.ceil(task_count / worker_count) * task_seconds + idle_seconds
    return task_count * task_seconds / (worker_count * round_seconds)


def run_benchmark(options: Namespace) -> None:
    columns = "One worker, s", "Two workers, s", "Speedup", "Target", "Met", "Outside rounds, s", "Round, s"
    costs = "Round overhead, ms", "Scheduling per task, ms", "Sent per task, kB", "Received per task, kB"
    markdown.print_header(
        f"{ROW_COUNT:,} rows", "Model", *columns, *costs, "Estimated efficiency, 10 workers", "100 workers"
    )
    for name in options.models:
        serial, parallel = (_profile_fit(name, worker_count) for worker_count in (1, 2))
        total_round_seconds = sum(round_.seconds for round_ in parallel.rounds)
        overhead = (total_round_seconds - sum(parallel.task_seconds) / 2) / len(parallel.rounds)
        markdown.print_row(
            name,
            serial.seconds,
            parallel.seconds,
            *markdown.format_speedup(serial.seconds / parallel.seconds, 1.6),
            parallel.seconds - total_round_seconds,
            median(round_.seconds for round_ in parallel.rounds),
            overhead * 1e3,
            parallel.scheduling_seconds * 1e3,
            parallel.rounds[0].sent_bytes / 1e3,
            parallel.rounds[0].received_bytes / 1e3,
            *(f"{_estimate_efficiency(parallel, overhead, worker_count):.0%}" for worker_count in (10, 100)),
        )
