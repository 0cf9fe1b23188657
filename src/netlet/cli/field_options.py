"""Create a command-line option from the declaration of a parameter."""

import ast
from contextlib import suppress
from dataclasses import Field
from typing import Any

import click

from netlet.utils.config_fields import format_flag, get_declaration

_KEYWORD_VALUES = {"true": True, "false": False, "none": None, "inf": float("inf")}


class PythonLiteral(click.ParamType):  # type: ignore[type-arg]
    """A Python literal, such as 0.1 or 64,32. Any other text is passed on as a string."""

    name = "value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.lower() in _KEYWORD_VALUES:
            return _KEYWORD_VALUES[value.lower()]
        with suppress(SyntaxError, TypeError, ValueError):
            return ast.literal_eval(value)
        return value


def format_value(value: Any) -> str:
    """Return a parameter's value in command-line syntax."""
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def make_model_option(parameter: Field[Any]) -> click.Option:
    """Return the option of a model's parameter. It only parses the value; the model validates it."""
    constraint, description, option_name = get_declaration(parameter)
    flag, default = format_flag(option_name or parameter.name), f"default: {format_value(parameter.default)}"
    if parameter.type is bool:
        flags = f"{flag}/--no-{flag[2:]}"
        return click.Option([flags, parameter.name], default=None, help=f"{description}  [{default}]")
    expected = f"{constraint.expected}; " if constraint else ""
    # Where True is a valid value, the flag may be given without one.
    optional_value: dict[str, Any] = {"flag_value": "true"} if "bool" in str(parameter.type) else {}
    return click.Option(
        [flag, parameter.name],
        type=parameter.type if parameter.type in (int, str) else PythonLiteral(),
        is_flag=False,
        help=f"{description}  [{expected}{default}]",
        **optional_value,
    )


def make_read_option(parameter: Field[Any]) -> click.Option:
    """Return the option of a field of `ReadOptions`, whose values are strings, flags or column names."""
    constraint, description, _ = get_declaration(parameter)
    is_repeatable = parameter.default == ()
    is_integer = parameter.name.endswith(("_rows", "_year"))
    return click.Option(
        [format_flag(parameter.name)],
        type=click.Choice(constraint.choices) if constraint and constraint.choices else None,
        is_flag=parameter.type is bool,
        multiple=is_repeatable,
        metavar="COLUMN" if is_repeatable else "N" if is_integer else None,
        help=description,
    )
