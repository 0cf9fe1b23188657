"""One call of an MLP's `fit` or `partial_fit`, with any solver."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netlet.distributed.context import IN_MEMORY, DataSource
from netlet.kernels.optimizers import WEIGHTS
from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.data import MLPData, attach_targets
from netlet.models.mlp.epoch_callbacks import EpochMonitor, get_learning_rate
from netlet.models.mlp.epoch_runners import EpochRunner, InMemoryEpochRunner, ShardedEpochRunner
from netlet.models.mlp.evaluation import Evaluator, compute_reported_losses
from netlet.models.mlp.initialization import zero_output_weights
from netlet.models.mlp.model import MLPModel
from netlet.models.mlp.preparation import FitSetup
from netlet.models.mlp.sampler import SplitFunction
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.network.lbfgs import LBFGSStepper
from netlet.network.optimizers import LBFGS
from netlet.training.callbacks import PeriodicCallback
from netlet.training.checkpoint import register_stage
from netlet.training.trainer import StopReason, run_training
from netlet.utils.array_validation import normalize_sample_weight
from netlet.utils.typing import Array

_LBFGS_MIN_RELATIVE_IMPROVEMENT = 1e7 * np.finfo(float).eps  # SciPy's default

# (model, X, training rows): initializes the first hidden layers of a new model.
type PretrainFunction = Callable[[MLPModel, Any, Array], None]


class TrainingResult(NamedTuple):
    reason: StopReason
    convergence_failure: str | None = None  # the message of a `ConvergenceWarning`


def train_mlp(
    model: MLPModel,
    config: MLPConfig,
    data: MLPData,
    validation: MLPData | None,
    is_new_model: bool,
    is_partial_fit: bool,
    split_rows: SplitFunction,
    pretrain: PretrainFunction | None = None,
    data_source: DataSource = IN_MEMORY,
) -> TrainingResult:
    """Train `model` in place. An error, or Ctrl-C before the first step, restores a fitted model's state."""
    restore_snapshot = None if is_new_model else model.take_snapshot()
    model.training_state.iteration_count = 0
    first_step = model.network_state.counters.step
    try:
        setup = FitSetup(model, config, data, validation, is_new_model, is_partial_fit)
        result = _prepare_and_train(setup, split_rows, pretrain, data_source)
        if model.network_state.counters.step == first_step:
            result.reason.raise_if_interrupted()
        return result
    except BaseException:
        if restore_snapshot:
            restore_snapshot()
        raise


def _prepare_and_train(
    setup: FitSetup, split_rows: SplitFunction, pretrain: PretrainFunction | None, data_source: DataSource
) -> TrainingResult:
    model, original_data = setup.model, setup.data
    executor, dataset = model.prepare_input(original_data.X)  # validates a sparse X before anything reads it
    setup.prepare(split_rows, pretrain)
    if setup.data is not original_data:  # its outliers were replaced
        executor, dataset = model.prepare_input(setup.data.X)
    if not setup.is_stochastic:
        return _train_lbfgs(setup, executor, attach_targets(model, dataset, setup.data.T))
    with nullcontext(model) if setup.is_partial_fit else model.use_training_precision() as training_model:
        if training_model is not model:
            executor, dataset = training_model.prepare_input(setup.data.X)
        dataset = attach_targets(training_model, dataset, setup.data.T)
        reason = _train_stochastic(training_model, setup, executor, dataset, data_source)
    if reason is not StopReason.COMPLETED or setup.is_partial_fit:
        return TrainingResult(reason)
    failure = f"Maximum iterations ({setup.config.max_iter}) reached, and the loss had not converged"
    return TrainingResult(reason, failure)


