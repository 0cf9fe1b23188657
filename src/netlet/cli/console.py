"""Write messages to standard error, and define the exit statuses."""

import logging
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

import click

from netlet.training.trainer import StopReason

EXIT_USAGE_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141


class ConsoleState:
    quiet = False
    progress_bar: Any = None  # the one being displayed


def style_text(text: str, **style: Any) -> str:
    """Add ANSI styles unless NO_COLOR is set. Click removes them if the stream is not a terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def redirect_to_null(stream: TextIO) -> None:
    """Discard the buffered output of a stream that failed, so that Python does not report it at exit."""
    with suppress(OSError), open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def print_error(message: str) -> None:
    """Print to standard error, even with --quiet. A failure to write is ignored."""
    try:
        if ConsoleState.progress_bar is not None:
            ConsoleState.progress_bar.clear()
        click.echo(message, err=True)
    except OSError:
        redirect_to_null(sys.stderr)


def print_message(message: str) -> None:
    """Print to standard error, unless --quiet is set."""
    if not ConsoleState.quiet:
        print_error(message)


class ConsoleLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def exit_if_interrupted(stop_reason: StopReason) -> None:
    if stop_reason is StopReason.INTERRUPTED:
        raise click.exceptions.Exit(EXIT_INTERRUPTED)
