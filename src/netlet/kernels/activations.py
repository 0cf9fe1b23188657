"""Activation functions. Each elementwise function returns its value and its derivative.

Those defined here are built in: they have a code, and are compiled into the layers' kernels. Those that a
user registers later have no code (network/custom_kernels.py), so they never affect the disk cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from netlet.errors import InputError
from netlet.kernels import vector_math
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.gemm import transpose
from netlet.kernels.matrix import Matrix, for_each_vector
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, Vector, clamp_max, clamp_min, fma, select, splat, sum_lanes, switch
from netlet.utils.onnx_tensor import Tensor

VectorPair = tuple[Vector, Vector]

_LEAKY_RELU_SLOPE = 0.01
# The gate of GELU is sigmoid(a z + b z³) = (1 + tanh(√(2/π) (z + 0.044715 z³))) / 2. These are a and b.
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


class Activation(NamedTuple):
    """A registered elementwise activation function."""

    function: Callable[[Vector], VectorPair]
    onnx: Callable[[Tensor], Tensor]
    init: str  # the default weight initialization
    is_monotonic: bool  # non-decreasing, so it commutes with max pooling


# Softmax is not elementwise, so it has separate kernels.
ELEMENTWISE_ACTIVATIONS: dict[str, Activation] = {}
DEFAULT_INIT = {"softmax": "glorot"}
ACTIVATION_CODES: dict[str, int] = {}  # of the built-in activations only


def register_activation[Function: Callable[..., Any]](
    onnx: Callable[[Tensor], Tensor], init: str = "glorot", is_monotonic: bool = False
) -> Callable[[Function], Function]:
    """Return a decorator that registers an activation by its name, for layers, model files and ONNX export.

    `onnx` builds its ONNX form, and `init` names its default weight initialization. `is_monotonic` declares
    that it is non-decreasing, which lets a convolution apply it after max pooling.
    """

    def register_function(function: Function) -> Function:
        name = function.__name__
        if name in ACTIVATION_CODES or name in ("softmax", "logistic"):
            raise InputError(f"cannot register the activation {name!r}: that name is built in")
        ELEMENTWISE_ACTIVATIONS[name] = Activation(function, onnx, init, is_monotonic)
        DEFAULT_INIT[name] = init
        return function

    return register_function


@register_activation(lambda z: z, is_monotonic=True)
def identity(z: Vector) -> VectorPair:
    """Return z and its derivative."""
    return z, splat(1.0, z)


@register_activation(lambda z: z.op("Relu"), init="he", is_monotonic=True)
def relu(z: Vector) -> VectorPair:
    """Return max(z, 0) and its derivative."""
    return clamp_min(z, 0.0), select(z > 0.0, splat(1.0, z), 0.0)


@register_activation(lambda z: z.op("Sigmoid"), is_monotonic=True)
def sigmoid(z: Vector) -> VectorPair:
    """Return y = 1 / (1 + exp(-z)) and its derivative, y - y²."""
    y = 1.0 / vector_math.one_plus_exp(-z)
    return y, fma(-y, y, y)


@register_activation(lambda z: z.op("Tanh"), is_monotonic=True)
def tanh(z: Vector) -> VectorPair:
    """Return y = e / (e + 2), where e = exp(2z) - 1, and its derivative, 1 - y²."""
    e = vector_math.expm1(clamp_max(z + z, 40.0))
    y = e / (e + 2.0)
    return y, fma(-y, y, 1.0)


@register_activation(lambda z: z * z.op("Sigmoid"), init="he")
def silu(z: Vector) -> VectorPair:
    """Return z sigmoid(z) and its derivative."""
    gate, gate_derivative = sigmoid(z)
    return z * gate, fma(z, gate_derivative, gate)


def _export_softplus(z: Tensor) -> Tensor:
    """Return the ONNX form of softplus. ONNX Runtime implements the Softplus operator only for float32."""
    if z.dtype == "float32":
        return z.op("Softplus")
    return z.op("Relu") + (z.op("Abs").op("Neg").op("Exp") + 1.0).op("Log")


@register_activation(_export_softplus, init="he", is_monotonic=True)
def softplus(z: Vector) -> VectorPair:
    """Return ln(1 + exp(z)) and its derivative, sigmoid(z)."""
    return vector_math.softplus(z), sigmoid(z)[0]


@register_activation(lambda z: z.op("Exp"), is_monotonic=True)
def exp(z: Vector) -> VectorPair:
    """Return exp(z) and its derivative."""
    y = vector_math.exp(z)
    return y, y


@register_activation(lambda z: z * (z * (z * z * _GELU_CUBIC + _GELU_LINEAR)).op("Sigmoid"), init="he")
def gelu(z: Vector) -> VectorPair:
    """Return the tanh approximation of GELU (Hendrycks and Gimpel, 2016) and its derivative."""
    z_squared = clamp_max(z * z, 1e4)  # the gate has saturated there, and the derivative must not be 0 * inf
    gate, gate_derivative = sigmoid(z * fma(z_squared, _GELU_CUBIC, _GELU_LINEAR))
    return z * gate, fma(z * gate_derivative, fma(z_squared, 3 * _GELU_CUBIC, _GELU_LINEAR), gate)


def _export_elu(z: Tensor) -> Tensor:
    """Return the ONNX form of ELU. ONNX Runtime implements the Elu operator only for float32."""
    if z.dtype == "float32":
        return z.op("Elu")
    return z.op("Relu") + (z.op("Min", 0.0).op("Exp") - 1.0)


@register_activation(_export_elu, init="he", is_monotonic=True)
def elu(z: Vector) -> VectorPair:
    """Return z where z > 0 and exp(z) - 1 elsewhere, and its derivative."""
    negative_part = vector_math.expm1(clamp_max(z, 0.0))
    return select(z > 0.0, z, negative_part), negative_part + 1.0


def _export_leaky_relu(z: Tensor) -> Tensor:
    """Return the ONNX form of leaky ReLU. The slope attribute of the LeakyRelu operator is a float32."""
    if z.dtype == "float32":
        return z.op("LeakyRelu", alpha=_LEAKY_RELU_SLOPE)
    return z.op("Max", z * _LEAKY_RELU_SLOPE)


@register_activation(_export_leaky_relu, init="he", is_monotonic=True)
def leaky_relu(z: Vector) -> VectorPair:
    """Return z where z > 0 and 0.01 z elsewhere, and its derivative."""
    slope = select(z > 0.0, splat(1.0, z), _LEAKY_RELU_SLOPE)
    return z * slope, slope


ACTIVATION_CODES.update((name, code) for code, name in enumerate(ELEMENTWISE_ACTIVATIONS))
IDENTITY = ACTIVATION_CODES["identity"]


@formula
def evaluate_activation(activation_code: Scalar, z: Vector) -> VectorPair:
    """Return the value and the derivative at z of the activation that `activation_code` selects."""
    return switch(
        activation_code, [partial(ELEMENTWISE_ACTIVATIONS[name].function, z) for name in ACTIVATION_CODES]
    )


@formula
def _emit_activation_loops(y: Matrix, derivative: Matrix, activation_code: Scalar) -> None:
    """Emit a separate loop for each activation, so that the branch is outside the loop."""

    def activate_vector(function: Callable[[Vector], VectorPair], i: Scalar, j: Scalar) -> None:
        value, derivative_value = function(y.load(i, j))
        derivative.store(i, j, derivative_value)
        y.store(i, j, value)

    bodies = [partial(activate_vector, ELEMENTWISE_ACTIVATIONS[name].function) for name in ACTIVATION_CODES]
    switch(activation_code, [partial(for_each_vector, y, body) for body in bodies])


@kernel
def apply_activation(y: Matrix, derivative: Matrix, activation_code: int) -> None:
    """Set derivative = f'(y), and then y = f(y). Inference needs no derivative, and passes y for both."""
    _emit_activation_loops(y, derivative, activation_code)


