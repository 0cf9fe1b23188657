import math
from threading import Event

import numpy as np
import pytest

import netlet
from netlet.estimators.fitting import fit_until, map_training_tasks
from netlet.training import callbacks, trainer
from netlet.training.callbacks import (
    Cancellation,
    PeriodicCallback,
    ScheduleTimeLimit,
    TimeLimit,
    TrainingCanceledError,
)
from netlet.training.early_stopping import EarlyStopping
from netlet.training.progress import use_progress_listener, use_progress_stage
from netlet.training.trainer import StopReason, run_training, use_callbacks

X = np.random.default_rng(0).integers(2, size=(64, 16)).astype(float)
LABELS = np.arange(64) % 2


class CountingStepper:
    """Takes at most `slice_length` steps in one call, and records where it stopped."""

    loss = None

    def __init__(self, slice_length=10**9):
        self.step_count, self.slice_length, self.calls = 0, slice_length, []

    def advance_to(self, step, total_steps):
        self.step_count = min(step, self.step_count + self.slice_length)
        self.calls.append((self.step_count, total_steps))


@pytest.fixture
def timed_stepper(monkeypatch):
    """Return a stepper that advances a fake clock by one second per step."""
    stepper = CountingStepper(7)
    for module in trainer, callbacks:
        monkeypatch.setattr(module, "monotonic", lambda: stepper.step_count)
    return stepper


def test_run_without_callbacks_is_one_call():
    assert run_training(stepper := CountingStepper(), 100) is StopReason.COMPLETED
    assert stepper.calls == [(100, 100)]


@pytest.mark.parametrize("slice_length", [1, 3, 100])
def test_periodic_callbacks_run_exactly_at_their_steps(slice_length):
    stepper, first_steps, second_steps = CountingStepper(slice_length), [], []
    periodic = [
        PeriodicCallback(5, lambda: first_steps.append(stepper.step_count)),
        PeriodicCallback(7, lambda: second_steps.append(stepper.step_count), offset=3),
    ]
    run_training(stepper, 21, periodic)
    assert (first_steps, second_steps) == ([5, 10, 15, 20], [4, 11, 18])


def test_keyboard_interrupt_becomes_stop_reason():
    def raise_interrupt():
        raise KeyboardInterrupt

    reason = run_training(stepper := CountingStepper(), 100, [PeriodicCallback(30, raise_interrupt)])
    assert (reason, stepper.step_count) == (StopReason.INTERRUPTED, 30)
    with pytest.raises(KeyboardInterrupt):
        reason.raise_if_interrupted()


def test_time_limit_stops_after_first_slice_past_deadline(timed_stepper):
    assert run_training(timed_stepper, 100, [TimeLimit(20)]) is StopReason.TIME_LIMIT
    assert timed_stepper.step_count == 21


def test_schedule_time_limit_ends_schedule_at_deadline(timed_stepper):
    assert run_training(timed_stepper, 100, [ScheduleTimeLimit(20, 100)]) is StopReason.COMPLETED
    assert timed_stepper.calls == [(7, 100), (14, 20), (20, 20)]


def test_early_stopping_counts_epochs_since_improvement():
    stepper, scores, best_steps = CountingStepper(), iter([1, 3, 2, 4, 4, 1, 9]), []
    stopping = EarlyStopping(
        10, scores.__next__, 2, on_new_best=lambda: best_steps.append(stepper.step_count)
    )
    assert run_training(stepper, 100, [stopping]) is StopReason.CONVERGED
    assert (stepper.step_count, best_steps) == (60, [10, 20, 40])


def test_context_callback_applies_only_inside_block():
    (event := Event()).set()
    with use_callbacks(Cancellation(event)), pytest.raises(TrainingCanceledError):
        run_training(CountingStepper(), 10)
    assert run_training(CountingStepper(), 10) is StopReason.COMPLETED


def test_progress_of_stage_is_mapped_into_its_range():
    fractions = []
    with use_progress_listener(lambda fraction, loss: fractions.append(fraction)), use_progress_stage(1, 4):
        run_training(CountingStepper(5), 10)
    assert fractions == [0.375, 0.5]


@pytest.mark.parametrize(
    "estimator",
    [
        netlet.MLPClassifier(),
        netlet.MLPClassifier(solver="lbfgs"),
        netlet.Perceptron(),
        netlet.Autoencoder(max_iter=10**6),
        netlet.BernoulliRBM(n_iter=10**6),
        netlet.DBN((64, 64), n_iter=10**6),
        netlet.BoltzmannMachine(method="gibbs", n_iter=10**7),
    ],
    ids=repr,
)
def test_time_limit_leaves_every_estimator_fitted_without_warning(estimator, recwarn):
    assert fit_until(-math.inf, estimator, X, LABELS) is StopReason.TIME_LIMIT
    assert estimator.n_features_in_ == 16
    assert not recwarn


def test_error_in_one_task_cancels_training_on_other_threads():
    started = Event()

    def run_task(index):
        if index:
            started.wait(10)
            raise netlet.InputError("invalid task")
        return run_training(CountingStepper(1), 10**12, [PeriodicCallback(1, started.set)])

    with pytest.raises(netlet.InputError, match="invalid task"):
        map_training_tasks(run_task, range(2), 2)
