"""The entry point: the group of commands, and the translation of errors into exit statuses."""

import io
import logging
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from netlet.cli.commands.completion import completion
from netlet.cli.commands.demo import demo
from netlet.cli.commands.evaluate import evaluate
from netlet.cli.commands.export import export
from netlet.cli.commands.info import info
from netlet.cli.commands.learning_curve import curve
from netlet.cli.commands.predict import predict, sample, transform
from netlet.cli.commands.report import report
from netlet.cli.commands.train import train
from netlet.cli.commands.tune import tune
from netlet.cli.console import (
    EXIT_BROKEN_PIPE,
    EXIT_INTERRUPTED,
    EXIT_USAGE_ERROR,
    ConsoleLogHandler,
    ConsoleState,
    print_error,
    print_message,
    redirect_to_null,
    style_text,
)
from netlet.cli.progress_bar import show_progress
from netlet.errors import NetletError
from netlet.utils.log import forward_messages
from netlet.utils.option_names import use_command_line_syntax
from netlet.workflows.progress import use_stage_display

_COMMANDS = [train, predict, evaluate, report, transform, sample, info, curve, tune, export, demo, completion]
_PATH_PARAMETERS = ("data_path", "model_path", "output_path", "report")  # a shell completes file names


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. Exit without a message if the reader of standard output, such as `head`, exits."""
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except OSError as error:  # Polars raises it without an errno
            if not isinstance(error, BrokenPipeError) and "broken pipe" not in str(error).lower():
                raise
            redirect_to_null(sys.stdout)
            return EXIT_BROKEN_PIPE


@click.group(cls=_CommandGroup, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="netlet", message="netlet %(version)s")
def command_group() -> None:
    """Train, cross-validate and deploy small neural networks on a CPU. Start with `netlet demo`."""


def _set_quiet(context: click.Context, parameter: click.Parameter, quiet: bool) -> None:
    ConsoleState.quiet |= quiet


for _command in (command_group, *_COMMANDS):
    click.option(
        "-q",
        "--quiet",
        is_flag=True,
        expose_value=False,
        callback=_set_quiet,
        help="Print only results and errors.",
    )(_command)
    for _parameter in _command.params:
        if _parameter.name in _PATH_PARAMETERS and _parameter.type is click.STRING:
            _parameter.type = click.Path(readable=False)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command, and exit with 0, 2 after a usage error, 130 after Ctrl-C, or 141 on a broken pipe."""
    logger = logging.getLogger("netlet")
    logger.handlers = [ConsoleLogHandler()]
    logger.setLevel(logging.INFO)
    ConsoleState.quiet = False
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # Windows uses a legacy code page for pipes and files.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with forward_messages(print_message), use_command_line_syntax(), use_stage_display(show_progress):
            status = command_group.main(arguments, "netlet", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        print_error(error.format_message())
        status = EXIT_USAGE_ERROR
    except (click.ClickException, NetletError) as error:
        cause = error.format_message() if isinstance(error, click.ClickException) else str(error)
        print_error(f"netlet: {style_text('error:', fg='red', bold=True)} {' '.join(cause.splitlines())}")
        status = EXIT_USAGE_ERROR
    except OSError as error:  # such as a full disk under standard output or the temporary directory
        redirect_to_null(sys.stdout)
        print_error(
            f"netlet: error: {error.filename or 'cannot write the output'}: {error.strerror or error}"
        )
        status = EXIT_USAGE_ERROR
    except MemoryError as error:
        print_error(f"netlet: error: not enough memory. {error}".strip())
        status = EXIT_USAGE_ERROR
    except click.Abort:
        print_error("interrupted")
        status = EXIT_INTERRUPTED
    sys.exit(status or 0)
