"""The program of `Network.input_gradients`: one forward pass, and then one backward pass for each output."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.kernels import activations, gather
from netlet.kernels.compiler import Kernel
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import ProgramSpec, TensorBuffers
from netlet.network.layers.images import ImageInput
from netlet.network.layers.windows import allocate_image_buffer
from netlet.network.network_program import NetworkProgram
from netlet.network.program import Placeholder
from netlet.network.state import NetworkState, Shape
from netlet.utils.typing import Array


class InputGradientProgram(NetworkProgram):
    """Writes the gradient of output k with respect to the inputs, of shape (rows, inputs), to `outputs[k]`.

    It computes no parameter gradients, so it does not write to the network's state, and is thread-safe.
    """

    def __init__(self, architecture: NetworkArchitecture, state: NetworkState, spec: ProgramSpec) -> None:
        first_layer = architecture.layers[0]
        if first_layer.must_be_first and not isinstance(first_layer, ImageInput):
            raise InputError(f"the layer {type(first_layer).__name__} computes no gradient for its input")
        self._tensors: list[TensorBuffers] = []  # the layers' outputs and intermediate results
        super().__init__(architecture._replace(uses_split_backprop=False), state, spec)
        self.passes_per_slice = max(self.passes_per_slice // (1 + len(self.outputs)), 1)

    def gather_inputs(
        self, append_gather: Callable[..., None], *arguments: Any, **options: Any
    ) -> TensorBuffers:
        x = super().gather_inputs(append_gather, *arguments, **options)
        x.grad_preactivation = allocate_image_buffer(self, x.shape)
        self._input_gradient = x.grad_preactivation
        return x

    def allocate_output(self, shape: Shape, activation: str = "identity") -> TensorBuffers:
        self._tensors.append(super().allocate_output(shape, activation))
        return self._tensors[-1]

    def _build_layers(self) -> Iterator[TensorBuffers]:
        for layer_output in super()._build_layers():
            self._tensors.append(layer_output)
            yield layer_output

    def defer_call(self, kernel: Kernel, *arguments: Any) -> None:
        """Discard the call. Deferred calls compute parameter gradients."""

    def _append_output_writes(self, layer_outputs: Sequence[TensorBuffers]) -> None:
        (y,) = layer_outputs
        output_count = math.prod(y.shape)
        # A backward pass overwrites the activation derivatives, so each later one restores them from a copy.
        derivatives = {
            id(tensor.derivative): tensor.derivative
            for tensor in self._tensors
            if tensor.has_derivative and output_count > 1
        }
        copies = [
            (derivative, self.allocate_buffer(derivative.shape[1])) for derivative in derivatives.values()
        ]
        self._ones = self.allocate_buffer(
            max(output_count, *(copy.shape[1] for _, copy in copies), 1), row_count=1
        )
        self._ones[:] = 1
        for derivative, copy in copies:
            self._append_copy(derivative, copy)
        # Each one-hot row is a window of this buffer.
        impulse = self.allocate_buffer(2 * output_count + self.lane_count, row_count=1)
        impulse[0, output_count] = 1
        for output_index in range(output_count):
            for derivative, copy in copies if output_index else ():
                self._append_copy(copy, derivative)
            one_hot = np.broadcast_to(
                impulse[:, output_count - output_index :][:, :output_count], y.value.shape
            )
            if y.has_derivative:
                self.append_call(activations.multiply_elementwise, one_hot, y.derivative, y.derivative)
            else:
                self._append_copy(one_hot, y.derivative)
            if output_index == 0:
                first_call_index = self.call_count
                self._append_backward_pass()
                backward_calls = range(first_call_index, self.call_count)
            else:
                self.repeat_calls(backward_calls)
            self.outputs.append(Placeholder())
            self.append_call(gather.write_outputs, self._input_gradient, self.outputs[-1], self.scaling)

    def _append_copy(self, source: Array, destination: Array) -> None:
        ones = np.broadcast_to(self._ones[:, : source.shape[1]], source.shape)
        self.append_call(activations.multiply_elementwise, source, ones, destination)
