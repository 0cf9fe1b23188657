"""Validate the scalar arguments of networks, layers and optimizers."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from netlet.errors import InputError


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int. Raise `InputError`, which names `name`, unless it is >= `minimum`."""
    is_integer = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not is_integer or int(value) < minimum:
        raise InputError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


def check_float(name: str, value: Any, upper_bound: float = math.inf, *, positive: bool = False) -> float:
    """Return `value` as a float in [0, upper_bound), or with `positive` in (0, upper_bound)."""
    overflows_float = isinstance(value, int) and value.bit_length() > 1023
    is_in_range = isinstance(value, (float, Real)) and not overflows_float and 0 <= float(value) < upper_bound
    if not is_in_range or (positive and value == 0):
        interval = f"{'(' if positive else '['}0, {upper_bound:g})"
        raise InputError(f"{name} must be a number in {interval}, got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`. Raise `InputError`, which names `name`, unless it is one of `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def set_frozen_fields(instance: Any, **values: Any) -> None:
    """Set fields of a frozen dataclass `instance`, such as validated values in `__post_init__`."""
    vars(instance).update(values)


def check_layer_sizes(value: Any) -> list[int]:
    """Return the parameter `hidden_layer_sizes`, an integer or an iterable of integers, as a list."""
    sizes = value if np.iterable(value) else [value]
    return [check_integer("each of hidden_layer_sizes", size) for size in sizes]
