"""The interface through which a layer appends its forward and backward passes to a program."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netlet.kernels import activations, gather, optimizers
from netlet.kernels.compiler import Kernel
from netlet.kernels.context import SPLIT_ROWS
from netlet.network.matrix_update import append_matrix_updates
from netlet.network.preconditioners import MatrixRule
from netlet.network.program import PackedMatrix, Placeholder, Program, SyncMode
from netlet.network.state import CHUNK_SIZE, NetworkState, ParameterSlice, Shape
from netlet.utils.typing import Array

# Program modes. The order matters: each mode from MODE_LOSS on includes the computation of the one before.
MODE_OUTPUTS = 0  # write the output of the last layer
MODE_ACTIVATIONS = 1  # write the output of every layer
MODE_INPUT_GRADIENTS = 2  # write the gradient of each output with respect to the inputs
MODE_LOSS = 3  # compute the loss
MODE_GRADIENTS = 4  # also run the backward pass
MODE_STEP = 5  # also update the parameters


class ProgramSpec(NamedTuple):
    """The settings that determine a network's program. It is the key of the program cache."""

    mode: int  # one of the program modes
    capacity: int  # maximum rows per pass; a larger batch takes several passes
    thread_count: int
    training: bool = False  # dropout is active, and batch normalization uses the batch statistics
    updates_statistics: bool = False  # batch normalization updates its running statistics
    has_labels: bool = False  # the targets are class indices
    has_sample_weights: bool = False  # the rows have sample weights
    is_single_pass: bool = False  # the batch size is at most `capacity`
    clips_gradient: bool = False  # the gradient is clipped by its global norm
    is_online: bool = False  # a pass takes one optimizer step per row
    matrix_rule: MatrixRule | None = None  # SOAP or Muon updates the weight matrices


@dataclass
class TensorBuffers:
    """The output of a layer and its gradients. Each buffer has shape (capacity, elements per row)."""

    shape: Shape  # of one row
    value: Array
    # The gradient of the loss with respect to the input of the activation, or None if it is not required.
    grad_preactivation: Array | None = None
    # Whether the forward pass stores the activation derivative in `grad_preactivation`. The backward pass
    # then multiplies it by `grad_output` in place.
    has_derivative: bool = False
    # The gradient of the loss with respect to `value`, or None if it is not stored.
    grad_output: Array | None = None

    @property
    def derivative(self) -> Array:
        """The buffer to which a forward kernel writes the activation derivative.

        If no gradient is required, this is `value`, which the kernel then overwrites with the output.
        """
        return self.value if self.grad_preactivation is None else self.grad_preactivation


