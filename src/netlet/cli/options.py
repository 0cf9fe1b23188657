"""The arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

import click

from netlet.cli.field_options import make_read_option
from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list
from netlet.workflows.options import DEFAULT_SEED, check_seed

type Decorator = Callable[[Any], Any]


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator for several options, which --help lists in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def declare_column_option(flag: str, **attributes: Any) -> Decorator:
    """Return the decorator of an option that takes one column. Click alone would keep the last of several."""

    def get_single_column(
        context: click.Context, parameter: click.Parameter, names: tuple[str, ...]
    ) -> str | None:
        if len(names if flag == "--target" else set(names)) > 1:
            raise InputError(
                f"{flag} takes one column, but was repeated: {format_truncated_list(map(repr, names))}"
            )
        return names[0] if names else None

    return click.option(flag, multiple=True, metavar="COLUMN", callback=get_single_column, **attributes)


model_argument = click.argument("model_path", metavar="MODEL")
data_argument = click.argument("data_path", metavar="DATA")
model_output_option = click.option(
    "--out", "output_path", required=True, metavar="MODEL", help="The model file to write."
)
true_target_option = declare_column_option("--target", help="The target column.  [default: as in training]")
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="The number of threads.  [default: one per core]"
)
memory_option = click.option(
    "--memory-limit",
    metavar="SIZE",
    help="The memory for table rows, such as 500MB. A larger table is streamed.  [default: half of the RAM]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = click.option(
    "--seed",
    default=DEFAULT_SEED,
    callback=lambda context, parameter, seed: check_seed(seed),
    show_default=True,
    metavar="N",
    help="The random seed.",
)
dataset_options = combine_options(
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="The type of prediction task.  [default: inferred from the target]",
    ),
    click.option(
        "--drop", multiple=True, metavar="COLUMN", help="Exclude this column from the features. Repeatable."
    ),
    click.option(
        "--use",
        multiple=True,
        metavar="COLUMN",
        help="Use this column as a feature, even if it looks like an identifier or free text. Repeatable.",
    ),
    declare_column_option(
        "--group", help="Keep rows with the same value of this column in one cross-validation fold."
    ),
    declare_column_option(
        "--time",
        help="Use a time-series split by this column: train on earlier rows, and score on the latest.",
    ),
    click.option(
        "--class-weight",
        type=click.Choice(["balanced"]),
        help="Weight each class inversely to its frequency.",
    ),
    click.option(
        "--keep-outliers", is_flag=True, help="Do not exclude rows whose regression target is an outlier."
    ),
)


class ReadOptionsCommand(click.Command):
    """A command with an option for each field of `ReadOptions`, created lazily because they import Polars.

    The values of those that were given reach the callback as the dict `read_options`.
    """

    @cached_property
    def _read_options(self) -> list[click.Parameter]:
        from netlet.data.reading import ReadOptions

        return [make_read_option(field) for field in fields(ReadOptions)]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        general_options = super().get_params(ctx)
        return [*self.params, *self._read_options, *general_options[len(self.params) :]]

    def invoke(self, ctx: click.Context) -> Any:
        values = {str(option.name): ctx.params.pop(str(option.name)) for option in self._read_options}
        ctx.params["read_options"] = {
            name: value
            for name, value in values.items()
            if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        }
        return super().invoke(ctx)
