"""Report the progress of training to a listener, such as a progress bar. A listener belongs to one thread."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from netlet.training.trainer import Callback, TrainingRun, use_callbacks

type ProgressListener = Callable[[float | None, float | None], None]  # takes the fraction done, and the loss

_listener: ContextVar[ProgressListener | None] = ContextVar("progress_listener", default=None)


def get_progress_listener() -> ProgressListener | None:
    return _listener.get()


def report_progress(fraction_done: float | None = None, loss: float | None = None) -> None:
    """Pass the values to this thread's listener, if there is one."""
    if listener := _listener.get():
        listener(fraction_done, loss)


class _ProgressCallback(Callback):
    def on_step(self, run: TrainingRun) -> None:
        report_progress(run.stepper.step_count / run.total_steps, run.stepper.loss)


_PROGRESS_CALLBACK = _ProgressCallback()


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Send this thread's progress to `listener` inside the `with` block. None discards it."""
    with _listener.set(listener), use_callbacks(_PROGRESS_CALLBACK):
        yield


def use_progress_stage(index: int, stage_count: int) -> AbstractContextManager[None]:
    """Map the progress inside the `with` block to stage `index` of `stage_count` equal stages."""
    if (outer_listener := _listener.get()) is None:
        return nullcontext()

    def report_stage(fraction_done: float | None, loss: float | None) -> None:
        outer_listener(None if fraction_done is None else (index + fraction_done) / stage_count, loss)

    return use_progress_listener(report_stage)
