"""Stop training when a score has not improved for several epochs."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Protocol

from netlet.training.callbacks import PeriodicCallback


class ScoreTracker(Protocol):
    """Holds the best score so far, where higher is better, and the number of epochs since an improvement."""

    best_score: float
    stale_epoch_count: int


class EarlyStopping(PeriodicCallback):
    """After each epoch, compare `get_score()` with the best one, and stop after too many stale epochs.

    is_improvement: Given the score and the best earlier one, returns whether the epoch resets the count.
    on_new_best: Called when the score exceeds every earlier one, for example to copy the weights.
    on_plateau: Called when `max_stale_epoch_count` is reached. True resets the count and continues.
    """

    def __init__(
        self,
        steps_per_epoch: int,
        get_score: Callable[[], float],
        max_stale_epoch_count: float,
        *,
        is_improvement: Callable[[float, float], bool] = lambda score, best_score: score > best_score,
        on_new_best: Callable[[], None] = lambda: None,
        on_plateau: Callable[[], bool] = lambda: False,
        tracker: ScoreTracker | None = None,
    ) -> None:
        super().__init__(steps_per_epoch, self._should_stop)
        self.get_score, self.max_stale_epoch_count = get_score, max_stale_epoch_count
        self.is_improvement, self.on_new_best, self.on_plateau = is_improvement, on_new_best, on_plateau
        self.tracker: ScoreTracker = tracker or SimpleNamespace(best_score=-math.inf, stale_epoch_count=0)

    def _should_stop(self) -> bool:
        score, tracker = self.get_score(), self.tracker
        improved = self.is_improvement(score, tracker.best_score)
        tracker.stale_epoch_count = 0 if improved else tracker.stale_epoch_count + 1
        if score > tracker.best_score:
            tracker.best_score = score
            self.on_new_best()
        if tracker.stale_epoch_count < self.max_stale_epoch_count:
            return False
        if should_continue := self.on_plateau():
            tracker.stale_epoch_count = 0
        return not should_continue