class ProgramBuilder(Program):
    """A program with a tape. Layers append forward calls, and register functions that append backward calls.

    Attributes:
        computes_gradients: Whether the program has a backward pass.
        computes_parameter_gradients: Whether the backward pass also computes the parameters' gradients.
        is_update_fused: Whether a layer may update its parameters in the kernel that computes their gradient.
        layer_index: The 1-based index of the layer being built, which selects its random number stream.
        updated_offsets: The offsets of the parameter slices that their layers update themselves.
        inputs: The placeholder for the dataset's X.
        row_indices: The buffer that each pass fills with the indices of its rows in X.
        extra_matrices: The placeholders for the dataset's `extra_matrices`, set by the layer that reads them.
        generated_targets: A buffer of targets that a layer fills, which replaces the dataset's T.
    """

    def __init__(self, state: NetworkState, spec: ProgramSpec, input_shape: Shape, split_rule: bool) -> None:
        context_fields = {
            "buffer_stride": state.buffer_stride,
            "training": spec.training,
            "updates_statistics": spec.updates_statistics,
            "online": spec.is_online,
        }
        super().__init__(state.buffers.dtype, spec.capacity, spec.thread_count, **context_fields)
        self.state = state
        self.spec = spec
        self.input_shape = input_shape
        self.uses_split_backprop = split_rule
        self.computes_parameter_gradients = spec.mode >= MODE_GRADIENTS
        self.computes_gradients = self.computes_parameter_gradients or spec.mode == MODE_INPUT_GRADIENTS
        self.is_update_fused = (
            spec.mode == MODE_STEP and spec.is_single_pass and not (spec.clips_gradient or spec.matrix_rule)
        )
        self.layer_index = 0
        self.updated_offsets: set[int] = set()
        self._tape: list[Callable[[], None]] = []
        self._deferred_calls: list[Callable[[], None]] = []
        self.inputs, self._selected_rows = Placeholder(), Placeholder()
        self.extra_matrices: list[Placeholder] = []
        self.generated_targets: Array | None = None
        self.row_indices, self._next_row_indices = self._append_row_selection()

    def _append_row_selection(self) -> tuple[Array, Array | None]:
        """Return buffers with the row indices of this pass and, if it prefetches, of the next pass."""
        indices, next_indices = (
            self.allocate_buffer(self.capacity, row_count=1, dtype=np.int64) for _ in range(2)
        )
        self.append_call(gather.select_rows, self._selected_rows, indices, 0)
        if self.spec.mode != MODE_STEP or self.capacity <= 4:
            return indices, None
        self.append_call(gather.select_rows, self._selected_rows, next_indices, 1)
        return indices, next_indices

    def gather_inputs(
        self, append_gather: Callable[..., None], split: int = SPLIT_ROWS, column_slice: slice = slice(None)
    ) -> TensorBuffers:
        """Gather the input rows of the pass with `append_gather`, a `Layer.append_gather`, and return them.

        With `SPLIT_FIRST_HALF` or `SPLIT_SECOND_HALF`, that half of the threads gathers `column_slice`.
        """
        columns = range(math.prod(self.input_shape))[column_slice]
        indices, next_indices = self.row_indices, self._next_row_indices
        x = self.allocate_buffer(len(columns))
        if split != SPLIT_ROWS:
            self.append_call(gather.repartition_rows, split)
            indices, next_indices = self._append_row_selection()
        append_gather(self, indices, x, columns.start)
        if next_indices is not None:
            self.append_call(gather.prefetch_rows, next_indices, self.inputs, columns.start, len(columns))
        if split != SPLIT_ROWS:
            self.append_call(gather.repartition_rows, SPLIT_ROWS)
        return TensorBuffers(self.input_shape if split == SPLIT_ROWS else (len(columns),), x)

    def allocate_output(self, shape: Shape, activation: str = "identity") -> TensorBuffers:
        """Allocate the output buffers of a layer that has parameters. `shape` is that of one row."""
        column_count = math.prod(shape)
        has_derivative = (
            activations.ACTIVATION_CODES.get(activation, activations.IDENTITY) != activations.IDENTITY
        )
        value = self.allocate_buffer(column_count)
        gradient = self.allocate_buffer(column_count) if self.computes_gradients else None
        return TensorBuffers(shape, value, gradient, has_derivative)

    def get_matrix_parameter(self, parameter_slice: ParameterSlice) -> PackedMatrix:
        """Return a matrix parameter as a kernel argument."""
        data = parameter_slice.get_view(self.state.weights)
        return PackedMatrix(
            data, parameter_slice.row_count, parameter_slice.column_count, parameter_slice.panel_width
        )

    def get_vector_parameters(self, *slices: ParameterSlice) -> Array:
        """Return a view of adjacent vector parameters of equal length, as the rows of one matrix."""
        first, last = slices[0], slices[-1]
        stride = (last.offset - first.offset) // (len(slices) - 1) if len(slices) > 1 else first.size
        values = self.state.buffers[optimizers.WEIGHTS, first.offset : first.offset + stride * len(slices)]
        return values.reshape(len(slices), stride)[:, : first.column_count]

    def register_backward(self, append_calls: Callable[[], None]) -> None:
        """Register the function that appends a layer's backward pass. Use it as a decorator."""
        self._tape.append(append_calls)

    def defer_call(self, kernel: Kernel, *arguments: Any) -> None:
        """Defer a kernel call to the phase after the backward pass, in which weights may be modified."""
        self._deferred_calls.append(
            partial(self.append_call, kernel, *arguments, sync_mode=SyncMode.DISJOINT)
        )

    @contextmanager
    def write_gradient_of(self, x: TensorBuffers) -> Iterator[Array]:
        """Yield the buffer for the gradient with respect to `x.value`.

        On exit, append the multiplication by the activation derivative of `x`, if it has one.
        """
        x.grad_output = (
            self.allocate_buffer(x.value.shape[1])
            if x.has_derivative or x.grad_preactivation is None
            else x.grad_preactivation
        )
        yield x.grad_output
        if x.has_derivative and x.grad_preactivation is not None:
            self.append_call(
                activations.multiply_elementwise, x.grad_output, x.grad_preactivation, x.grad_preactivation
            )

    def _append_backward_pass(self) -> None:
        """Call the functions on the tape in reverse order, and clear it."""
        while self._tape:
            self._tape.pop()()

    def finalize(self) -> None:
        """Append the backward pass, the deferred calls and the parameter update, and build the call table."""
        if self.computes_gradients:
            self._append_backward_pass()
        for append_call in self._deferred_calls:
            append_call()
        if self.spec.mode == MODE_STEP:
            self._append_update()
        self._tape, self._deferred_calls = [], []
        super().finalize()

    def _append_update(self) -> None:
        """Append gradient clipping, and the update of each parameter that its layer has not updated."""
        self.end_phase()
        if self.spec.clips_gradient:
            gradient_chunks = self.state.buffers[optimizers.GRADIENT].reshape(-1, CHUNK_SIZE)
            squared_norms = np.zeros((1, len(gradient_chunks)))
            self.append_call(
                optimizers.compute_squared_norms, gradient_chunks, squared_norms, sync_mode=SyncMode.BARRIER
            )
            self.append_call(optimizers.compute_clip_factor, squared_norms, sync_mode=SyncMode.DISJOINT)
        if self.spec.matrix_rule:
            append_matrix_updates(self, self.state, self.spec.matrix_rule)
            slices = self.state.parameter_slices
            self.updated_offsets.update(
                slices[block.parameter_index].offset for block in self.state.matrix_blocks
            )
        for parameter_slice in self.state.parameter_slices:
            parameter = parameter_slice.parameter
            if parameter.learning_rate_factor and parameter_slice.offset not in self.updated_offsets:
                weights = parameter_slice.get_view(self.state.weights)[None]
                rate_factor = float(parameter.learning_rate_factor)
                self.append_call(
                    optimizers.update_parameter,
                    weights,
                    parameter.has_weight_decay,
                    rate_factor,
                    sync_mode=SyncMode.DISJOINT,
                )
