"""Search for an MLP's width, depth, learning rate and regularization with Optuna."""

import math
import warnings
from itertools import count
from time import monotonic
from typing import Any

import numpy as np
import optuna
from sklearn.base import clone

from netlet.errors import DivergenceError, InputError
from netlet.estimators.encoded_training import encode_labeled_rows
from netlet.estimators.fitting import fit_until, map_training_tasks
from netlet.model_selection.dataset import TabularDataset
from netlet.training.progress import ProgressListener, get_progress_listener
from netlet.training.trainer import StopReason
from netlet.utils.log import suppress_messages
from netlet.utils.parallel import resolve_thread_count

SEARCH_SPACE: dict[str, optuna.distributions.BaseDistribution] = {
    "width": optuna.distributions.IntDistribution(8, 512, log=True),
    "depth": optuna.distributions.IntDistribution(1, 4),
    "learning_rate_init": optuna.distributions.FloatDistribution(3e-4, 3e-2, log=True),
    "alpha": optuna.distributions.FloatDistribution(1e-5, 10, log=True),
    "dropout": optuna.distributions.FloatDistribution(0, 0.5),
}
# A small table is cross-validated on up to `MAX_FOLD_COUNT` folds, to reach this many validation rows.
MIN_VALIDATION_ROW_COUNT, MAX_FOLD_COUNT = 1000, 5
MAX_TRIAL_TIME_FRACTION = 1 / 6  # of the time limit
MAX_STALE_EPOCH_COUNT = 15  # epochs without improvement before a trial stops


class HyperparameterSearch:
    """Minimize the validation loss on `dataset`. The first trial uses the parameters of `estimator`.

    `deadline` is a value of `time.monotonic()`. The search leaves time before it for one refit.
    """

    def __init__(
        self, estimator: Any, dataset: TabularDataset, deadline: float, max_trial_count: int | None, seed: int
    ) -> None:
        self.estimator, self.deadline, self.max_trial_count = estimator, deadline, max_trial_count
        self.start_time, self._trial_numbers = monotonic(), count()
        self.batch_size = int(np.clip(len(dataset) // 16, 8, 200))
        self.folds = []
        fold_count = min(math.ceil(5 * MIN_VALIDATION_ROW_COUNT / len(dataset)), MAX_FOLD_COUNT)
        for training, validation in dataset.make_splits(fold_count, seed):
            if dataset.target.classes:  # a class that training lacks adds the same loss to every trial
                validation = validation.take_rows(np.flatnonzero(np.isin(validation.y, training.y)))
            if len(validation):
                with suppress_messages():
                    features, X = encode_labeled_rows(training)
                    self.folds.append((X, training.y, features.transform(validation.frame), validation.y))
        if not self.folds:
            raise InputError("no validation row has a class that occurs in the training rows")

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        layer_sizes = estimator.hidden_layer_sizes
        shape = {"width": layer_sizes[0], "depth": len(layer_sizes)}
        self.study.enqueue_trial({name: shape.get(name) or getattr(estimator, name) for name in SEARCH_SPACE})

    @property
    def completed_count(self) -> int:
        return len(self.study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]))

    @property
    def best_parameters(self) -> dict[str, Any]:
        """The MLP parameters of the best trial, with its best number of epochs as `max_iter`."""
        return dict(self.study.best_trial.user_attrs["parameters"])

    def run(self) -> StopReason:
        """Run one trial per thread at a time. Ctrl-C propagates only if no trial has completed."""
        worker_count = resolve_thread_count(self.estimator.n_jobs, self.max_trial_count or 2**16)
        try:
            map_training_tasks(self._run_trials, [get_progress_listener()] * worker_count, worker_count)
        except KeyboardInterrupt:
            if not self.completed_count:
                raise
            return StopReason.INTERRUPTED
        if not self.completed_count:
            raise DivergenceError("every trial diverged")
        return StopReason.COMPLETED

    def _run_trials(self, listener: ProgressListener | None) -> None:
        total_seconds = max(self.deadline - self.start_time, 1e-3)
        max_trial_count = self.max_trial_count or math.inf
        while (trial_number := next(self._trial_numbers)) < max_trial_count:
            end_time = self.deadline
            if self.completed_count:
                best_trial = self.study.best_trial
                end_time -= best_trial.user_attrs["refit_seconds"]
                if listener:
                    time_fraction = (monotonic() - self.start_time) / total_seconds
                    listener(min(max(time_fraction, trial_number / max_trial_count), 1), best_trial.value)
            if trial_number and monotonic() > end_time:
                return
            trial = self.study.ask(SEARCH_SPACE)
            time_limit = min(end_time - monotonic(), MAX_TRIAL_TIME_FRACTION * total_seconds)
            try:
                self.study.tell(trial, self._evaluate_trial(trial, time_limit))
            except DivergenceError:
                self.study.tell(trial, state=optuna.trial.TrialState.FAIL)

    def _evaluate_trial(self, trial: optuna.Trial, time_limit: float) -> float:
        """Return the mean validation loss at each fold's best epoch. `time_limit` is in seconds."""
        parameters = dict(trial.params, batch_size=self.batch_size)
        parameters = {"hidden_layer_sizes": (parameters.pop("width"),) * parameters.pop("depth")} | parameters
        start_time, loss_curves = monotonic(), []
        for fold_number, (X, y, X_val, y_val) in enumerate(self.folds, 1):
            model = clone(self.estimator).set_params(
                **parameters, early_stopping=True, n_iter_no_change=MAX_STALE_EPOCH_COUNT, n_jobs=1
            )
            deadline = start_time + time_limit * fold_number / len(self.folds)
            fit_until(deadline, model, X, y, X_val=X_val, y_val=y_val).raise_if_interrupted()
            loss_curves.append(model.validation_loss_curve_)
        epoch_count = round(float(np.mean([np.argmin(curve) + 1 for curve in loss_curves])))
        trial.set_user_attr("parameters", parameters | {"max_iter": epoch_count})
        epoch_seconds = (monotonic() - start_time) / sum(map(len, loss_curves))
        refit_seconds = 1.25 * epoch_count * epoch_seconds  # the refit has 25% more rows
        trial.set_user_attr("refit_seconds", refit_seconds)
        return float(np.mean([min(curve) for curve in loss_curves]))
