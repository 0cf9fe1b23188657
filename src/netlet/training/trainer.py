"""The one training loop. A model supplies a `Stepper`, and everything else is a `Callback`."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from time import monotonic
from typing import Protocol

NEVER = sys.maxsize  # a step that no run reaches


class StopReason(Enum):
    """Why `run_training` returned."""

    COMPLETED = auto()  # all planned steps were taken
    CONVERGED = auto()  # a stopping rule was met, such as early stopping
    TIME_LIMIT = auto()
    INTERRUPTED = auto()  # by Ctrl-C

    def raise_if_interrupted(self) -> None:
        """Raise `KeyboardInterrupt` for `INTERRUPTED`, once the caller has stored the trained weights."""
        if self is StopReason.INTERRUPTED:
            raise KeyboardInterrupt


class Stepper(Protocol):
    """An optimizer bound to a model and its training data."""

    @property
    def step_count(self) -> int:
        """The number of steps taken so far."""

    @property
    def loss(self) -> float | None:
        """The latest training loss, or None if the algorithm does not compute one."""

    def advance_to(self, step: int, total_steps: int) -> StopReason | None:
        """Take at least one step toward `step`, on a learning rate schedule that ends at `total_steps`.

        A stepper may return before `step`, so that callbacks and Ctrl-C never wait long. If it can take no
        further step, it returns the reason.
        """


@dataclass(slots=True)
class TrainingRun:
    """The state of one call of `run_training`, as callbacks see it."""

    stepper: Stepper
    total_steps: int  # a callback may change it
    stepping_seconds: float = 0.0  # spent in the stepper, excluding callbacks


class Callback:
    """Code that runs between the stepper's calls. Subclasses override the hooks that they need."""

    def get_next_step(self, run: TrainingRun) -> int:
        """Return the next step at which `on_step` must run. The stepper never passes it."""
        return NEVER

    def on_step(self, run: TrainingRun) -> StopReason | None:
        """Run after each call of the stepper, which may have stopped at any step. Return a reason to stop."""
        return None

    def on_end(self, reason: StopReason) -> None:
        """Run once when training ends without an exception."""


_context_callbacks: ContextVar[tuple[Callback, ...]] = ContextVar("callbacks", default=())


def use_callbacks(*callbacks: Callback) -> AbstractContextManager[object]:
    """Add `callbacks` to each run that this thread starts inside the `with` block.

    This reaches the estimators' `fit` methods, whose signatures are scikit-learn's.
    """
    return _context_callbacks.set(tuple(dict.fromkeys(_context_callbacks.get() + callbacks)))


def run_training(stepper: Stepper, total_steps: int, callbacks: Sequence[Callback] = ()) -> StopReason:
    """Advance `stepper` to `total_steps`, or until a callback or Ctrl-C stops it, and return the reason.

    Callbacks run in order, followed by those of `use_callbacks`. The first reason to stop is the result.
    """
    run, callbacks = TrainingRun(stepper, total_steps), (*callbacks, *_context_callbacks.get())
    reason = None
    try:
        while reason is None and stepper.step_count < run.total_steps:
            next_step = run.total_steps
            for callback in callbacks:
                next_step = min(next_step, callback.get_next_step(run))
            start_time = monotonic()
            if reason := stepper.advance_to(next_step, run.total_steps):
                break
            run.stepping_seconds += monotonic() - start_time
            for callback in callbacks:
                requested_reason = callback.on_step(run)
                reason = reason or requested_reason
    except KeyboardInterrupt:
        reason = StopReason.INTERRUPTED
    reason = reason or StopReason.COMPLETED
    for callback in callbacks:
        callback.on_end(reason)
    return reason
