"""A task backend that needs no cluster."""

from collections.abc import Callable
from typing import Any

from netlet.distributed.strategies import TaskBackend


class SimulatedBackend(TaskBackend):
    """Runs the tasks of all workers serially in this thread, which gives the same model as a cluster."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self.task_count = 0

    def submit(self, function: Callable[..., Any], *arguments: Any, worker_slot: int | None = None) -> Any:
        self.task_count += 1
        return function(*arguments)

    def gather(self, futures: list[Any]) -> list[Any]:
        return futures
