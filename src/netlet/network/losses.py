"""The registry of losses: the output activation, the parameter and the valid targets of each.

`kernels.losses` has the mathematics of the built-in losses.
"""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np

from netlet.errors import InputError
from netlet.kernels import losses
from netlet.kernels.activations import VectorPair
from netlet.network.layers.base import Layer, check_registered_name
from netlet.network.state import Shape
from netlet.utils.array_validation import as_numeric_array, as_row_matrix, check_elements, check_range
from netlet.utils.constraints import POSITIVE_FRACTION, POSITIVE_NUMBER, Constraint, require_number
from netlet.utils.typing import Array

CUSTOM_LOSS_CODE = -1  # the loss is not compiled into the kernels of `kernels.losses`


class LossParameter(NamedTuple):
    """The declaration of the number that `Network(loss_parameter=...)` sets."""

    name: str
    default: float
    constraint: Constraint


class TargetRange(NamedTuple):
    """The inclusive bounds of the targets, and their description in error messages."""

    minimum: float
    maximum: float
    expected: str


class LossDefinition(NamedTuple):
    """A registered loss."""

    # The kernel code for each output activation. The activation is fused into the loss, which avoids
    # overflow. The key None accepts any activation, and leaves it in the last layer.
    codes: Mapping[str | None, int]
    target_range: TargetRange | None = None
    parameter: LossParameter | None = None
    custom_function: Callable[..., VectorPair] | None = None


_PROBABILITIES = TargetRange(0, 1, "probabilities in [0, 1]")
LOSS_REGISTRY = {
    "squared_error": LossDefinition({None: losses.SQUARED_ERROR}),
    "absolute_error": LossDefinition({None: losses.ABSOLUTE_ERROR}),
    "huber": LossDefinition({None: losses.HUBER}, parameter=LossParameter("delta", 1.0, POSITIVE_NUMBER)),
    "quantile": LossDefinition(
        {None: losses.QUANTILE}, parameter=LossParameter("quantile", 0.5, POSITIVE_FRACTION)
    ),
    "cross_entropy": LossDefinition(
        {"softmax": losses.SOFTMAX_CROSS_ENTROPY, "sigmoid": losses.SIGMOID_CROSS_ENTROPY}, _PROBABILITIES
    ),
    "poisson": LossDefinition({"exp": losses.POISSON}, TargetRange(0, math.inf, "counts or rates >= 0")),
    "tweedie": LossDefinition(
        {"exp": losses.TWEEDIE},
        TargetRange(0, math.inf, "numbers >= 0"),
        LossParameter("power", 1.5, require_number(1, 2, closed="neither")),
    ),
}


@overload
def register_loss[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def register_loss[Function: Callable[..., Any]](
    *, target_range: tuple[float, float] | None = None
) -> Callable[[Function], Function]: ...
def register_loss(function: Any = None, /, *, target_range: tuple[float, float] | None = None) -> Any:
    """Register an elementwise loss under the name of its function, for `Network` and model files.

    `function(y, t)` returns one output's loss and its derivative with respect to y. An optional third
    argument, whose default value must be a number, receives the network's `loss_parameter`.
    `target_range` is the inclusive (minimum, maximum) of the valid targets.
    """

    def register_function(function: Any) -> Any:
        name = function.__name__
        if name in LOSS_REGISTRY and LOSS_REGISTRY[name].custom_function is None:
            raise InputError(f"cannot register the loss {name!r}: that name is built in")
        bounds = target_range and TargetRange(*target_range, f"numbers in {list(target_range)}")
        parameter = _get_declared_parameter(function)
        LOSS_REGISTRY[name] = LossDefinition({None: CUSTOM_LOSS_CODE}, bounds, parameter, function)
        return function

    return register_function if function is None else register_function(function)


def _get_declared_parameter(function: Callable[..., Any]) -> LossParameter | None:
    """Validate the signature of a custom loss, and return the parameter that its third argument declares."""
    finite_number = require_number(-math.inf, closed="neither")
    match list(inspect.signature(function, annotation_format=Format.STRING).parameters.values()):
        case [_, _]:
            return None
        case [_, _, argument] if finite_number.accepts(argument.default):
            return LossParameter(argument.name, float(argument.default), finite_number)
    raise InputError(
        f"the loss {function.__name__!r} must take (y, t), or (y, t, parameter) with a numeric default"
    )


def _validate_parameter(loss_name: str, value: Any) -> float | None:
    """Return the parameter of the loss: `value`, its default if that is None, or None if it has none."""
    parameter = LOSS_REGISTRY[loss_name].parameter
    if value is None:
        return None if parameter is None else parameter.default
    if parameter is None:
        raise InputError(f"loss={loss_name!r} has no parameter, got loss_parameter={value!r}")
    if not parameter.constraint.accepts(value):
        raise InputError(
            f"loss_parameter, the {parameter.name} of loss={loss_name!r}, must be "
            f"{parameter.constraint.expected}, got {value!r}"
        )
    return float(value)


class Loss(NamedTuple):
    """A loss function, validated against the last layer of a network."""

    definition: LossDefinition
    code: int  # selects the loss in `kernels.losses`, or is CUSTOM_LOSS_CODE
    parameter: float | None
    last_layer: Layer  # without the activation that is fused into the loss
    shape: Shape  # of one row of outputs

    @classmethod
    def from_name(cls, name: str, parameter: float | None, last_layer: Layer, shape: Shape) -> Loss:
        """Return the loss `name`. Raise `InputError` if the activation of `last_layer` is incompatible."""
        definition = LOSS_REGISTRY[check_registered_name("loss", name, LOSS_REGISTRY)]
        codes, parameter = definition.codes, _validate_parameter(name, parameter)
        if None in codes:
            return cls(definition, codes[None], parameter, last_layer, shape)
        activation = getattr(last_layer, "activation", None)
        if activation not in codes:
            expected = " or ".join(map(repr, codes))
            raise InputError(
                f"loss={name!r} requires a last layer with activation {expected}, got {last_layer}"
            )
        if activation == "softmax" and math.prod(shape) == 1:
            raise InputError("a softmax of one unit is always 1: use units=2 or activation='sigmoid'")
        linear_layer = replace(last_layer, activation="identity")  # type: ignore[call-arg]
        return cls(definition, codes[activation], parameter, linear_layer, shape)

    def validate_targets(self, name: str, values: Any, dtype: np.dtype[Any]) -> tuple[Array, bool]:
        """Validate the targets. Return them as a matrix, and whether they are class indices."""
        T = as_numeric_array(name, values, dtype)
        if self.code == losses.SOFTMAX_CROSS_ENTROPY and T.ndim == 1:
            max_label = math.prod(self.shape) - 1
            expected = f"integer labels in [0, {max_label}]"
            T = T[:, None]
            check_range(name, T, 0, max_label, expected)
            if T.dtype.kind == "f":
                check_elements(name, T, np.floor(T) == T, expected)
            return T.astype(dtype, copy=False), True
        T = as_row_matrix(name, T, self.shape, dtype)
        if self.definition.target_range:
            check_range(name, T, *self.definition.target_range)
        return T, False

    def estimate_scale(self, T: Any) -> float:
        """Return a loss that a poor but not divergent model can have on the targets `T`."""
        if self.definition.target_range is _PROBABILITIES:
            return 1.0
        max_magnitude = max(float(T.max()), -float(T.min()), 1.0)
        return max_magnitude * max_magnitude
