"""Fit any estimator under a time limit or in parallel, and report why its training stopped."""

import math
import warnings
from collections.abc import Callable, Iterable
from threading import Event
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from netlet.errors import InputError, InterruptWarning, NetletError, OutlierWarning
from netlet.training.callbacks import Cancellation, StopReasonRecorder, TimeLimit, TrainingCanceledError
from netlet.training.progress import get_progress_listener, use_progress_listener
from netlet.training.trainer import StopReason, use_callbacks
from netlet.utils.log import log_message
from netlet.utils.parallel import parallel_map


def fit_until(deadline: float, estimator: Any, *data: Any, fit: Any = None, **options: Any) -> StopReason:
    """Fit `estimator` until `deadline`, a value of `time.monotonic()`, and return why training stopped.

    `fit` replaces the estimator's method of that name. Ctrl-C propagates only if there is no model yet.
    """
    recorder = StopReasonRecorder()
    try:
        with use_callbacks(TimeLimit(deadline), recorder):
            (fit or estimator.fit)(*data, **options)
    except KeyboardInterrupt:
        if not _is_fitted(estimator):
            raise
        return StopReason.INTERRUPTED
    except NetletError:
        raise
    except (TypeError, ValueError) as error:  # scikit-learn's errors for an invalid parameter
        raise InputError(str(error)) from error
    return recorder.reason


def fit_and_log(deadline: float | None, estimator: Any, *data: Any, fit: Any = None) -> StopReason:
    """Call `fit_until`, and log its warnings. Only the main thread may call this."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", InterruptWarning)
        warnings.simplefilter("ignore", OutlierWarning)  # callers report these by column name and row
        reason = fit_until(math.inf if deadline is None else deadline, estimator, *data, fit=fit)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        log_message(message)
    if reason is StopReason.TIME_LIMIT:
        log_message("training stopped at the time limit")
    return reason


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def map_training_tasks[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> list[Result]:
    """Apply `function`, which trains models, to each item on `thread_count` threads, without warnings.

    An exception or Ctrl-C cancels the training on every thread. Progress is the fraction of finished items.
    """
    items, cancel_event, listener = list(items), Event(), get_progress_listener()
    finished_items: list[Item] = []

    def run_task(item: Item) -> Any:
        recorder = StopReasonRecorder()
        try:
            with use_progress_listener(None), use_callbacks(Cancellation(cancel_event), recorder):
                result = function(item)
        except TrainingCanceledError:  # the thread that caused this raises its own exception
            return None
        recorder.reason.raise_if_interrupted()
        finished_items.append(item)
        if listener:
            listener(len(finished_items) / len(items), None)
        return result

    with warnings.catch_warnings(action="ignore"):
        return parallel_map(run_task, items, thread_count, on_error=cancel_event.set)
