"""Validate output paths before any work is done, and save trained models."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from netlet.errors import InputError
from netlet.training.trainer import StopReason
from netlet.utils.atomic_write import StrPath, check_suffix, check_writable
from netlet.utils.log import log_message

INTERRUPTED_KEY = "interrupted"  # in the settings of a model file
STANDARD_STREAM = "-"  # as a path


def check_output_path(output_path: str, *input_paths: str) -> None:
    """Raise `InputError` if `output_path` is not writable, or is a file of one of the `input_paths`."""
    check_writable(output_path)
    if not os.path.exists(output_path):
        return
    for input_path in input_paths:
        with suppress(OSError):  # the input may not exist
            if any(os.path.samestat(os.stat(file), os.stat(output_path)) for file in _list_files(input_path)):
                raise InputError(f"the output {output_path} would overwrite the input; choose another name")


def _list_files(input_path: str) -> Sequence[StrPath | int]:
    """Return the files of a path, directory or glob; or the file descriptor of standard input."""
    if input_path == STANDARD_STREAM or os.path.isfile(input_path):
        return [0 if input_path == STANDARD_STREAM else input_path]
    from netlet.data.reading import find_input_files

    try:
        return [file for file in find_input_files(input_path) if file.exists()]
    except InputError:  # the reader reports the error later
        return []


def check_model_path(model_path: str, data_path: str) -> None:
    check_output_path(model_path, data_path)
    check_suffix(model_path, "a netlet model", [".netlet"])


def check_report_path(report_path: str, data_path: str, model_path: str | None) -> None:
    """Raise `InputError` if the report would replace the data or the model, which need not exist yet."""
    if not report_path.lower().endswith((".html", ".htm")):
        raise InputError(f"cannot write {report_path}: a report's name ends in .html")
    if model_path and os.path.realpath(report_path) == os.path.realpath(model_path):
        raise InputError(f"the report and the model are both {report_path}; choose another name")
    check_output_path(report_path, data_path)


def save_model(model: Any, model_path: str, start_time: float, stop_reason: StopReason) -> str:
    """Save `model`, and return its path. An interrupted model never replaces an existing file.

    `start_time` is the value of `time.monotonic()` from which the logged duration counts.
    """
    if stop_reason is StopReason.INTERRUPTED:
        saved_path, description = _save_interrupted_model(model, model_path), "the interrupted model"
    else:
        model.save(model_path)
        saved_path, description = model_path, "the model"
    unchanged_note = f"; {model_path} is unchanged" if saved_path != model_path else ""
    log_message(f"saved {description} to {saved_path} after {monotonic() - start_time:.1f} s{unchanged_note}")
    return saved_path


def _save_interrupted_model(model: Any, model_path: str) -> str:
    """Save the model with `INTERRUPTED_KEY` set, under the first unused name. Return that name."""
    from netlet import store

    with TemporaryDirectory() as directory:
        model.save(temporary_path := str(Path(directory, "model")))
        kind, settings, arrays = store.read(temporary_path)
    (stem, suffix), path, numbers = os.path.splitext(model_path), model_path, count(1)
    while os.path.exists(path):
        number = next(numbers)
        path = f"{stem}.interrupted{f'-{number}' if number > 1 else ''}{suffix}"
    store.write(path, kind, settings | {INTERRUPTED_KEY: True}, arrays, permissions_from=model_path)
    return path
