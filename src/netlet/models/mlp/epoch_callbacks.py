"""The work after each minibatch epoch: loss curves, early stopping and the learning rate schedule."""

from typing import Any

from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.epoch_runners import EpochRunner
from netlet.models.mlp.evaluation import Evaluator, compute_reported_losses
from netlet.models.mlp.model import MLPModel
from netlet.models.mlp.training_state import MLPTrainingState
from netlet.training.early_stopping import EarlyStopping
from netlet.utils.typing import Array

# On a plateau the adaptive schedule divides the learning rate, until it reaches the minimum.
PLATEAU_DIVISOR = 5
MIN_LEARNING_RATE = 1e-6


def _get_schedule(config: MLPConfig) -> str:
    return config.learning_rate if config.solver == "sgd" else "constant"


def get_learning_rate(config: MLPConfig, training_state: MLPTrainingState) -> float:
    """Return the learning rate of the next epoch."""
    factor = 1.0 if _get_schedule(config) == "constant" else training_state.learning_rate_factor
    return config.learning_rate_init * factor


class EpochMonitor:
    """Records each epoch in the model's training state, and keeps the best weights for early stopping."""

    runner: EpochRunner  # set before training starts

    def __init__(self, model: MLPModel, config: MLPConfig, evaluator: Evaluator | None) -> None:
        self.model, self.config, self.evaluator = model, config, evaluator
        self.best_weights: Array | None = None
        self.has_converged = False

    def create_callback(self) -> EarlyStopping:
        """Return the callback that runs after each epoch, with scikit-learn's stopping rule."""
        return EarlyStopping(
            self.runner.steps_per_epoch,
            self._record_epoch,
            self.config.n_iter_no_change + 1,
            is_improvement=lambda score, best_score: score >= best_score + self.config.tol,
            on_new_best=self._copy_best_weights,
            on_plateau=self._handle_plateau,
            tracker=_SavedScoreTracker(self.model.training_state, bool(self.config.early_stopping)),
        )

    def get_state(self) -> list[Any]:
        """Return the checkpoint state of the fit."""
        best = (
            None if self.best_weights is None else self.model.network_state.remove_padding(self.best_weights)
        )
        return [self.runner.get_state(), self.model.training_state.get_state(), best, self.has_converged]

    def set_state(self, state: list[Any]) -> None:
        """Restore the result of `get_state`. The training state is updated in place, since it is shared."""
        runner_state, training_state, best, self.has_converged = state
        self.runner.set_state(runner_state)
        vars(self.model.training_state).update(vars(MLPTrainingState.from_state(training_state)))
        self.best_weights = None if best is None else self.model.network_state.add_padding(best)

    def _record_epoch(self) -> float:
        """Record the epoch's losses, and return the validation score or the negative scaled loss."""
        config, state = self.config, self.model.training_state
        scaled_loss, loss = compute_reported_losses(self.model, *self.runner.finish_epoch())
        state.processed_row_count += self.runner.row_count
        state.iteration_count += 1
        state.loss = loss
        state.losses.append(loss)
        if _get_schedule(config) == "invscaling":
            state.learning_rate_factor = float(state.processed_row_count + 1) ** -float(config.power_t)
        if config.verbose:
            print(f"Iteration {state.iteration_count}, loss = {loss:.8f}")
        if self.evaluator is not None:
            scaled_validation_loss, output_losses, score = self.evaluator.evaluate()
            _, validation_loss = compute_reported_losses(self.model, scaled_validation_loss, 0, output_losses)
            state.validation_losses.append(validation_loss)
            state.validation_scores.append(score)
            if config.verbose:
                print(f"Validation score: {score:f}")
            if config.early_stopping:
                return score
        state.best_loss = min(state.best_loss, loss)
        return -scaled_loss

    def _copy_best_weights(self) -> None:
        if self.config.early_stopping:
            self.best_weights = self.model.network_state.weights.copy()

    def _handle_plateau(self) -> bool:
        """Lower an adaptive learning rate if it is above its minimum. Return whether training continues."""
        config, state = self.config, self.model.training_state
        self.has_converged = (
            _get_schedule(config) != "adaptive" or get_learning_rate(config, state) <= MIN_LEARNING_RATE
        )
        if self.has_converged:
            action = "Stopping."
        else:
            state.learning_rate_factor /= PLATEAU_DIVISOR
            action = f"The learning rate is now {get_learning_rate(config, state):g}."
        if config.verbose:
            print(f"No improvement of tol={config.tol:g} in {state.stale_epoch_count} epochs. {action}")
        return not self.has_converged


class _SavedScoreTracker:
    """A `ScoreTracker` that keeps its values in `MLPTrainingState`, so that a loaded model can resume."""

    def __init__(self, state: MLPTrainingState, uses_validation_score: bool) -> None:
        self.state, self.uses_validation_score = state, uses_validation_score

    @property
    def best_score(self) -> float:
        return self.state.best_score if self.uses_validation_score else -self.state.best_scaled_loss

    @best_score.setter
    def best_score(self, score: float) -> None:
        if self.uses_validation_score:
            self.state.best_score = score
        else:
            self.state.best_scaled_loss = -score

    @property
    def stale_epoch_count(self) -> int:
        return self.state.stale_epoch_count

    @stale_epoch_count.setter
    def stale_epoch_count(self, count: int) -> None:
        self.state.stale_epoch_count = count
