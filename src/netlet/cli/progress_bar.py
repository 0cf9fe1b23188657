"""Display progress: as a bar on a terminal, and otherwise as an occasional line."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic
from typing import Any

from netlet.cli.console import ConsoleState, print_message
from netlet.training.progress import use_progress_listener

BAR_DELAY_SECONDS, BAR_INTERVAL_SECONDS, LINE_INTERVAL_SECONDS = 0.5, 0.1, 10.0
_RESTART_THRESHOLD = 0.2  # a larger drop in the fraction done starts a new phase, as after pretraining


class ProgressDisplay:
    """A thread-safe progress listener."""

    def __init__(self, label: str, is_terminal: bool) -> None:
        self.label, self.is_terminal, self._lock = label, is_terminal, Lock()
        self._next_update_time = monotonic() + (BAR_DELAY_SECONDS if is_terminal else LINE_INTERVAL_SECONDS)
        self._fraction_done = 0.0
        self._loss: float | None = None
        self._first_report: tuple[float, float] | None = None  # its time and fraction; it follows compilation
        self.bar: Any = None

    def __call__(self, fraction_done: float | None, loss: float | None) -> None:
        with self._lock:
            now = monotonic()
            if fraction_done is not None:
                if fraction_done < self._fraction_done - _RESTART_THRESHOLD:
                    self._fraction_done, self._first_report = fraction_done, None
                self._fraction_done = max(self._fraction_done, min(fraction_done, 1.0))
                self._first_report = self._first_report or (now, self._fraction_done)
            self._loss = self._loss if loss is None else loss
            if now >= self._next_update_time:
                interval = BAR_INTERVAL_SECONDS if self.is_terminal else LINE_INTERVAL_SECONDS
                self._next_update_time = now + interval
                loss_text = "" if self._loss is None else f"loss {self._loss:.4g}"
                self._update_display(", ".join(filter(None, [loss_text, self._format_remaining_time(now)])))

    def _format_remaining_time(self, now: float) -> str:
        first_time, first_fraction = self._first_report or (now, 1.0)
        if self._fraction_done <= first_fraction:
            return ""
        seconds = round(
            (now - first_time) * (1 - self._fraction_done) / (self._fraction_done - first_fraction)
        )
        return f"{seconds // 60}:{seconds % 60:02} left"

    def _update_display(self, status: str) -> None:
        if not self.is_terminal:
            print_message(f"{self.label} {self._fraction_done:.0%}, {status}".removesuffix(", "))
            return
        if self.bar is None:
            from tqdm import tqdm

            bar_format = self.label + " {percentage:3.0f}%|{bar}| {desc}"
            self.bar = tqdm(total=1.0, bar_format=bar_format, leave=False, dynamic_ncols=True)
            ConsoleState.progress_bar = self.bar
        self.bar.n = self._fraction_done
        self.bar.set_description_str(status)


@contextmanager
def show_progress(label: str) -> Iterator[None]:
    """Display the progress that this thread reports inside the `with` block."""
    display = ProgressDisplay(label, sys.stderr.isatty())
    try:
        with use_progress_listener(None if ConsoleState.quiet else display):
            yield
    finally:
        ConsoleState.progress_bar = None
        if display.bar is not None:
            display.bar.close()
