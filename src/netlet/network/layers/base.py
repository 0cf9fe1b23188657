"""The layer interface, the layer registry, and the activations and initializers that layers share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netlet.errors import InputError
from netlet.kernels import activations, gather
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.custom_kernels import get_activation_kernel
from netlet.network.state import Initializer, Parameter, ParameterSlice, Shape
from netlet.utils.name_suggestions import format_suggestion
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice


@dataclass(frozen=True)
class Layer(ABC):
    """An immutable layer configuration. The network holds the parameters, so networks can share a layer.

    In every method, `input_shape` is the shape of one row, and `slices` are in the order of `get_parameters`.
    """

    requires_single_pass: ClassVar[bool] = False  # in training, a row's output depends on the other rows
    is_random: ClassVar[bool] = False  # in training, the output depends on random numbers
    must_be_first: ClassVar[bool] = False  # the layer computes no gradient for its input

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape of one output row. Raise `InputError` if `input_shape` is not supported."""
        return input_shape

    def get_parameters(self, input_shape: Shape) -> list[Parameter]:
        """Return the declarations of the layer's arrays."""
        return []

    def estimate_flops(self, input_shape: Shape) -> int:
        """Estimate the number of operations in the forward pass of one row."""
        parameter_count = sum(math.prod(parameter.shape) for parameter in self.get_parameters(input_shape))
        return 2 * parameter_count + 16 * math.prod(self.compute_output_shape(input_shape))

    def fuse_with(self, next_layer: Layer) -> Layer | None:
        """Return a faster layer that computes this one and `next_layer` from this one's slices, or None."""
        return None

    def build_first(self, program: ProgramBuilder, *slices: ParameterSlice) -> TensorBuffers | None:
        """Gather the input rows and build this layer as the first. Return None to defer to the next layer."""
        return self.build(program, program.gather_inputs(self.append_gather), *slices)

    def append_gather(self, program: ProgramBuilder, row_indices: Array, x: Array, first_column: int) -> None:
        """Append the call that copies the input rows `row_indices`, from `first_column` on, into `x`."""
        program.append_call(gather.gather_rows, row_indices, program.inputs, x, True, first_column)

    @abstractmethod
    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        """Append the forward pass on `x`, register the backward pass, and return the output."""

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        """Return the layer's output as an ONNX value, for `x` of shape (rows, *input_shape).

        The exporter ignores an inherited implementation, because a subclass may compute another function.
        """
        raise InputError(f"the layer {type(self).__name__} has no ONNX form")


LAYER_REGISTRY: dict[str, type[Layer]] = {}  # by class name


def register_layer[LayerT: type[Layer]](cls: LayerT) -> LayerT:
    """Register a layer class, so that model files can contain it.

    Its fields are then read from untrusted files, so its constructor must validate all of them.
    """
    previous_module = LAYER_REGISTRY.get(cls.__name__, cls).__module__
    if previous_module != cls.__module__ and previous_module.startswith("netlet."):
        raise InputError(f"cannot register the layer {cls.__name__!r}: that name is built in")
    LAYER_REGISTRY[cls.__name__] = cls
    return cls


def check_registered_name(parameter_name: str, value: str, registry: Collection[str]) -> str:
    """Return `value`, or raise `InputError` with the closest name if it is not in `registry`."""
    try:
        return check_choice(parameter_name, value, registry)
    except InputError as error:
        suggestion = format_suggestion(value, registry) or "."
        raise InputError(
            f"{error}{suggestion} If it is custom, import the module that registers it"
        ) from None


def check_activation(name: str) -> str:
    """Validate an activation name and return its canonical form. "logistic" is an alias of "sigmoid"."""
    canonical_name = "sigmoid" if name == "logistic" else name
    return check_registered_name("activation", canonical_name, activations.DEFAULT_INIT)


def get_fused_activation_code(activation: str) -> int:
    """Return the code of the activation that a layer's kernel applies.

    Softmax and custom activations give the identity here, and `append_unfused_activation` computes them.
    """
    return activations.ACTIVATION_CODES.get(activation, activations.IDENTITY)


def apply_onnx_activation(z: Tensor, activation: str) -> Tensor:
    """Return `activation(z)` as an ONNX value."""
    if activation == "softmax":
        return z.op("Softmax", axis=-1)
    return activations.ELEMENTWISE_ACTIVATIONS[activation].onnx(z)


def append_unfused_activation(program: ProgramBuilder, z: TensorBuffers, activation: str) -> TensorBuffers:
    """Apply softmax or a custom activation to `z` in place, and return the output.

    Other activations are fused into the layer's kernel, so `z` is then returned unchanged.
    """
    if activation in activations.ACTIVATION_CODES:
        return z
    if activation != "softmax":
        program.append_call(
            get_activation_kernel(activations.ELEMENTWISE_ACTIVATIONS[activation].function),
            z.value,
            z.derivative,
        )
        z.has_derivative = True
        return z
    column_count = z.value.shape[1]
    program.append_call(
        activations.softmax_forward, z.value, program.reserve_scratch(2 * column_count * program.lane_count)
    )
    y = TensorBuffers(
        z.shape, z.value, None if z.grad_preactivation is None else program.allocate_buffer(column_count)
    )

    @program.register_backward
    def append_backward_pass() -> None:
        z.grad_output = y.grad_preactivation
        program.append_call(activations.softmax_backward, y.value, y.grad_preactivation, z.grad_preactivation)

    return y


def _sample_uniform(rng: np.random.Generator, shape: Shape, limit: float) -> Array:
    return rng.uniform(-limit, limit, shape)


INIT_METHODS: dict[str, Callable[[np.random.Generator, Shape, int, int], Array | float]] = {
    "uniform": lambda rng, shape, fan_in, fan_out: _sample_uniform(rng, shape, fan_in**-0.5),
    "normal": lambda rng, shape, fan_in, fan_out: rng.normal(0, fan_in**-0.5, shape),
    "glorot": lambda rng, shape, fan_in, fan_out: _sample_uniform(
        rng, shape, math.sqrt(6 / (fan_in + fan_out))
    ),
    "he": lambda rng, shape, fan_in, fan_out: rng.normal(0, math.sqrt(2 / fan_in), shape),
    "zeros": lambda rng, shape, fan_in, fan_out: 0.0,
}


def declare_weights_and_bias(weight_shape: Shape, has_bias: bool, init: str, fan_out: int) -> list[Parameter]:
    """Return the parameters W and, if `has_bias`, b.

    "uniform" and "normal" initialize the bias like the weights. The other methods initialize it to zero.
    """
    fan_in = math.prod(weight_shape[:-1])

    def make_initializer(method: str) -> Initializer:
        return lambda rng, shape: INIT_METHODS[method](rng, shape, fan_in, fan_out)

    weights = Parameter("W", weight_shape, make_initializer(init), has_weight_decay=True)
    bias = Parameter(
        "b", weight_shape[-1:], make_initializer(init if init in ("uniform", "normal") else "zeros")
    )
    return [weights, bias] if has_bias else [weights]
