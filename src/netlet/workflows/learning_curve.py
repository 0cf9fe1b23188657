"""Measure the holdout score against the number of training rows, and estimate whether more would help."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from netlet.errors import InputError
from netlet.metrics.scores import Scores
from netlet.store.registry import DEFAULT_MODEL_TYPE
from netlet.utils.log import suppress_messages
from netlet.utils.parallel import resolve_thread_count
from netlet.utils.typing import Array, IndexArray
from netlet.workflows.dataset_loading import load_dataset
from netlet.workflows.options import DATASET_OPTIONS, TrainOptions, reject_unsupported_options
from netlet.workflows.progress import track_stage
from netlet.workflows.results import TaskSummary

if TYPE_CHECKING:
    from netlet.model_selection.dataset import TabularDataset

type FitAndScore = Callable[[TabularDataset, TabularDataset, int], Scores]  # training rows, holdout, seed

MIN_ROW_COUNT = 16
MIN_IMPROVEMENT = 0.02  # the fraction of the loss that doubling the rows must remove to be significant
CONFIDENCE_LEVEL = 0.9  # one-sided


class Improvement(NamedTuple):
    """The effect of the last doubling of the training rows."""

    fraction: float  # of the loss that it removed
    margin: float
    is_significant: bool | None  # None if the variance between seeds is too large to decide


class LearningCurve(NamedTuple):
    task: TaskSummary
    row_counts: list[int]
    scores: dict[str, Array]  # each of shape (seed_count, len(row_counts))
    baseline_scores: dict[str, float]
    loss_name: str  # the metric that `improvement` refers to
    improvement: Improvement

    def to_json_object(self) -> dict[str, Any]:
        """Return the output of `netlet curve --json`."""
        return {
            "rows": self.row_counts,
            "scores": self.scores,
            "baseline": self.baseline_scores,
            "judged_by": self.loss_name,
            "gain": self.improvement.fraction,
            "gain_margin": self.improvement.margin,
            "more_data_helps": self.improvement.is_significant,
        }


def compute_learning_curve(
    data_path: str, options: TrainOptions, model_type: str, point_count: int, seed_count: int
) -> LearningCurve:
    """Train on up to `point_count` nested samples, each twice as large as the last, for each seed.

    Each seed has its own holdout rows. `model_type` is "table", "mlp" or "perceptron".
    """
    reject_unsupported_options(options, DATASET_OPTIONS, "a learning curve")
    dataset, task = load_dataset(data_path, options.require_target(model_type), options)
    dataset = dataset.drop_unusable_rows().detect_groups(options.seed)

    # Imported after the table is read, so that an error in it is reported before scikit-learn loads.
    from netlet.estimators.fitting import map_training_tasks

    if model_type == DEFAULT_MODEL_TYPE:
        fit_and_score = _create_table_scorer(options)
    else:
        fit_and_score = _create_estimator_scorer(model_type, dataset, options)
    rng = np.random.default_rng(options.seed)
    seeds = rng.integers(2**32, size=seed_count).tolist()
    splits = [dataset.make_splits(1, seed)[0] for seed in seeds]
    row_orders = [_shuffle_stratified(training, rng) for training, _ in splits]
    max_count, min_count = min(map(len, row_orders)), max(MIN_ROW_COUNT, 2 * len(dataset.target.classes))
    row_counts = [max_count >> k for k in reversed(range(point_count)) if max_count >> k >= min_count]
    if len(row_counts) < 2:
        raise InputError(f"a learning curve needs {2 * min_count:,} training rows, got {max_count:,}")

    def run_fit(fit: tuple[int, int]) -> Scores:
        seed_index, row_count = fit
        training, holdout = splits[seed_index]
        sample = training.take_rows(np.sort(row_orders[seed_index][:row_count]))
        with suppress_messages():
            return fit_and_score(sample, holdout, seeds[seed_index])

    fits = [(seed_index, row_count) for seed_index in range(seed_count) for row_count in row_counts]
    with track_stage("training"):
        results = map_training_tasks(run_fit, fits, resolve_thread_count(options.jobs, len(fits)))

    def stack_metric(name: str) -> Array:
        return np.array([result[name] for result in results], float).reshape(seed_count, -1)

    metric_names = [name for name in results[0] if f"baseline_{name}" in results[0]]
    scores = {name: values for name in metric_names if np.isfinite(values := stack_metric(name)).all()}
    loss_name = next((name for name in ("rmse", "log_loss") if name in scores), "error_rate")
    losses = scores[loss_name] if loss_name in scores else 1 - scores["accuracy"]
    baseline_scores = {name: float(stack_metric(f"baseline_{name}")[:, -1].mean()) for name in scores}
    improvement = estimate_improvement(losses[:, -2], losses[:, -1])
    return LearningCurve(task, row_counts, scores, baseline_scores, loss_name, improvement)


def estimate_improvement(half_losses: Array, full_losses: Array) -> Improvement:
    """Apply a paired t-test to each seed's losses with half of the training rows and with all of them."""
    from scipy.special import stdtrit

    fractions = (half_losses - full_losses) / (half_losses.mean() or 1)
    mean, count = float(fractions.mean()), len(fractions)
    margin = float(stdtrit(count - 1, CONFIDENCE_LEVEL) * fractions.std(ddof=1) / math.sqrt(count))
    if mean > max(margin, MIN_IMPROVEMENT):
        return Improvement(mean, margin, True)
    return Improvement(mean, margin, False if mean + margin < 2 * MIN_IMPROVEMENT else None)


def _create_table_scorer(options: TrainOptions) -> FitAndScore:
    from netlet.model_selection.dataset import TabularDataset
    from netlet.models.table.training import train_table_model
    from netlet.workflows.adapters.table import create_table_config

    def fit_and_score(training: TabularDataset, holdout: TabularDataset, seed: int) -> Scores:
        codes = training.group_codes
        dataset = TabularDataset(
            training.frame.drop(training.identifiers),
            training.target,
            training.target_values,
            training.forced_columns,
            groups=pl.Series(codes) if codes is not None and codes.any() else None,
            keep_outliers=True,  # they have already been excluded, based on all rows
        )
        config = create_table_config(replace(options, keep_outliers=True, seed=seed, jobs=1))
        model = train_table_model(dataset, config).model
        return holdout.compute_scores(model.compute_outputs(holdout.frame), training.baseline)

    return fit_and_score


def _create_estimator_scorer(model_type: str, dataset: TabularDataset, options: TrainOptions) -> FitAndScore:
    from sklearn.base import clone

    from netlet.estimators.encoded_training import encode_labeled_rows, score_estimator
    from netlet.estimators.fitting import fit_until
    from netlet.workflows.adapters.supervised import create_supervised_estimator

    template = create_supervised_estimator(model_type, dataset, options)

    def fit_and_score(training: TabularDataset, holdout: TabularDataset, seed: int) -> Scores:
        estimator = clone(template).set_params(random_state=seed, n_jobs=1)
        features, X = encode_labeled_rows(training)
        fit_until(math.inf, estimator, X, training.y)
        return score_estimator(estimator, features, training, holdout)

    return fit_and_score


def _shuffle_stratified(dataset: TabularDataset, rng: np.random.Generator) -> IndexArray:
    """Return a row permutation in which every prefix has the class proportions, and each class early."""
    permutation = rng.permutation(len(dataset))
    if not dataset.target.classes:
        return permutation
    by_class = permutation[np.argsort(dataset.y[permutation], kind="stable")]
    quantiles = np.concatenate([np.arange(count) / count for count in np.bincount(dataset.y) if count])
    return by_class[np.argsort(quantiles, kind="stable")]