def _train_lbfgs(setup: FitSetup, executor: Executor, dataset: ArrayDataset) -> TrainingResult:
    model, config, training_state = setup.model, setup.config, setup.model.training_state
    weight_sum = len(setup.train_rows)
    if setup.row_weights is not None:
        dataset = dataset._replace(
            sample_weights=normalize_sample_weight(setup.row_weights, len(setup.train_rows), model.dtype)
        )
        weight_sum = setup.row_weights.sum()
    optimizer = LBFGS(tolerance=config.tol, weight_decay=config.alpha / weight_sum)
    stepper = LBFGSStepper(
        executor, dataset, optimizer, config.n_jobs, _LBFGS_MIN_RELATIVE_IMPROVEMENT, config.max_fun
    )

    def record_iteration() -> None:
        training_state.iteration_count += 1
        if config.verbose:
            print(f"Iteration {training_state.iteration_count}, loss = {stepper.loss:.8f}")

    reason = stepper.train(config.max_iter, [PeriodicCallback(1, record_iteration)])
    loss, output_losses, _ = Evaluator(model, executor, dataset, setup.row_weights, config.n_jobs).evaluate()
    _, training_state.loss = compute_reported_losses(model, loss, max(stepper.loss - loss, 0), output_losses)
    if reason is not StopReason.COMPLETED:
        return TrainingResult(reason)
    failure = (
        f"lbfgs did not converge in {training_state.iteration_count} iterations: {stepper.failure_reason}"
    )
    return TrainingResult(reason, failure)


def _train_stochastic(
    model: MLPModel, setup: FitSetup, executor: Executor, dataset: ArrayDataset, data_source: DataSource
) -> StopReason:
    """Run the epochs of a minibatch solver on `model`, which is `setup.model` or its float32 copy.

    Early stopping leaves the best weights in the network, and the last ones in `model.last_weights`.
    """
    config, network_state = setup.config, model.network_state
    evaluator = _create_validation_evaluator(model, setup, executor, dataset)
    monitor = EpochMonitor(model, config, evaluator)
    if setup.resumed_weights is not None:
        monitor.best_weights = network_state.weights.copy()
        network_state.write_buffer(WEIGHTS, setup.resumed_weights)
    try:
        runner = monitor.runner = _create_epoch_runner(model, setup, executor, dataset, data_source)
        checkpoint_callbacks = []
        if not setup.is_partial_fit:
            parameters = [
                getattr(config, field.name) for field in fields(MLPConfig) if field.name != "n_jobs"
            ]
            inputs = parameters, model.architecture, *runner.checkpoint_inputs
            checkpoint_callbacks = register_stage(monitor.get_state, monitor.set_state, *inputs)
        if monitor.has_converged:  # before the checkpoint was saved
            return StopReason.CONVERGED
        step_count = runner.steps_per_epoch * (1 if setup.is_partial_fit else config.max_iter)
        reason = run_training(runner, step_count, [monitor.create_callback(), *checkpoint_callbacks])
        if reason is not StopReason.INTERRUPTED:
            runner.close()
        return reason
    finally:
        if model.training_state.is_output_frozen:
            zero_output_weights(model)
        if monitor.best_weights is not None:
            model.last_weights = network_state.read_buffer(WEIGHTS)
            network_state.weights[:] = monitor.best_weights


def _create_validation_evaluator(
    model: MLPModel, setup: FitSetup, executor: Executor, dataset: ArrayDataset
) -> Evaluator | None:
    """Return an evaluator on `X_val`, or on the rows held out from `dataset`, or None without either."""
    validation, sampler, n_jobs = setup.validation, setup.sampler, setup.config.n_jobs
    if validation is not None:
        needs_dense = model.input_scaler.is_centering and hasattr(validation.X, "toarray")
        executor, dataset = model.prepare_input(validation.X.toarray() if needs_dense else validation.X)
        dataset = attach_targets(model, dataset, validation.T)._replace(names=("X_val", "y_val"))
        return Evaluator(model, executor, dataset, validation.combine_weights(), n_jobs)
    if sampler is not None and sampler.validation_rows is not None:
        return Evaluator(
            model, executor, dataset.take_rows(sampler.validation_rows), setup.row_weights, n_jobs
        )
    return None


def _create_epoch_runner(
    model: MLPModel, setup: FitSetup, executor: Executor, dataset: ArrayDataset, data_source: DataSource
) -> EpochRunner:
    config, data, train_rows = setup.config, setup.data, setup.train_rows
    get_rate = partial(get_learning_rate, config, model.training_state)
    if data_source.is_in_memory:
        return InMemoryEpochRunner(
            model, config, executor, dataset, data, train_rows, setup.sampler, get_rate
        )
    return ShardedEpochRunner(model, config, dataset, data, train_rows, data_source, get_rate)