@kernel
def multiply_elementwise(context: KernelContext, x: Matrix, factor: Matrix, out: Matrix) -> None:
    """Compute out = x * factor, which is the chain rule for an elementwise function."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, x.column_count, x.lane_count):
            out.store(i, j, x.load(i, j) * factor.load(i, j))


@kernel
def apply_transposed_softmax(z: Matrix, p: Matrix) -> None:
    """Set p = softmax(z), and then z = ln p. Both are (classes, lanes), with one sample in each lane."""
    max_logit = z.load(0, 0)
    for k in range(1, z.row_count):
        max_logit = clamp_min(z.load(k, 0), max_logit)
    normalizer = z.splat(0.0)
    for k in range(z.row_count):
        exponential = vector_math.exp(z.load(k, 0) - max_logit)
        p.store(k, 0, exponential)
        normalizer += exponential
    inverse_normalizer = 1.0 / normalizer
    log_normalizer = vector_math.log(normalizer)
    for k in range(z.row_count):
        p.store(k, 0, p.load(k, 0) * inverse_normalizer)
        z.store(k, 0, z.load(k, 0) - max_logit - log_normalizer)


@kernel
def softmax_forward(context: KernelContext, y: Matrix, scratch: Matrix) -> None:
    """Replace each row of y by its softmax. Rows are transposed, so that few classes waste no lanes."""
    workspace = scratch.view_padded(context.rank, 2 * y.column_count, y.lane_count)
    for i in range(context.row_start, context.row_stop, y.lane_count):
        block = y[i : min(i + y.lane_count, context.row_stop), :]
        z = workspace[: y.column_count, : block.row_count]
        p = workspace[y.column_count :, : block.row_count]
        transpose(block, z)
        apply_transposed_softmax(z, p)
        transpose(p, block)


@kernel
def softmax_backward(context: KernelContext, y: Matrix, grad_output: Matrix, grad_input: Matrix) -> None:
    """Compute grad_input = y (grad_output - Σ y grad_output) for each row. The padding of y must be zero."""
    for i in range(context.row_start, context.row_stop):
        products = y.splat(0.0)
        for j in range(0, y.column_count, y.lane_count):
            products = fma(y.load(i, j), grad_output.load(i, j), products)
        weighted_mean = sum_lanes(products)
        for j in range(0, y.column_count, y.lane_count):
            grad_input.store(i, j, y.load(i, j) * (grad_output.load(i, j) - weighted_mean))
