"""Save the state of a long run periodically, and resume from it.

A run consists of stages, such as the two member types of a table model. A resumed run repeats its quick
preparation, and each stage then receives its saved state. A stage that had finished takes no further step.
"""

import json
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet import store
from netlet.errors import InputError, ModelFileError
from netlet.training.trainer import Callback, TrainingRun
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

type Array = NDArray[Any]

FILE_KIND = "checkpoint"
MIN_INTERVAL_SECONDS = 5.0
CHECKPOINT_COST_RATIO = 50  # the interval is at least this many times the duration of the last save


class CheckpointManager(Callback):
    """Writes the checkpoint file at `path`, and with `resume` reads it first."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.path, self.next_save_time = path, monotonic() + MIN_INTERVAL_SECONDS
        self.stages: list[tuple[Callable[[], int], Callable[[], Any]]] = []  # input checksum, state
        self.saved_stages: list[Any] = []
        if resume and path.exists():
            settings, arrays = self._read_file()
            with store.translate_load_errors(path, FILE_KIND):
                self.saved_stages = json.loads(
                    settings["stages"], object_hook=lambda value: arrays[value[""]] if "" in value else value
                )
            log_message(f"resuming from {path}")
        elif resume:
            log_message(f"there is no checkpoint {path}, so training starts from the beginning")
        elif path.exists():
            self._read_file()  # raises for a file of the user's, which must not be replaced
            log_message(
                f"training from scratch; {format_option('resume', True)} would continue from {path}, "
                "which will be replaced"
            )

    def _read_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        try:
            kind, settings, arrays = store.read(self.path)
            if kind != FILE_KIND:
                raise ModelFileError(f"{self.path} holds a model")
        except ModelFileError as error:
            raise InputError(
                f"{error}; this path is required for the checkpoint, so move it or delete it"
            ) from error
        return settings, arrays

    def add_stage(
        self, get_state: Callable[[], Any], set_state: Callable[[Any], object], inputs: tuple[Any, ...]
    ) -> None:
        """Track the next stage, and call `set_state` if the checkpoint holds its state."""
        get_checksum = cache(lambda: _compute_checksum(inputs))
        if len(self.stages) < len(self.saved_stages):
            checksum, state = self.saved_stages[len(self.stages)]
            if checksum != get_checksum():
                raise InputError(
                    f"{self.path} is from a run with other data or options: "
                    f"repeat that command, or omit {format_option('resume', True)} to train from scratch"
                )
            with store.translate_load_errors(self.path, FILE_KIND):
                set_state(state)
        self.stages.append((get_checksum, get_state))

    def on_step(self, run: TrainingRun) -> None:
        if len(self.stages) >= len(self.saved_stages) and monotonic() >= self.next_save_time:
            self.save()

    def save(self) -> None:
        """Write the state of every stage. If that fails, training continues without checkpoints."""
        start_time, arrays = monotonic(), dict[str, Array]()

        def add_array(array: Array) -> dict[str, str]:
            arrays[key := str(len(arrays))] = array
            return {"": key}

        states = [[get_checksum(), get_state()] for get_checksum, get_state in self.stages]
        settings = {"stages": json.dumps(states, default=add_array)}
        try:
            store.write(self.path, FILE_KIND, settings, arrays, permissions_from=self.path.with_suffix(""))
        except InputError as error:
            log_message(f"{error}; training continues without checkpoints")
            self.next_save_time = float("inf")
        else:
            interval = max(MIN_INTERVAL_SECONDS, CHECKPOINT_COST_RATIO * (monotonic() - start_time))
            self.next_save_time = monotonic() + interval

    def delete_file(self) -> None:
        self.path.unlink(missing_ok=True)


_manager: ContextVar[CheckpointManager | None] = ContextVar("checkpoint_manager", default=None)


def use_checkpoint(manager: CheckpointManager | None) -> AbstractContextManager[object]:
    """Have `manager` track the stages that this thread registers inside the `with` block."""
    return _manager.set(manager)


def register_stage(
    get_state: Callable[[], Any], set_state: Callable[[Any], object], *inputs: Any
) -> list[Callback]:
    """Start a stage, restoring it if it was saved, and return the callbacks that save it (none or one).

    The state consists of JSON values and arrays. `inputs` are the data and parameters that it depends on.
    The callbacks go last in `run_training`, so that they see the changes that the others made.
    """
    if (manager := _manager.get()) is None:
        return []
    manager.add_stage(get_state, set_state, inputs)
    return [manager]


def pin_value[Value](value: Value) -> Value:
    """Return `value`, or in a resumed run the value that the original run passed at this point."""
    values = [value]
    register_stage(lambda: values[-1], values.append, "pinned value")
    return values[-1]


def _compute_checksum(inputs: tuple[Any, ...]) -> int:
    checksum = 0
    for item in inputs:
        data = np.ascontiguousarray(item).data if isinstance(item, np.ndarray) else repr(item).encode()
        checksum = zlib.crc32(data, checksum)
    return checksum
