"""Search for the best hyperparameters of an MLP on a table, and save that model."""

from time import monotonic
from typing import Any, NamedTuple

from netlet.errors import InputError
from netlet.training.progress import use_progress_listener
from netlet.training.trainer import StopReason
from netlet.utils.log import suppress_messages
from netlet.utils.optional_imports import import_optional
from netlet.workflows.dataset_loading import load_dataset
from netlet.workflows.options import DATASET_OPTIONS, TrainOptions, reject_unsupported_options
from netlet.workflows.output_files import check_model_path, save_model
from netlet.workflows.progress import track_stage
from netlet.workflows.results import TrainingResult

MIN_ROW_COUNT = 20


class TuningResult(NamedTuple):
    training: TrainingResult  # its holdout rows were not used by the search
    best_parameters: dict[str, Any]  # of the MLP, including the number of epochs as `max_iter`
    trial_count: int


def tune_model(
    data_path: str, model_path: str, options: TrainOptions, max_trial_count: int | None = None
) -> TuningResult:
    """Search until `options.time_limit` or `max_trial_count`, and fit the best MLP to the search's rows."""
    start_time = monotonic()
    import_optional("optuna", "tune")
    reject_unsupported_options(options, DATASET_OPTIONS, "tuning")
    if options.time_limit is None and max_trial_count is None:
        raise InputError("tuning requires time_limit or max_trial_count")
    check_model_path(model_path, data_path)
    dataset, task = load_dataset(data_path, options.require_target("mlp"), options)

    # Imported after the table is read, so that an error in it is reported before scikit-learn loads.
    from netlet.estimators.encoded import EncodedModel
    from netlet.estimators.encoded_training import EncodedFit, encode_labeled_rows, score_estimator
    from netlet.estimators.fitting import fit_and_log
    from netlet.estimators.mlp.search import HyperparameterSearch
    from netlet.workflows.adapters.supervised import create_supervised_estimator

    estimator = create_supervised_estimator("mlp", dataset, options)
    with track_stage("searching"):
        dataset = dataset.drop_unusable_rows()
        if len(dataset) < MIN_ROW_COUNT:
            raise InputError(f"tuning needs at least {MIN_ROW_COUNT} rows with a target, got {len(dataset)}")
        ((training, holdout),) = dataset.detect_groups(options.seed).make_splits(1, options.seed)
        features, X = encode_labeled_rows(training)
        deadline = options.compute_deadline(start_time)
        search = HyperparameterSearch(estimator, training, deadline, max_trial_count, options.seed)
        stop_reason, parameters = search.run(), search.best_parameters
        estimator.set_params(**parameters, tol=0, n_iter_no_change=parameters["max_iter"])
        with use_progress_listener(None), suppress_messages():
            if fit_and_log(None, estimator, X, training.y) is StopReason.INTERRUPTED:
                stop_reason = StopReason.INTERRUPTED
        holdout_scores = score_estimator(estimator, features, training, holdout)
    estimator.n_jobs = None  # the file must not depend on the thread count
    fit = EncodedFit(features, estimator, dataset.target, training.baseline, holdout_scores)
    model = EncodedModel.from_fit(fit, options.use, options.keep_outliers)
    saved_path = save_model(model, model_path, start_time, stop_reason)
    result = TrainingResult("mlp", model, saved_path, stop_reason, task)
    return TuningResult(result, parameters, search.completed_count)
