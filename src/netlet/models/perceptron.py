"""Rosenblatt's perceptron: weights, training epoch and stopping rule (docs/guides/perceptron.md).

A binary problem has one output unit, and a multiclass problem has one for each class.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from netlet.errors import DivergenceError, InputError
from netlet.kernels.perceptron import update
from netlet.network.state import allocate_aligned, copy_padded, get_lane_count, round_up
from netlet.training.callbacks import PeriodicCallback
from netlet.training.trainer import StopReason, run_training
from netlet.utils.parallel import resolve_thread_count, run_parallel
from netlet.utils.sparse_validation import check_csr_indices
from netlet.utils.typing import Array

_LANE_COUNT = get_lane_count(np.dtype(float))
# Operation counts ("flops") are in multiply-adds.
_FLOPS_PER_CALL = 2**26  # a kernel returns to Python after this many, so that Ctrl-C is handled
_ROW_OVERHEAD_FLOPS = 100
_MIN_FLOPS_PER_THREAD = 2**21
# An epoch is nearly error-free with at most this many errors, or at most one in this many rows.
_LOW_ERROR_COUNT, _LOW_ERROR_ROW_RATIO = 100, 100
_MAX_EXTENSION_FACTOR = 10  # times the epochs that the loss criterion alone would have allowed


class LinearWeights(NamedTuple):
    """The coefficients and intercepts of the output units."""

    coef: Any  # (units, inputs), dense or sparse
    intercept: Array  # (units,)

    def compute_scores(self, X: Any, n_jobs: int | None = 1) -> Array:
        """Return the decision scores, of shape (rows, units), with the same rounding as in training."""
        if sparse.issparse(self.coef):
            if sparse.issparse(X):
                check_csr_indices(X)
            product = X @ self.coef.T
            return np.add(product.toarray() if sparse.issparse(product) else product, self.intercept)  # type: ignore[no-any-return]
        arrays, max_row_length, convert_weights = _prepare_input(X)
        row_count, unit_count = X.shape[0], len(self.coef)
        w, output = convert_weights(self.coef), np.empty((row_count, unit_count))
        row_flops = _estimate_row_flops(X, unit_count)
        score_rows = update.compute_scores.get_callable("float64", X.dtype.name)
        rows_per_call = max(_FLOPS_PER_CALL // row_flops, 1)

        def score_range(start: int, stop: int) -> None:
            scratch = _allocate_scratch(max_row_length)
            for i in range(start, stop, rows_per_call):
                score_rows(*arrays, i, w, scratch, output[i : min(i + rows_per_call, stop)])

        task_count = resolve_thread_count(n_jobs, row_count * row_flops // _MIN_FLOPS_PER_THREAD)
        boundaries = (row_count * index // task_count for index in range(task_count + 1))
        run_parallel([partial(score_range, start, stop) for start, stop in pairwise(boundaries)])
        output += self.intercept
        return output

    def predict_class_indices(self, X: Any) -> Array:
        """Return each row's predicted class index."""
        return select_class_indices(self.compute_scores(X))


