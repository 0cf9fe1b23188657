"""Declare a parameter once, as a dataclass field whose metadata holds its constraint and its description.

Validation, `help()`, the command-line options (cli/field_options.py) and the API page (docs/api.py) all read
the declaration. This module must not import NumPy, because `netlet --help` imports it.
"""

import functools
import inspect
import reprlib
import textwrap
from collections.abc import Callable
from dataclasses import MISSING, Field, field
from typing import Any, NamedTuple

from netlet.errors import InvalidParameterError
from netlet.utils.constraints import THREAD_COUNT, Constraint, require_random_state
from netlet.utils.name_suggestions import format_suggestion

PARAMETERS_HEADING = "\n\nParameters\n----------\n"
_DOCSTRING_WIDTH = 100


class Declaration(NamedTuple):
    """The metadata of a parameter's field."""

    constraint: Constraint | None  # None if only the code that uses the value can validate it
    description: str
    option_name: str | None = None  # of the command-line option, if it differs from the field's name


def declare_parameter(
    default: Any,
    constraint: Constraint | None,
    description: str,
    *,
    option_name: str | None = None,
    kw_only: Any = MISSING,
) -> Any:
    """Return the dataclass field of a parameter."""
    metadata = {Declaration: Declaration(constraint, description, option_name)}
    return field(default=default, metadata=metadata, kw_only=kw_only)


def copy_parameter(config_class: Any, name: str, default: Any = MISSING) -> Any:
    """Return a keyword-only copy of the field `name` of `config_class`, optionally with another default."""
    source = config_class.__dataclass_fields__[name]
    return field(
        default=source.default if default is MISSING else default, metadata=source.metadata, kw_only=True
    )


def declare_n_jobs() -> Any:
    """Return the field of the usual `n_jobs` parameter."""
    description = "Number of threads. None uses all available cores. Results do not depend on it."
    return declare_parameter(None, THREAD_COUNT, description)


def declare_random_state(constraint: Constraint | None = None) -> Any:
    """Return the field of the usual `random_state` parameter."""
    description = "Random seed, for reproducible results. NumPy's global generator is never used."
    return declare_parameter(None, constraint or require_random_state(), description)


def get_declaration(parameter: Field[Any]) -> Declaration:
    """Return the declaration of a field that `declare_parameter` created."""
    declaration: Declaration = parameter.metadata[Declaration]
    return declaration


def get_parameters(config_class: type) -> list[Field[Any]]:
    """Return the declared fields of a class, positional parameters first, as in its constructor."""
    all_fields = getattr(config_class, "__dataclass_fields__", {}).values()
    declared = [parameter for parameter in all_fields if Declaration in parameter.metadata]
    return sorted(declared, key=lambda parameter: parameter.kw_only)


def format_flag(name: str) -> str:
    """Return the command-line flag for a parameter name: `max_iter` gives `--max-iter`."""
    return f"--{name.replace('_', '-')}"


@functools.cache
def _get_constraints(config_class: type) -> tuple[tuple[str, Any, Constraint], ...]:
    """Return the name, the default and the constraint of each parameter that has a constraint."""
    return tuple(
        (parameter.name, parameter.default, constraint)
        for parameter in get_parameters(config_class)
        if (constraint := get_declaration(parameter).constraint)
    )


def validate_value[Value](name: str, value: Value, constraint: Constraint) -> Value:
    """Return the `value` of the parameter `name`, or raise `InvalidParameterError` if it is invalid."""
    if not constraint.accepts(value):
        actual = " ".join(reprlib.repr(value).split())
        suggestion = format_suggestion(value, list(filter(constraint.accepts, constraint.known_names)))
        raise InvalidParameterError(f"{name} must be {constraint.expected}, got {actual}{suggestion}")
    return value


def validate_parameters(config: object, format_name: Callable[[str], str] = str) -> None:
    """Raise `InvalidParameterError` for the first parameter of `config` that violates its constraint.

    Defaults are skipped, so that validation takes microseconds: every call of `partial_fit` runs it.
    `format_name` converts a field's name to the name in the error message.
    """
    config_class: type = type(config)
    for name, default, constraint in _get_constraints(config_class):
        value = getattr(config, name, default)
        if value is not default:
            validate_value(format_name(name), value, constraint)


def document_parameters[ConfigClass: type](config_class: ConfigClass) -> ConfigClass:
    """Append a numpydoc section with the declared parameters to the docstring of a dataclass."""
    lines = []
    for parameter in get_parameters(config_class):
        constraint, description, _ = get_declaration(parameter)
        expected = f"{constraint.expected}, " if constraint else ""
        lines.append(f"{parameter.name} : {expected}default={parameter.default!r}")
        lines += (f"    {line}" for line in textwrap.wrap(description, _DOCSTRING_WIDTH))
    summary = inspect.cleandoc(config_class.__doc__ or "")
    config_class.__doc__ = summary + PARAMETERS_HEADING + "\n".join(lines)
    return config_class
