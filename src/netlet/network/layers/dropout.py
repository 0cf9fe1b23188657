"""The dropout layer."""

from dataclasses import dataclass

from netlet.kernels import dropout
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer, register_layer
from netlet.network.state import ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_float, set_frozen_fields


@register_layer
@dataclass(frozen=True)
class Dropout(Layer):
    """In training, set each value to zero with probability `rate`, and divide the others by 1 - rate."""

    rate: float
    is_random = True

    def __post_init__(self) -> None:
        set_frozen_fields(self, rate=check_float("rate", self.rate, upper_bound=1))

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        if not (program.spec.training and self.rate):
            return x
        # y shares the gradient buffer of x. The mask is multiplied into the stored derivative, so dropout
        # needs no backward call.
        y = TensorBuffers(
            x.shape, program.allocate_buffer(x.value.shape[1]), x.grad_preactivation, has_derivative=True
        )
        input_has_derivative = x.has_derivative and x.grad_preactivation is not None
        program.append_call(
            dropout.forward,
            x.value,
            y.value,
            y.derivative,
            input_has_derivative,
            self.rate,
            program.layer_index,
        )
        return y

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return x