def select_class_indices(scores: Array) -> Array:
    """Return each row's class index for `scores`. A binary score of exactly 0 selects class 1."""
    return (scores[:, 0] >= 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


class PerceptronState(NamedTuple):
    """The state from which training resumes."""

    last_weights: LinearWeights
    average_weights: LinearWeights | None = None
    processed_row_count: int = 0  # rows in all epochs
    averaged_row_count: int = 0  # rows in the average

    @property
    def prediction_weights(self) -> LinearWeights:
        """The weights that predict: the average, if there is one."""
        return self.last_weights if self.average_weights is None else self.average_weights


class PerceptronRule(NamedTuple):
    """The hyperparameters of the update rule."""

    learning_rate: float
    l1: float
    l2: float
    fit_intercept: bool
    average_start: int  # the first row in the average, counted from 1; 0 disables averaging


def _allocate_scratch(width: int) -> Array:
    return allocate_aligned((2, round_up(width, _LANE_COUNT)), float)


def _as_row_matrix(values: Any, dtype: type) -> Array:
    return np.ascontiguousarray(values, dtype)[None]


def _prepare_input(X: Any) -> tuple[tuple[Array, ...], int, Callable[[Array], Array]]:
    """Return the kernels' arrays for a dense or CSR `X`, its longest row, and a weight layout converter."""
    if not sparse.issparse(X):
        no_indptr, no_indices = np.zeros((1, 1), np.int64), np.empty((0, 0), np.int32)
        return (X, no_indptr, no_indices), X.shape[1], partial(copy_padded, dtype=float)
    check_csr_indices(X)
    if X.shape[1] > (max_column_count := np.iinfo(np.int32).max):
        raise InputError(f"X must have at most {max_column_count:,} columns, got {X.shape[1]:,}")
    arrays = (
        _as_row_matrix(X.data, X.dtype),
        _as_row_matrix(X.indptr, np.int64),
        _as_row_matrix(X.indices, np.int32),
    )
    return arrays, int(np.diff(X.indptr).max()), partial(np.require, dtype=float, requirements="FA")


def _estimate_row_flops(X: Any, unit_count: int) -> int:
    return int(unit_count * X.size // X.shape[0] + unit_count + _ROW_OVERHEAD_FLOPS)


class PerceptronStepper:
    """A stepper whose step is one epoch of the perceptron rule on a dense or CSR matrix."""

    def __init__(
        self,
        X: Any,
        class_indices: Array,
        sample_weights: Array,
        update_rule: PerceptronRule,
        initial_state: PerceptronState,
        train_rows: Array,
        rng: np.random.Generator | None,
    ) -> None:
        """`rng`, if given, shuffles `train_rows` in place before each epoch."""
        self.X, self.class_indices, self.train_rows, self.rng = X, class_indices, train_rows, rng
        self.step_count, self.loss, self.epoch_error_count = 0, math.inf, 0
        self.has_penalty = bool(update_rule.l1 or update_rule.l2)
        unit_count, unused = len(initial_state.last_weights.coef), np.empty((0, 0))
        arrays, max_row_length, convert_weights = _prepare_input(X)
        self._kernel = update.train_rows.get_callable("float64", X.dtype.name)
        step_sizes = _as_row_matrix(update_rule.learning_rate * sample_weights, float)
        self._arrays = *arrays, _as_row_matrix(class_indices, np.int64), step_sizes
        self._rows_per_call = max(_FLOPS_PER_CALL // _estimate_row_flops(X, unit_count), 1)
        self._scratch = _allocate_scratch(max(max_row_length, unit_count))

        self._w = convert_weights(initial_state.last_weights.coef.copy("K"))
        self._w_sum = unused
        self._applied_l1 = convert_weights(np.zeros_like(self._w)) if update_rule.l1 else unused
        self._b = np.zeros((2, unit_count))  # the intercepts, and their sums for the average
        self._b[0] = initial_state.last_weights.intercept
        averaged_count = initial_state.averaged_row_count if update_rule.average_start else 0
        if update_rule.average_start:
            self._w_sum = convert_weights(initial_state.prediction_weights.coef * averaged_count)
            self._b[1] = initial_state.prediction_weights.intercept * averaged_count

        state = self._kernel_state = np.zeros(len(update.STATE_FIELDS))
        state[update.BIAS_INPUT], state[update.AVERAGE_START] = (
            update_rule.fit_intercept,
            update_rule.average_start,
        )
        state[update.L2_DECAY] = max(1 - update_rule.learning_rate * update_rule.l2, 0)
        state[update.L1_STEP] = update_rule.learning_rate * update_rule.l1
        state[update.PROCESSED_COUNT], state[update.AVERAGED_COUNT] = (
            initial_state.processed_row_count,
            averaged_count,
        )

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run one epoch. Its `loss` is the mean amount by which the true class's score was too low."""
        if self.rng:
            self.rng.shuffle(self.train_rows)
        row_order, state = _as_row_matrix(self.train_rows, np.int64), self._kernel_state
        previous_error_count = self.error_count
        state[update.LOSS_SUM] = state[update.STEP_SIZE_SUM] = 0
        self.step_count += 1
        buffers = self._w, self._w_sum, self._applied_l1, self._b, self._scratch, state[None]
        for start in range(0, len(self.train_rows), self._rows_per_call):
            self._kernel(*self._arrays, row_order[:, start : start + self._rows_per_call], *buffers)
        self.squared_norm = float(np.einsum("ij,ij", self._w, self._w) + self._b[0] @ self._b[0])
        if not math.isfinite(state[update.LOSS_SUM] + self.squared_norm):
            raise DivergenceError("the perceptron's scores overflowed: scale the data, or lower eta0")
        self.epoch_error_count = self.error_count - previous_error_count
        self.loss = state[update.LOSS_SUM] / state[update.STEP_SIZE_SUM]

    def is_final(self) -> bool:
        """Return whether training can stop after an epoch without errors.

        A penalty keeps changing the weights, and averaged weights may still misclassify some rows.
        """
        if self.has_penalty:
            return False
        average = self.get_state().average_weights
        return average is None or bool(
            (average.predict_class_indices(self.X) == self.class_indices)[self.train_rows].all()
        )

    @property
    def error_count(self) -> int:
        """The number of misclassifications in all epochs of this stepper."""
        return int(self._kernel_state[update.ERROR_COUNT])

    def get_state(self) -> PerceptronState:
        """Return a copy of the current weights and counters."""
        last, averaged_count = (
            LinearWeights(self._w.copy("K"), self._b[0].copy()),
            int(self._kernel_state[update.AVERAGED_COUNT]),
        )
        average = (
            LinearWeights(self._w_sum / averaged_count, self._b[1] / averaged_count)
            if averaged_count
            else None
        )
        return PerceptronState(last, average, int(self._kernel_state[update.PROCESSED_COUNT]), averaged_count)


@dataclass
class PerceptronStoppingRule:
    """Stops training after `max_stale_epoch_count` consecutive epochs without a cost decrease of `tol`.

    On separable data the loss falls too irregularly for that criterion alone, but the weight norm grows
    until no errors remain. So training with few errors and a growing norm is extended, by a bounded factor.
    """

    tol: float
    max_stale_epoch_count: int
    epoch: int = 0
    min_cost: float = math.inf
    max_squared_norm: float = 0.0
    last_improvement_epoch: int = 0
    last_growth_epoch: int = 0
    plateau_epoch: int = 0  # the first epoch in which the cost criterion was met, or 0

    def should_stop(self, cost: float, squared_norm: float = 0.0) -> bool:
        """Record an epoch, and return whether to stop. A `squared_norm` of 0 never extends training."""
        self.epoch += 1
        if cost <= self.min_cost - self.tol:
            self.last_improvement_epoch = self.epoch
        if squared_norm > self.max_squared_norm:
            self.last_growth_epoch = self.epoch
        self.min_cost = min(self.min_cost, cost)
        self.max_squared_norm = max(self.max_squared_norm, squared_norm)
        if self.epoch - self.last_improvement_epoch < self.max_stale_epoch_count:
            return False
        self.plateau_epoch = self.plateau_epoch or self.epoch
        has_stopped_growing = self.epoch - self.last_growth_epoch >= self.max_stale_epoch_count
        return has_stopped_growing or self.epoch >= _MAX_EXTENSION_FACTOR * self.plateau_epoch


def train_perceptron(
    stepper: PerceptronStepper,
    epoch_count: int,
    stopping_rule: PerceptronStoppingRule | None,
    compute_validation_accuracy: Callable[[LinearWeights], float] | None,
    verbose: bool,
) -> StopReason:
    """Run at most `epoch_count` epochs. `stopping_rule` tracks validation accuracy if given, or else loss."""

    def has_converged() -> bool:
        error_count, loss = stepper.epoch_error_count, stepper.loss
        accuracy = (
            compute_validation_accuracy(stepper.get_state().prediction_weights)
            if compute_validation_accuracy
            else None
        )
        if verbose:
            suffix = "" if accuracy is None else f", validation accuracy {accuracy:.4f}"
            print(f"Epoch {stepper.step_count}: {error_count:,} errors, loss {loss:.6g}{suffix}")
        if not error_count and stepper.is_final():
            return True
        if stopping_rule is None:
            return False
        if accuracy is not None:
            return stopping_rule.should_stop(-accuracy)
        has_few_errors = error_count <= max(_LOW_ERROR_COUNT, len(stepper.train_rows) // _LOW_ERROR_ROW_RATIO)
        return stopping_rule.should_stop(loss, stepper.squared_norm if has_few_errors else 0.0)

    reason = run_training(stepper, epoch_count, [PeriodicCallback(1, has_converged)])
    has_plateaued = (
        reason is StopReason.COMPLETED and stopping_rule is not None and stopping_rule.plateau_epoch
    )
    return StopReason.CONVERGED if has_plateaued else reason
