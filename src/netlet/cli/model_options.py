"""A command whose options include the declared parameters of the selected model type."""

import itertools
from collections.abc import Sequence

import click

from netlet.cli.field_options import make_model_option
from netlet.cli.options import Decorator, ReadOptionsCommand
from netlet.store.registry import DEFAULT_MODEL_TYPE, MODEL_SPECS
from netlet.utils.config_fields import get_parameters

# Parameters that a general option sets, or that have no effect on a single fit.
GENERAL_PARAMETERS = {"random_state", "seed", "n_jobs", "verbose", "warm_start", "class_weight"}


def declare_model_option(model_types: Sequence[str]) -> Decorator:
    """Return the decorator of the option `--model` of a `ModelTypeCommand`."""
    return click.option(
        "--model",
        "model_type",
        type=click.Choice(model_types),
        default=DEFAULT_MODEL_TYPE,
        show_default=True,
        help="The model type.",
    )


class ModelTypeCommand(ReadOptionsCommand):
    """A command whose options depend on `--model`.

    The values of the model's options that were given reach the callback as the dict `settings`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        model_type = _find_model_type(args)
        model_options = self._make_model_options(ctx, model_type)
        ctx.meta[__name__] = list(model_options.values())
        try:
            remaining_args = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise click.UsageError(
                f"{self._describe_unknown_option(ctx, error, model_type)} "
                f"`{ctx.command_path} --model {model_type} --help` lists the options of this model type."
            ) from None
        values = {name: ctx.params.pop(name, None) for name in model_options}
        ctx.params["settings"] = {
            name: value
            for name, value in values.items()
            if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        }
        return remaining_args

    def _make_model_options(self, ctx: click.Context, model_type: str) -> dict[str, click.Option]:
        """Return the options for the hyperparameters of `model_type`, by parameter name."""
        spec = MODEL_SPECS.get(model_type)  # click reports an invalid value later
        excluded_names = {option.name for option in super().get_params(ctx)} | GENERAL_PARAMETERS
        return {
            parameter.name: make_model_option(parameter)
            for config_class in (spec.resolve_parameter_classes() if spec and spec.trainer_path else [])
            for parameter in get_parameters(config_class)
            if parameter.name not in excluded_names
        }

    def _describe_unknown_option(self, ctx: click.Context, error: click.NoSuchOption, model_type: str) -> str:
        """Return an error message that names the model types that accept the option, if there are any."""
        choice = next(option.type for option in self.params if option.name == "model_type")
        assert isinstance(choice, click.Choice)
        accepting_types = [
            candidate
            for candidate in choice.choices
            for option in self._make_model_options(ctx, candidate).values()
            if error.option_name in option.opts + option.secondary_opts
        ]
        if not accepting_types:
            return error.format_message()
        return (
            f"{error.option_name} does not apply to the model type {model_type}; "
            f"it requires --model {' or '.join(accepting_types)}."
        )

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Return the command's options, then the model's, and then the reader's."""
        general_options = super().get_params(ctx)
        return [*self.params, *ctx.meta.get(__name__, ()), *general_options[len(self.params) :]]


def _find_model_type(args: list[str]) -> str:
    """Return the value of the last `--model` option, or the default. Click has not parsed `args` yet."""
    tokens = [token for argument in args for token in argument.split("=", 1)]
    model_types = [value for flag, value in itertools.pairwise(tokens) if flag == "--model"]
    return model_types[-1] if model_types else DEFAULT_MODEL_TYPE
