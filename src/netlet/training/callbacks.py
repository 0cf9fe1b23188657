"""Callbacks that any model can use: periodic functions, time limits and cancellation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from time import monotonic

from netlet.training.trainer import NEVER, Callback, StopReason, TrainingRun


@dataclass(eq=False)
class PeriodicCallback(Callback):
    """Call `function` whenever `offset + step_count` is a multiple of `period`. True stops training."""

    period: int
    function: Callable[[], bool | None]
    offset: int = 0

    def get_next_step(self, run: TrainingRun) -> int:
        step = run.stepper.step_count
        return step + self.period - (self.offset + step) % self.period

    def on_step(self, run: TrainingRun) -> StopReason | None:
        is_due = (self.offset + run.stepper.step_count) % self.period == 0
        return StopReason.CONVERGED if is_due and self.function() else None


@dataclass(eq=False)
class TimeLimit(Callback):
    """Stop training at `deadline`, a value of `time.monotonic()`."""

    deadline: float

    def on_step(self, run: TrainingRun) -> StopReason | None:
        is_unfinished = run.stepper.step_count < run.total_steps
        return StopReason.TIME_LIMIT if is_unfinished and monotonic() > self.deadline else None


@dataclass(eq=False)
class ScheduleTimeLimit(TimeLimit):
    """Shorten the schedule so that it ends by `deadline`, and the learning rate still decays to zero.

    planned_steps: The length of the schedule without a time limit.
    first_step: The step count at which this run starts.
    check_count: If set, the clock is read about this many times. Otherwise only when the stepper returns.
    get_reserved_seconds: Given the run and the seconds left, returns those that other callbacks will need.
    """

    planned_steps: int
    first_step: int = 0
    check_count: int | None = None
    get_reserved_seconds: Callable[[TrainingRun, float], float] = lambda run, seconds_left: 0.0

    def get_next_step(self, run: TrainingRun) -> int:
        if self.check_count is None or self.deadline == math.inf:
            return NEVER
        step = run.stepper.step_count  # the intervals double at first, while the speed is unknown
        return step + min(run.total_steps // self.check_count, step) + 1

    def on_step(self, run: TrainingRun) -> None:
        if self.deadline < math.inf:
            step, seconds_left = run.stepper.step_count, self.deadline - monotonic()
            seconds_left -= self.get_reserved_seconds(run, seconds_left)
            steps_per_second = (step - self.first_step) / max(run.stepping_seconds, 1e-3)
            run.total_steps = min(self.planned_steps, step + max(int(seconds_left * steps_per_second), 0))


class TrainingCanceledError(Exception):
    """Another thread has canceled this training run."""


@dataclass(eq=False)
class Cancellation(Callback):
    """Raise `TrainingCanceledError` once `event` is set. Ctrl-C itself reaches only the main thread."""

    event: Event

    def on_step(self, run: TrainingRun) -> None:
        if self.event.is_set():
            raise TrainingCanceledError


class StopReasonRecorder(Callback):
    """Records why the runs inside one `fit` ended. An interrupt or a time limit in any run takes priority."""

    reason = StopReason.COMPLETED

    def on_end(self, reason: StopReason) -> None:
        self.reason = max(self.reason, reason, key=lambda candidate: candidate.value)
