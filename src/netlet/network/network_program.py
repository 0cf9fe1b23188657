"""The program of a network: gather rows, apply the layers, then write the outputs or compute the loss."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from netlet.kernels import activations, dense, dropout, gather, gemv, losses, normalization, optimizers
from netlet.kernels.compiler import compile_modules
from netlet.kernels.context import OptimizerParameters, TrainingCursor
from netlet.network import online
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import (
    MODE_ACTIVATIONS,
    MODE_GRADIENTS,
    MODE_LOSS,
    ProgramBuilder,
    ProgramSpec,
    TensorBuffers,
)
from netlet.network.custom_kernels import get_loss_kernel
from netlet.network.dataset import ArrayDataset
from netlet.network.matrix_update import estimate_block_flops
from netlet.network.program import ALL_ROWS, NO_LEARNING_RATES, Placeholder
from netlet.network.state import NetworkState
from netlet.utils.typing import Array

LOSS_BUFFER_SIZE = 256  # epochs in the ring buffer of loss sums
SLICE_FLOPS = 2e9  # operations between returns to Python, where Ctrl-C is handled
_PASS_OVERHEAD_FLOPS = 10_000  # the fixed cost of a pass
# The kernel modules that are compiled for every architecture.
CORE_KERNEL_MODULES = activations, dense, dropout, losses, normalization, optimizers, gather, gemv


class NetworkProgram(ProgramBuilder):
    """The kernel calls and buffers of one architecture for one `ProgramSpec`.

    A pass processes up to `capacity` rows. A slice is the run of passes between two returns to Python.
    """

    def __init__(self, architecture: NetworkArchitecture, state: NetworkState, spec: ProgramSpec) -> None:
        super().__init__(state, spec, architecture.shapes[0], architecture.uses_split_backprop)
        if spec.is_online:
            compile_modules(self.dtype, *online.KERNEL_MODULES)
        self.architecture = architecture
        self._contexts["loss_parameter"] = architecture.loss.parameter or 0.0
        self.targets, self.scaling = Placeholder(), Placeholder()
        self._sample_weights, self._learning_rates = Placeholder(), Placeholder()
        self.outputs: list[Placeholder] = []
        self.loss_sums = np.zeros((1, LOSS_BUFFER_SIZE))  # over the rows, indexed by epoch modulo the size
        if spec.is_online:
            x = self.gather_inputs(architecture.layers[0].append_gather).value
            online_builder = online.OnlineSGDBuilder(
                self, architecture, *self._gather_loss_operands(), self._learning_rates
            )
            online_builder.build(x, self.loss_sums)
        else:
            layer_outputs = list(self._build_layers())
            if spec.mode >= MODE_LOSS:
                self._append_loss(layer_outputs[-1])
            else:
                self._append_output_writes(
                    layer_outputs if spec.mode == MODE_ACTIVATIONS else layer_outputs[-1:]
                )
        self.finalize()
        self.max_steps_per_pass = spec.capacity if spec.is_online else 1
        flops_per_row = architecture.flop_count * (3 if spec.mode >= MODE_GRADIENTS else 1)
        flops_per_pass = spec.capacity * flops_per_row + 8 * len(state.weights)
        if spec.matrix_rule:
            flops_per_pass += sum(
                estimate_block_flops(spec.matrix_rule, block) for block in state.matrix_blocks
            )
        pass_count = SLICE_FLOPS / (flops_per_pass + _PASS_OVERHEAD_FLOPS)
        # All weights are checked after each slice. To amortize that, a large network gets a longer slice.
        self.passes_per_slice = max(int(pass_count), min(int(5 * pass_count), 5), 1)

    def _build_layers(self) -> Iterator[TensorBuffers]:
        """Append the forward pass of each layer, fusing pairs where possible, and yield the outputs."""
        layers = (
            self.architecture.layers_before_loss if self.spec.mode >= MODE_LOSS else self.architecture.layers
        )
        remaining_slices = iter(self.state.parameter_slices)
        x = None
        while self.layer_index < len(layers):
            layer, *next_layers = layers[self.layer_index : self.layer_index + 2]
            input_shape = self.architecture.shapes[self.layer_index]
            slices = islice(remaining_slices, len(layer.get_parameters(input_shape)))
            fused_layer = (
                layer.fuse_with(*next_layers) if next_layers and self.spec.mode != MODE_ACTIVATIONS else None
            )
            self.layer_index += 2 if fused_layer else 1
            layer = fused_layer or layer
            x = layer.build(self, x, *slices) if x else layer.build_first(self, *slices)
            if x:
                yield x

    def _gather_column(self, source: Placeholder) -> Array:
        """Gather one value per row into a buffer of shape (1, capacity)."""
        column = self.allocate_buffer(self.capacity, row_count=1)
        self.append_call(gather.gather_column, self.row_indices, source, column)
        return column

    def _gather_target_rows(self) -> Array:
        targets = self.allocate_buffer(math.prod(self.architecture.shapes[-1]))
        self.append_call(gather.gather_rows, self.row_indices, self.targets, targets, True)
        if self._next_row_indices is not None:
            self.append_call(gather.prefetch_rows, self._next_row_indices, self.targets)
        return targets

    def _gather_loss_operands(self) -> tuple[int, Array, Array]:
        """Return the loss code, and buffers with the targets and the sample weights of the pass."""
        loss_code = losses.SOFTMAX_LABELS if self.spec.has_labels else self.architecture.loss.code
        targets = self.generated_targets
        if targets is None:
            targets = (
                self._gather_column(self.targets) if self.spec.has_labels else self._gather_target_rows()
            )
        if self.spec.has_sample_weights:
            return loss_code, targets, self._gather_column(self._sample_weights)
        return loss_code, targets, np.ones((1, self.capacity), self.dtype)

    def _append_loss(self, y: TensorBuffers) -> None:
        """Append the calls that compute the loss of the output `y`, and its gradient."""
        loss_code, targets, sample_weights = self._gather_loss_operands()
        row_losses = self.allocate_buffer(self.capacity, row_count=1)
        self.loss_operands = y.value, targets, sample_weights  # for layers that accumulate other loss terms
        output_count, definition = y.value.shape[1], self.architecture.loss.definition
        with self.write_gradient_of(y) as grad_output:
            arguments = y.value, targets, sample_weights, row_losses, grad_output
            if definition.custom_function:
                loss_kernel = get_loss_kernel(definition.custom_function, definition.parameter is not None)
                self.append_call(loss_kernel, *arguments)
            elif output_count > 2 * self.lane_count:
                self.append_call(losses.compute_wide_loss, *arguments, loss_code)
            else:
                self.append_call(
                    losses.compute_loss,
                    *arguments,
                    self.reserve_scratch(3 * output_count * self.lane_count),
                    loss_code,
                )
        self.defer_call(losses.accumulate_loss, row_losses, self.loss_sums)

    def _append_output_writes(self, layer_outputs: Sequence[TensorBuffers]) -> None:
        """Append the calls that copy each layer output to a new placeholder in `outputs`."""
        for layer_output in layer_outputs:
            self.outputs.append(Placeholder())
            self.append_call(gather.write_outputs, layer_output.value, self.outputs[-1], self.scaling)

    def bind_dataset(
        self, dataset: ArrayDataset, cursor: TrainingCursor, rule: OptimizerParameters | None = None
    ) -> None:
        """Bind the arrays of `dataset`, and set the cursor and the optimizer parameters."""
        self._dataset = dataset
        self.bind(self.inputs, dataset.X)
        if dataset.T is not None:
            self.bind(self.targets, dataset.T)
        if dataset.sample_weights is not None:
            self.bind(self._sample_weights, dataset.sample_weights)
        if dataset.row_indices is not None:
            self.bind(self._selected_rows, dataset.row_indices)
        for placeholder, matrix in zip(self.extra_matrices, dataset.extra_matrices, strict=True):
            self.bind(placeholder, matrix)
        self.set_cursor(cursor, rule)

    def run_slice(self, stop_step: int, learning_rates: Array = NO_LEARNING_RATES) -> TrainingCursor:
        """Run one slice, stopping early at `stop_step`, and return the new cursor."""
        if self.spec.is_online and learning_rates is not self._learning_rates.array:
            self.bind(self._learning_rates, learning_rates)
        if not self.run(self.passes_per_slice, stop_step, learning_rates):
            self._dataset.raise_non_finite_error(self.dtype)
        return self.cursor

    def run_full_batch(self, dataset: ArrayDataset, **cursor_fields: int) -> float:
        """Process all rows as one batch, and return their mean loss if the program computes it."""
        cursor = TrainingCursor(dataset.row_count, dataset.row_count, **cursor_fields)
        self.bind_dataset(dataset, cursor)
        while self.run_slice(cursor.step + 1).step == cursor.step:
            pass
        return float(self.loss_sums[0, cursor.epoch % LOSS_BUFFER_SIZE]) / cursor.epoch_row_count

    def unbind_arrays(self) -> None:
        """Drop the references to the caller's arrays, so that an idle program does not keep them alive."""
        del self._dataset
        if self._selected_rows.array is not None:
            self.bind(self._selected_rows, ALL_ROWS)
        for placeholder in (
            self.inputs,
            self.targets,
            self._sample_weights,
            self._selected_rows,
            *self.outputs,
            *self.extra_matrices,
        ):
            placeholder.array = None
