"""Run the steps of a first-order optimizer over a dataset, and detect divergence."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from netlet.errors import DivergenceError, InputError
from netlet.kernels.context import TrainingCursor
from netlet.kernels.optimizers import GRADIENT, NOT_FINITE
from netlet.kernels.random import MAX_SHUFFLE_SIZE
from netlet.network.builder import MODE_LOSS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.network_program import LOSS_BUFFER_SIZE
from netlet.network.optimizers import FirstOrderOptimizer
from netlet.network.state import Counters
from netlet.utils.typing import Array

# A finite loss has diverged if it exceeds both the initial loss and the scale of the targets by this factor.
DIVERGENCE_FACTOR_DURING_TRAINING = 1e6
DIVERGENCE_FACTOR_AFTER_TRAINING = 1e2
_MAX_SCHEDULED_STEPS_PER_SLICE = 2**14  # bounds the array of precomputed learning rates

# Training computes no loss with the weights of the last step. They are evaluated on a sample of rows if their
# magnitude (see `NetworkState.measure_magnitude`) is large or has increased.
_LARGE_MAGNITUDE = 27
_LARGE_MAGNITUDE_INCREASE = 2
_SAMPLE_ROW_COUNT = 256

# A constant learning rate of shape (1, 1), or a function from an array of steps to their learning rates. An
# optional second row holds the coefficient of an L2 penalty, which is added to the gradient.
type LearningRates = Array | Callable[[Array], Array]


class GradientStepper:
    """A stepper for first-order optimizers. Call `advance_to` any number of times, and then `close`.

    Between calls, the network is consistent and may be used. Invalid input and divergence restore its initial
    state, set `has_failed`, and raise.
    """

    has_failed = False
    _completed_loss_sum = 0.0  # over the rows of all completed epochs

    def __init__(
        self,
        executor: Executor,
        dataset: ArrayDataset,
        optimizer: FirstOrderOptimizer,
        batch_size: int | None,
        expected_epoch_count: int,
        shuffle: bool,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        """Acquire a program and bind `dataset`. `expected_epoch_count` affects only the thread count."""
        state, rule, row_count = executor.state, optimizer.kernel_parameters, dataset.row_count
        batch_size = min(batch_size or row_count, row_count)
        if row_count > MAX_SHUFFLE_SIZE:
            raise InputError(
                f"X has {row_count:,} rows; one call of fit accepts at most {MAX_SHUFFLE_SIZE:,}"
            )
        if batch_size == 1 and executor.requires_single_pass:
            raise InputError("batch normalization requires batches of at least two rows, got 1")
        self.executor = executor
        self.dataset = dataset
        self.optimizer = optimizer
        self.n_jobs = n_jobs
        spec = executor.make_training_spec(
            dataset, n_jobs, batch_size, expected_epoch_count, rule, optimizer.matrix_rule
        )
        self._program = executor.acquire(spec)
        self.steps_per_epoch = -(-row_count // batch_size)
        self.epoch_losses: list[float] = []  # the mean training loss of each completed epoch
        self.restore_initial_state = state.take_snapshot()
        optimizer.initialize_state(state)
        self._cursor = TrainingCursor(row_count, batch_size, shuffle, seed, *state.counters)
        self._initial_cursor = self._seek_cursor = self._cursor
        self._program.bind_dataset(dataset, self._cursor, rule)
        self.loss = self._max_loss = 0.0  # the last and the maximum of the epoch losses in the latest slice
        self._magnitude = self._initial_magnitude = state.measure_magnitude(check_moments=False)
        self._rewind: Callable[[], None] | None = None

    @property
    def step_count(self) -> int:
        """The number of steps that this object has taken."""
        return self._cursor.step - self._initial_cursor.step

    def get_learning_rates(self, total_steps: int) -> LearningRates:
        """Return the optimizer's learning rates for a schedule of `total_steps`."""
        constant_rate = self.optimizer.constant_rate
        return (
            partial(self.optimizer.compute_learning_rates, total_steps=total_steps)
            if constant_rate is None
            else constant_rate
        )

    def advance_to(self, step: int, total_steps: int) -> None:
        """Run one slice of some tens of milliseconds toward `step`."""
        self._run_slice(step, self.get_learning_rates(total_steps))

    def run_until(self, target_step: int, learning_rates: LearningRates) -> None:
        """Run slices with `learning_rates` until `step_count` is `target_step`."""
        while self.step_count < target_step:
            self._run_slice(target_step, learning_rates)

    def _run_slice(self, target_step: int, learning_rates: LearningRates) -> None:
        if self._rewind:
            self._rewind()
        program, step = self._program, self.step_count
        stop_step = min(target_step, step + (LOSS_BUFFER_SIZE - 2) * self.steps_per_epoch)
        if callable(learning_rates):
            steps_per_slice = program.passes_per_slice * program.max_steps_per_pass
            stop_step = min(stop_step, step + min(steps_per_slice, _MAX_SCHEDULED_STEPS_PER_SLICE))
        # Online SGD takes a block of steps in each pass. Stop at a block boundary if possible.
        if block_offset := stop_step % self.steps_per_epoch % program.max_steps_per_pass:
            if stop_step - block_offset > step:
                stop_step -= block_offset
            elif stop_step == target_step:
                self._prepare_rewind()
        try:
            if callable(learning_rates):
                learning_rates = np.atleast_2d(learning_rates(np.arange(step, stop_step)))
            assert len(learning_rates) == 1 or not program.spec.is_online, "online SGD supports no L2 penalty"
            program.run_slice(self._initial_cursor.step + stop_step, learning_rates)
            self._record_progress()
            if self._is_divergent(self._max_loss, DIVERGENCE_FACTOR_DURING_TRAINING):
                self._raise_divergence_error(f"the loss rose to {self._max_loss:.3g}")
        except InputError:
            self._roll_back()
            raise
        except KeyboardInterrupt:
            self._record_progress()
            raise

    def seek(self, step_count: int) -> None:
        """Move the cursor to its position after `step_count` steps, and reset the row and loss totals."""
        initial = self._initial_cursor
        epoch_count, step_in_epoch = divmod(step_count, self.steps_per_epoch)
        self._cursor = self._seek_cursor = initial._replace(
            epoch=initial.epoch + epoch_count,
            step=initial.step + step_count,
            optimizer_step=initial.optimizer_step + step_count,
            position=step_in_epoch * initial.batch_size,
        )
        self._program.loss_sums[:] = 0
        self._completed_loss_sum = 0.0
        self.epoch_losses.clear()
        self._program.set_cursor(self._cursor)

    @property
    def processed_row_count(self) -> int:
        """The number of rows processed since the start or the last `seek`."""
        cursor, start = self._cursor, self._seek_cursor
        return (cursor.epoch - start.epoch) * cursor.epoch_row_count + cursor.position - start.position

    @property
    def loss_sum(self) -> float:
        """The sum of the losses of the rows processed since the start or the last `seek`."""
        if not self._cursor.position:
            return self._completed_loss_sum
        return self._completed_loss_sum + self._program.loss_sums.item(self._cursor.epoch % LOSS_BUFFER_SIZE)

    def _prepare_rewind(self) -> None:
        """Make the next slice repeat the current online block from its start.

        Otherwise a pause inside a block would change the rounding of the result.
        """
        state, cursor, loss_sums = self.executor.state, self._cursor, self._program.loss_sums.copy()
        restore = state.take_snapshot()

        def rewind() -> None:
            self._rewind = None
            if np.array_equal(state.weights, self._paused_weights):  # keep weights that a callback has set
                restore()
                self._cursor, self._program.loss_sums[:] = cursor, loss_sums
                self._program.set_cursor(cursor)

        self._rewind = rewind

    def _record_progress(self) -> None:
        """Copy the cursor and the losses from the program. Raise if a loss or a weight is not finite."""
        state, loss_sums = self.executor.state, self._program.loss_sums
        previous_cursor, cursor = self._cursor, self._program.cursor
        self._cursor = cursor
        state.counters = Counters(cursor.epoch + (cursor.position > 0), cursor.step, cursor.optimizer_step)
        mean_losses = []
        for epoch in range(previous_cursor.epoch, cursor.epoch + 1):
            is_complete = epoch < cursor.epoch
            loss_sum = loss_sums.item(epoch % LOSS_BUFFER_SIZE)
            skipped_row_count = self._seek_cursor.position if epoch == self._seek_cursor.epoch else 0
            if row_count := (cursor.epoch_row_count if is_complete else cursor.position) - skipped_row_count:
                mean_losses.append(loss_sum / row_count)
            if is_complete:
                self.epoch_losses.append(mean_losses[-1])
                self._completed_loss_sum += loss_sum
        if mean_losses:
            self.loss, self._max_loss = mean_losses[-1], max(mean_losses)
        self._magnitude = state.measure_magnitude()
        if self._rewind:
            self._paused_weights = state.weights.copy()
        if self._magnitude == NOT_FINITE or not math.isfinite(sum(mean_losses)):
            self._raise_divergence_error("the loss or the weights are no longer finite")

    def close(self) -> None:
        """Release the program. Raise `DivergenceError` if the final loss is far above the initial loss."""
        try:
            if self._may_have_diverged():
                loss = self._compute_loss(self.dataset)
                if self._is_divergent(loss, DIVERGENCE_FACTOR_AFTER_TRAINING):
                    self._raise_divergence_error(f"the loss rose to {loss:.3g}")
        except InputError:  # in a row that training had not reached
            self._roll_back()
            raise
        self.executor.release(self._program)

    def _may_have_diverged(self) -> bool:
        """Return whether the final weights require an evaluation on the entire dataset."""
        if self._is_divergent(self.loss, DIVERGENCE_FACTOR_AFTER_TRAINING):
            return True
        if self._magnitude < min(self._initial_magnitude + _LARGE_MAGNITUDE_INCREASE, _LARGE_MAGNITUDE):
            return False
        sample_loss = self._compute_loss(self.dataset.subsample(_SAMPLE_ROW_COUNT))
        return self._is_divergent(sample_loss, DIVERGENCE_FACTOR_AFTER_TRAINING)

    def _is_divergent(self, loss: float, factor: float) -> bool:
        """Return whether `loss` is NaN, or exceeds `factor` times each reference value."""
        # The cheap comparisons are first, because `_initial_loss` evaluates the entire dataset.
        return not (
            loss <= factor or loss <= factor * self._loss_scale or loss <= factor * self._initial_loss
        )

    @cached_property
    def _loss_scale(self) -> float:
        loss, T = self.executor.architecture.loss, self.dataset.T
        # Without T, a layer generates the targets, and they are of order 1.
        return math.prod(loss.shape) if T is None else loss.estimate_scale(T)

    @cached_property
    def _initial_loss(self) -> float:
        restore_current_state = self.executor.state.take_snapshot()
        try:
            self.restore_initial_state()
            return self._compute_loss(self.dataset)
        finally:
            restore_current_state()

    def _compute_loss(self, dataset: ArrayDataset) -> float:
        return self.executor.run_full_batch(self.executor.make_spec(MODE_LOSS, dataset, self.n_jobs), dataset)

    def _roll_back(self) -> None:
        self.restore_initial_state()
        self.executor.state.buffers[GRADIENT] = 0  # NaN may have reached padding that no later step writes
        self.has_failed = True

    def _raise_divergence_error(self, reason: str) -> NoReturn:
        self._roll_back()
        raise DivergenceError(
            f"training diverged by step {self.step_count:,}: {reason}. Lower the learning rate from "
            f"{self.optimizer.learning_rate:g}, or scale the data. The previous weights were restored"
        )
