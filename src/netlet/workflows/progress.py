"""Name the long-running stages of a workflow, so that the caller can display their progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

type StageDisplay = Callable[[str], AbstractContextManager[object]]  # takes the label of a stage

_display: ContextVar[StageDisplay] = ContextVar("stage_display", default=nullcontext)


def use_stage_display(display: StageDisplay) -> AbstractContextManager[object]:
    """Run each stage that starts in the `with` block inside the context that `display(label)` returns."""
    return _display.set(display)


def track_stage(label: str) -> AbstractContextManager[object]:
    """Mark the `with` block as the stage `label`, such as "training"."""
    return _display.get()(label)
