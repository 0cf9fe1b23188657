"""The batch normalization layer."""

import math
from dataclasses import dataclass

from netlet.errors import InputError
from netlet.kernels import normalization
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import (
    Layer,
    append_unfused_activation,
    apply_onnx_activation,
    check_activation,
    get_fused_activation_code,
    register_layer,
)
from netlet.network.program import SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_float, set_frozen_fields


@register_layer
@dataclass(frozen=True)
class BatchNorm(Layer):
    """Normalize each unit or channel: y = activation(scale (x - mean) / √(variance + epsilon) + shift).

    Training uses the mean and variance of the batch. Prediction uses their exponential moving averages, in
    which the latest batch has the weight `momentum`.
    """

    activation: str = "identity"
    momentum: float = 0.1
    epsilon: float = 1e-5
    requires_single_pass = True

    def __post_init__(self) -> None:
        set_frozen_fields(
            self,
            activation=check_activation(self.activation),
            momentum=check_float("momentum", self.momentum, upper_bound=1),
            epsilon=check_float("epsilon", self.epsilon, positive=True),
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 1 and self.activation == "softmax":
            raise InputError(f"softmax requires 1-D rows, got shape {input_shape}: add Flatten() before it")
        return input_shape

    def get_parameters(self, input_shape: Shape) -> list[Parameter]:
        shape = input_shape[-1:]
        return [
            Parameter("scale", shape, lambda rng, shape: 1.0),
            Parameter("shift", shape),
            Parameter("mean", shape, learning_rate_factor=0),
            Parameter(
                "variance", shape, lambda rng, shape: 1.0, learning_rate_factor=0, allows_negative=False
            ),
        ]

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        channel_count, pixel_count = x.shape[-1], math.prod(x.shape[:-1])
        parameters = program.get_vector_parameters(*slices)
        statistics = program.allocate_buffer(channel_count, row_count=normalization.STATISTIC_COUNT)
        y = program.allocate_output(x.shape, self.activation)
        # Images are first reduced to two moments per row and channel. A 1-D row needs no reduction.
        row_moments = (
            [x.value, x.value]
            if pixel_count == 1
            else [program.allocate_buffer(channel_count) for _ in range(2)]
        )
        if pixel_count > 1 and program.spec.training:
            program.append_call(normalization.compute_image_moments, x.value, *row_moments)
        operands = pixel_count, parameters, statistics
        program.append_call(
            normalization.compute_statistics,
            *row_moments,
            *operands,
            self.momentum,
            self.epsilon,
            sync_mode=SyncMode.BARRIER,
        )
        activation_code = get_fused_activation_code(self.activation)
        program.append_call(
            normalization.forward, x.value, parameters, statistics, y.value, y.derivative, activation_code
        )

        def append_parameter_gradients() -> None:
            row_gradients = [program.allocate_buffer(channel_count) for _ in range(2)]
            program.append_call(
                normalization.compute_row_gradients, x.value, y.grad_preactivation, statistics, *row_gradients
            )
            program.append_call(
                normalization.reduce_row_gradients, *row_gradients, *operands, sync_mode=SyncMode.BARRIER
            )

        @program.register_backward
        def append_backward_pass() -> None:
            if program.computes_parameter_gradients:
                append_parameter_gradients()
            if x.grad_preactivation is not None:
                with program.write_gradient_of(x) as grad_input:
                    program.append_call(
                        normalization.backward,
                        x.value,
                        y.grad_preactivation,
                        parameters,
                        statistics,
                        grad_input,
                    )

        return append_unfused_activation(program, y, self.activation)

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        scale, shift, mean, variance = (array.astype(float) for array in weights)
        z = (x - mean) * (scale / (variance + self.epsilon) ** 0.5) + shift
        return apply_onnx_activation(z, self.activation)
