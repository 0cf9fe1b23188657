"""Full-batch training by L-BFGS (Liu and Nocedal, 1989), on the flat weight vector.

The iterates equal those of SciPy's L-BFGS-B without bounds. SciPy's implementation is not used because, on a
few hundred rows, its overhead is several times the cost of evaluating the network.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netlet.errors import DivergenceError, InputError
from netlet.kernels.optimizers import GRADIENT, PLAIN_SGD
from netlet.network.builder import MODE_GRADIENTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.optimizers import LBFGS
from netlet.network.state import Counters
from netlet.training.trainer import Callback, StopReason, run_training
from netlet.utils import private_api
from netlet.utils.blas import limit_blas_threads
from netlet.utils.typing import Array

# The line search is that of Moré and Thuente (1994).
_LINE_SEARCH_OPTIONS = {"ftol": 1e-3, "gtol": 0.9, "xtol": 0.1, "stpmin": 0.0}
_MAX_LINE_SEARCH_ITERATIONS = 20
_MAX_STEP_SIZE = 1e10


class _Point(NamedTuple):
    """A weight vector, with the loss and the gradient there. Both include the weight decay."""

    weights: Array
    loss: float
    gradient: Array


class LBFGSStepper:
    """A stepper whose step is one L-BFGS iteration.

    min_improvement: Stop when an iteration lowers the loss by less than this fraction of max(loss, 1).
    failure_reason: Why training has not converged, or None once it has.
    """

    def __init__(
        self,
        executor: Executor,
        dataset: ArrayDataset,
        optimizer: LBFGS,
        n_jobs: int | None,
        min_improvement: float = 0.0,
        max_evaluation_count: float = math.inf,
    ) -> None:
        if any(layer.is_random for layer in executor.architecture.layers):
            raise InputError(
                "LBFGS requires a deterministic loss: remove Dropout and image shifts, or use SGD or Adam"
            )
        self.executor = executor
        self.dataset = dataset
        self.tolerance = optimizer.tolerance
        self.min_improvement = min_improvement
        self.max_evaluation_count = max_evaluation_count
        self.step_count = self.evaluation_count = 0
        self.failure_reason: str | None = "it reached the limit of iterations or of evaluations"
        self.state = executor.state
        self._spec = executor.make_spec(MODE_GRADIENTS, dataset, n_jobs, training=True)
        # Trial points overwrite the network's weights, so the accepted ones need a copy.
        self._accepted_weights = self.state.weights.copy()
        self._decay_coefficients = np.zeros(len(self.state.weights))
        for parameter_slice in self.state.parameter_slices:
            coefficient = optimizer.weight_decay * parameter_slice.parameter.has_weight_decay
            parameter_slice.get_view(self._decay_coefficients)[:] = coefficient
        # (s, y, s·y) of recent iterations, where s is the change in the weights and y that in the gradient.
        self._curvature_pairs: deque[tuple[Array, Array, float]] = deque(maxlen=optimizer.memory)
        self._has_stalled = False

    @property
    def loss(self) -> float:
        """The loss at the accepted weights, including the weight decay."""
        return self._point.loss

    def train(self, iteration_count: int, callbacks: Sequence[Callback]) -> StopReason:
        """Run at most `iteration_count` iterations."""
        with limit_blas_threads():
            self._restart()
            return run_training(self, iteration_count, callbacks)

    def advance_to(self, step: int, total_steps: int) -> StopReason | None:
        """Take one iteration. As in L-BFGS-B, the limits are tested before convergence."""
        if not np.array_equal(self.state.weights, self._accepted_weights):  # a callback has set the weights
            self._restart()
            self._has_stalled = False
        if self.step_count and self.evaluation_count > self.max_evaluation_count:
            return StopReason.COMPLETED
        if self._has_stalled or np.abs(self._point.gradient).max(initial=0) <= self.tolerance:
            self.failure_reason = None
            return StopReason.CONVERGED
        previous_loss = self.loss
        try:
            if not self._run_iteration():
                self.failure_reason = "the line search found no lower loss"
                return StopReason.COMPLETED
        finally:
            self.state.weights[:] = self._accepted_weights
        self.step_count += 1
        scale = max(abs(previous_loss), abs(self.loss), 1)
        self._has_stalled = previous_loss - self.loss <= self.min_improvement * scale
        return None

    def _restart(self) -> None:
        """Start from the network's current weights, and discard the curvature pairs."""
        self._accepted_weights[:] = self.state.weights
        point = self._evaluate(self._accepted_weights.astype(float))
        if point is None:
            raise DivergenceError(
                "training diverged: the loss is not finite at the initial weights of LBFGS. Scale the data"
            )
        self._point = point
        self._curvature_pairs.clear()
        # The first step has length 1, or more if the change in the loss would be lost in rounding error.
        min_loss_change = 1000 * float(np.finfo(self._accepted_weights.dtype).eps) * point.loss
        gradient_norm = float(np.linalg.norm(point.gradient))
        step_length = 1.0
        if 0 < gradient_norm < min_loss_change:
            step_length = 2.0 ** min(math.ceil(math.log2(min_loss_change / gradient_norm)), 60)
        self._initial_step_size = step_length / gradient_norm if gradient_norm else 1.0

    def _evaluate(self, weights: Array) -> _Point | None:
        """Compute the loss and the gradient at `weights`. Return None if either is not finite."""
        self.evaluation_count += 1
        with np.errstate(over="ignore", invalid="ignore"):
            self.state.weights[:] = weights
            gradient = self._decay_coefficients * weights
            loss = self.executor.run_full_batch(self._spec, self.dataset) + 0.5 * float(gradient @ weights)
            gradient += self.state.buffers[GRADIENT, : len(weights)]
        if math.isfinite(loss) and np.isfinite(gradient).all():
            return _Point(weights, loss, gradient)
        return None

    def _compute_direction(self) -> Array:
        """Return -H g by the two-loop recursion, where H approximates the inverse Hessian."""
        from scipy.linalg.blas import daxpy, ddot

        direction = -self._point.gradient
        alphas = []
        for s, y, curvature in reversed(self._curvature_pairs):
            alphas.append(ddot(s, direction) / curvature)
            daxpy(y, direction, a=-alphas[-1])
        if self._curvature_pairs:
            _, y, curvature = self._curvature_pairs[-1]
            direction *= curvature / (y @ y)
        for s, y, curvature in self._curvature_pairs:
            daxpy(s, direction, a=alphas.pop() - ddot(y, direction) / curvature)
        return direction

    def _search_line(self, direction: Array, initial_step_size: float) -> _Point | None:
        """Return the last point of a line search along `direction`, or None if its loss is higher."""
        origin = self._point
        initial_derivative = float(origin.gradient @ direction)
        trial: _Point | None = None

        def compute_loss(step_size: float) -> float:
            nonlocal trial
            trial = self._evaluate(origin.weights + step_size * direction)
            # On overflow, report a moderate increase. A huge one would shrink the next step to zero.
            return trial.loss if trial else 2 * abs(origin.loss) + 1

        def compute_derivative(step_size: float) -> float:
            return float(trial.gradient @ direction) if trial else -initial_derivative

        max_step_size = _MAX_STEP_SIZE * max(initial_step_size, 1)
        with np.errstate(all="ignore"):
            search = private_api.DCSRCH(
                compute_loss, compute_derivative, **_LINE_SEARCH_OPTIONS, stpmax=max_step_size
            )
            search(initial_step_size, origin.loss, initial_derivative, maxiter=_MAX_LINE_SEARCH_ITERATIONS)
        return trial if trial and trial.loss <= origin.loss else None

    def _run_iteration(self) -> bool:
        """Move to the next point. Return False if the line search fails even for steepest descent."""
        previous, state = self._point, self.state
        while (point := self._search_line(self._compute_direction(), self._initial_step_size)) is None:
            if not self._curvature_pairs:
                return False
            self._curvature_pairs.clear()
        s = point.weights - previous.weights
        y = point.gradient - previous.gradient
        curvature = float(s @ y)
        if curvature > -np.finfo(float).eps * (s @ previous.gradient):
            self._curvature_pairs.append((s, y, curvature))
        self._point, self._initial_step_size = point, 1.0
        state.set_update_rule(PLAIN_SGD)
        state.counters = Counters(state.counters.epoch + 1, state.counters.step + 1)
        if self.executor.requires_single_pass:  # set batch normalization's running statistics from all rows
            self.executor.run_full_batch(self._spec._replace(updates_statistics=True), self.dataset)
        self._accepted_weights[:] = state.weights
        return True
