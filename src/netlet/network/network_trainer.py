"""Run `Network.fit`, with callbacks for the history, validation, early stopping and the user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from netlet.errors import NetletError
from netlet.network.builder import MODE_LOSS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.lbfgs import LBFGSStepper
from netlet.network.optimizers import LBFGS
from netlet.network.stepper import GradientStepper
from netlet.training.callbacks import PeriodicCallback
from netlet.training.early_stopping import EarlyStopping
from netlet.training.history import History
from netlet.training.trainer import Callback, StopReason, run_training
from netlet.utils.typing import Array


@dataclass
class NetworkTrainer:
    """The state of one call of `Network.fit`. The fields from `n_jobs` on are its validated arguments."""

    executor: Executor
    history: History
    n_jobs: int | None
    validation: ArrayDataset | None
    patience: int | None
    callback: Callable[[int], object] | None
    callback_every: int | None

    _best_weights: Array | None = None

    def run_gradient_descent(self, stepper: GradientStepper, epoch_count: int) -> StopReason:
        """Run `stepper`. Divergence and invalid input leave the network and its history unchanged."""
        history, steps_per_epoch = self.history, stepper.steps_per_epoch
        loss_count, validation_count = len(history.loss), len(history.validation_loss)
        stepper.epoch_losses = history.loss  # the stepper appends to it
        try:
            callbacks = self._build_callbacks(steps_per_epoch)
            reason = run_training(stepper, epoch_count * steps_per_epoch, callbacks)
            if reason is not StopReason.INTERRUPTED:
                stepper.close()
            return reason
        except NetletError:
            if stepper.has_failed:  # an error in the user's callback keeps the progress
                del history.loss[loss_count:], history.validation_loss[validation_count:]
                self._best_weights = None
            raise
        finally:
            self._restore_best_weights()

    def run_lbfgs(self, dataset: ArrayDataset, optimizer: LBFGS, iteration_count: int) -> StopReason:
        """Train by L-BFGS, for which an iteration counts as an epoch."""
        stepper = LBFGSStepper(self.executor, dataset, optimizer, self.n_jobs)
        recorder = PeriodicCallback(1, lambda: self.history.loss.append(stepper.loss))
        try:
            return stepper.train(iteration_count, [recorder, *self._build_callbacks(1)])
        finally:
            self._restore_best_weights()

    def _build_callbacks(self, steps_per_epoch: int) -> list[Callback]:
        callbacks: list[Callback] = []
        if self.validation:
            get_score, patience = partial(self._validate, self.validation), self.patience or math.inf
            callbacks.append(
                EarlyStopping(steps_per_epoch, get_score, patience, on_new_best=self._copy_best_weights)
            )
        if self.callback:
            call = partial(self._call_user_callback, self.callback)
            offset = self.executor.state.counters.step if self.callback_every else 0
            callbacks.append(PeriodicCallback(self.callback_every or steps_per_epoch, call, offset))
        return callbacks

    def _call_user_callback(self, callback: Callable[[int], object]) -> bool:
        """Call the user's function with the step count, and return whether it requests a stop."""
        result = callback(self.executor.state.counters.step)
        return result is True or result is np.True_

    def _validate(self, dataset: ArrayDataset) -> float:
        """Record the validation loss, and return its negative as a score."""
        loss = self.executor.run_full_batch(self.executor.make_spec(MODE_LOSS, dataset, self.n_jobs), dataset)
        self.history.validation_loss.append(loss)
        return -loss

    def _copy_best_weights(self) -> None:
        if self.patience is not None:
            self._best_weights = self.executor.state.weights.copy()

    def _restore_best_weights(self) -> None:
        if self._best_weights is not None:
            self.executor.state.weights[:] = self._best_weights
