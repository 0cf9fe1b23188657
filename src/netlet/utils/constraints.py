"""Constraints on parameter values. This module must not import NumPy, because `netlet --help` imports it."""

import math
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal


@dataclass(frozen=True)
class Constraint:
    """A predicate on one value. `a | b` accepts what either constraint accepts."""

    expected: str  # completes the sentence "The parameter must be ..."
    accepts: Callable[[Any], object]
    choices: tuple[str, ...] = ()  # every valid value, if all of them are strings
    # Names to suggest in an error message. It may be a registry that is extended later.
    known_names: Collection[str] = field(default=(), compare=False)

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.expected} or {other.expected}",
            lambda value: self.accepts(value) or other.accepts(value),
            known_names=self.known_names or other.known_names,
        )


def _is_integer(value: object) -> bool:
    """Return whether `value` is an integer and not a bool. The test of the exact type is only for speed."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_real(value: object) -> bool:
    """Return whether `value` is a real number that can be converted to a float."""
    if type(value) is int:
        return abs(value) <= sys.float_info.max
    return isinstance(value, (float, Real))


def _is_numpy_instance(value: object, module_name: str, class_name: str) -> bool:
    """Return whether `value` is an instance of a NumPy class, without importing NumPy."""
    return module_name in sys.modules and isinstance(value, getattr(sys.modules[module_name], class_name))


def require_integer(minimum: int, maximum: float = math.inf) -> Constraint:
    """Return the constraint of an integer from `minimum` to `maximum`, both inclusive."""
    bounds = f">= {minimum}" if maximum == math.inf else f"in [{minimum}, {maximum}]"
    return Constraint(
        f"an integer {bounds}", lambda value: _is_integer(value) and minimum <= value <= maximum
    )


def require_number(
    minimum: float, maximum: float = math.inf, closed: Literal["left", "both", "neither"] = "left"
) -> Constraint:
    """Return the constraint of a finite number in an interval. `closed` names the inclusive bounds."""
    includes_minimum, includes_maximum = closed != "neither", closed == "both"

    def accepts(value: Any) -> bool:
        if not _is_real(value):
            return False
        at_bound = (includes_minimum and value == minimum) or (includes_maximum and value == maximum)
        return bool(at_bound or minimum < value < maximum)

    if maximum == math.inf:
        return Constraint(f"a finite number {'>=' if includes_minimum else '>'} {minimum}", accepts)
    interval = f"{'[' if includes_minimum else '('}{minimum}, {maximum}{']' if includes_maximum else ')'}"
    return Constraint(f"a number in {interval}", accepts)


def require_choice(*choices: str) -> Constraint:
    """Return the constraint of one of these strings."""
    listed = ", ".join(map(repr, choices))
    expected = f"one of {listed}" if len(choices) > 1 else listed
    return Constraint(expected, lambda value: isinstance(value, str) and value in choices, choices, choices)


def require_layer_sizes(min_layer_count: int) -> Constraint:
    """Return the constraint of one layer size, or a sequence of at least `min_layer_count` sizes."""

    def accepts(value: Any) -> bool:
        is_sequence = isinstance(value, Collection) and getattr(value, "ndim", 1) == 1
        sizes = value if is_sequence else [value]
        return len(sizes) >= min_layer_count and all(map(POSITIVE_INTEGER.accepts, sizes))

    return Constraint(f"an integer >= 1 or a {'non-empty ' * min_layer_count}sequence of them", accepts)


def require_random_state(max_seed: float = math.inf) -> Constraint:
    """Return the constraint of an integer seed up to `max_seed`, a NumPy generator, or None."""
    generator = Constraint(
        "a NumPy random generator",
        lambda value: any(
            _is_numpy_instance(value, "numpy.random", name) for name in ("RandomState", "Generator")
        ),
    )
    return require_integer(0, max_seed) | generator | NONE


NONE = Constraint("None", lambda value: value is None)
BOOLEAN = Constraint(
    "a boolean", lambda value: type(value) is bool or _is_numpy_instance(value, "numpy", "bool")
)
BOOLEAN_OR_BIT = Constraint(
    "a boolean", lambda value: BOOLEAN.accepts(value) or (_is_integer(value) and value in (0, 1))
)
POSITIVE_INTEGER = require_integer(1)
NON_NEGATIVE_INTEGER = require_integer(0)
POSITIVE_NUMBER = require_number(0, closed="neither")
NON_NEGATIVE_NUMBER = require_number(0)
FRACTION = require_number(0, 1)
POSITIVE_FRACTION = require_number(0, 1, closed="neither")
UNIT_INTERVAL = require_number(0, 1, closed="both")
VERBOSITY = BOOLEAN | NON_NEGATIVE_INTEGER
THREAD_COUNT = Constraint("a non-zero integer", lambda value: _is_integer(value) and value != 0) | NONE
CLASS_WEIGHT = (
    require_choice("balanced") | Constraint("a dict", lambda value: isinstance(value, Mapping)) | NONE
)
