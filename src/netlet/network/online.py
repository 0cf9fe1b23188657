"""Online SGD (batch size 1), computed on blocks of rows. `kernels.online` gives the mathematics."""

from itertools import islice
from typing import Any

import numpy as np

from netlet.kernels import dense, losses
from netlet.kernels.activations import ACTIVATION_CODES, IDENTITY
from netlet.kernels.context import SPLIT_COLUMNS, OptimizerParameters
from netlet.kernels.online import first_layer, sequential, single_vector
from netlet.kernels.optimizers import PLAIN_SGD
from netlet.kernels.reductions import REDUCTION_GROUP_SIZE
from netlet.network.architecture import NetworkArchitecture
from netlet.network.builder import ProgramBuilder
from netlet.network.layers.dense import Dense
from netlet.network.program import PackedMatrix, Placeholder, SyncMode
from netlet.network.state import get_lane_count, round_up
from netlet.utils.typing import Array

KERNEL_MODULES = first_layer, sequential, single_vector

# Rows per pass. The single-vector kernels apply when every layer fits in one SIMD vector.
BLOCKED_CAPACITY = 16
SINGLE_VECTOR_CAPACITY = 256


def get_capacity(architecture: NetworkArchitecture, dtype: np.dtype[Any]) -> int:
    """Return the rows per pass, or 0 if the online kernels do not support `architecture`.

    They require a built-in loss, and dense layers whose activations are built in, and elementwise or fused
    into the loss.
    """
    if architecture.loss.definition.custom_function or not all(
        type(layer) is Dense and layer.activation in ACTIVATION_CODES
        for layer in architecture.layers_before_loss
    ):
        return 0
    max_width = max(architecture.shapes)[0]
    if max_width <= get_lane_count(dtype) and architecture.loss.code != losses.SOFTMAX_CROSS_ENTROPY:
        return SINGLE_VECTOR_CAPACITY
    return BLOCKED_CAPACITY


def is_plain_sgd(rule: OptimizerParameters) -> bool:
    """Return whether updates are purely additive, so that they can be deferred to the end of a block."""
    return rule.update_rule == PLAIN_SGD and not (rule.weight_decay or rule.clip_norm)


class OnlineSGDBuilder:
    """Appends the kernel calls that take one SGD step for each row of a pass."""

    def __init__(
        self,
        program: ProgramBuilder,
        architecture: NetworkArchitecture,
        loss_code: int,
        targets: Array,
        sample_weights: Array,
        learning_rates: Placeholder,
    ) -> None:
        self._program = program
        self._header_fields = {
            sequential.LOSS_CODE: loss_code,
            sequential.SPLIT_RULE: architecture.uses_split_backprop,
        }
        self._layers = [layer for layer in architecture.layers_before_loss if isinstance(layer, Dense)]
        remaining_slices = iter(program.state.parameter_slices)
        self._layer_slices = [list(islice(remaining_slices, 1 + layer.bias)) for layer in self._layers]
        self._row_losses = program.allocate_buffer(program.capacity, row_count=1)
        self._row_operands = targets, sample_weights, self._row_losses, learning_rates
        program.updated_offsets.update(
            parameter_slice.offset for parameter_slice in program.state.parameter_slices
        )

    def build(self, x: Array, loss_sums: Array) -> None:
        """Append the training steps on the gathered inputs `x`, and add the row losses to `loss_sums`."""
        if self._program.capacity == SINGLE_VECTOR_CAPACITY:
            self._build_single_vector(x)
        else:
            self._build_blocked(x)
        self._program.defer_call(losses.accumulate_loss, self._row_losses, loss_sums)

    def _make_layer_table(self, layer_rows: list[list[int]]) -> Array:
        """Return the table that describes the network to a kernel: a header row, then one row per layer."""
        header = [self._header_fields.get(column, 0) for column in range(len(layer_rows[0]))]
        return np.array([header, *layer_rows], np.int64)

    def _build_single_vector(self, x: Array) -> None:
        program, lane_count = self._program, self._program.lane_count
        layer_rows = []
        for layer, slices in zip(self._layers, self._layer_slices, strict=True):
            w, b = slices[0], slices[-1]  # without a bias, any valid offset serves for b
            offsets = w.offset // lane_count, b.offset // lane_count
            layer_rows.append(
                [*offsets, w.row_count, w.column_count, ACTIVATION_CODES[layer.activation], layer.bias]
            )
        parameters = program.state.weights.reshape(-1, lane_count)
        workspace = program.allocate_buffer(lane_count, 2 * len(layer_rows) + 2)
        layer_table = self._make_layer_table(layer_rows)
        program.defer_call(
            single_vector.train_rows, x, parameters, *self._row_operands, workspace, layer_table
        )

    def _build_blocked(self, x: Array) -> None:
        """Compute the first layer for the entire block by matrix products, and the others row by row."""
        program, input_layer, row_count = self._program, self._layers[0], self._program.capacity
        (w, b), *later_parameters = (
            layer.get_kernel_arguments(program, *slices)
            for layer, slices in zip(self._layers, self._layer_slices, strict=True)
        )
        z, gram_matrix = program.allocate_buffer(input_layer.units), program.allocate_buffer(row_count)
        bias_input = np.full((1, program.lane_count), input_layer.bias, program.dtype)
        program.append_call(
            dense.forward, x, w, b, z, z, IDENTITY, SPLIT_COLUMNS, sync_mode=SyncMode.DISJOINT
        )
        x_transposed = program.allocate_buffer(row_count, w.row_count)
        program.append_call(
            first_layer.compute_gram_matrix,
            x,
            x_transposed,
            bias_input,
            gram_matrix,
            sync_mode=SyncMode.DISJOINT,
        )

        workspace = self._allocate_workspace([w, *(matrix for matrix, _ in later_parameters)])

        def copy_parameters(write_back: bool) -> None:
            for layer_index, parameters in enumerate(later_parameters, 1):
                program.append_call(
                    sequential.copy_parameters,
                    *parameters,
                    *workspace,
                    layer_index,
                    write_back,
                    sync_mode=SyncMode.DISJOINT,
                )

        program.end_phase()  # the next phase is sequential, and runs entirely in the first task
        copy_parameters(write_back=False)
        program.append_call(
            sequential.train_rows,
            z,
            gram_matrix,
            *self._row_operands,
            *workspace,
            sync_mode=SyncMode.DISJOINT,
        )
        copy_parameters(write_back=True)
        program.end_phase()
        program.defer_call(first_layer.apply_block_updates, x, z, w, b)

    def _allocate_workspace(self, weights: list[PackedMatrix]) -> tuple[Array, Array]:
        """Return the buffer and the layer table of the sequential kernels.

        The buffer holds the per-unit vectors of each layer, and a copy of the weights of all but the first.
        """
        program = self._program
        layer_rows, offset = [], 0
        for layer_index, (layer, w) in enumerate(zip(self._layers, weights, strict=True)):
            input_stride = program.get_padded_stride(w.row_count) if layer_index else 0
            unit_stride = round_up(w.column_count, max(program.lane_count, REDUCTION_GROUP_SIZE))
            activation_code = ACTIVATION_CODES[layer.activation]
            layer_rows.append(
                [offset, w.row_count, w.column_count, input_stride, unit_stride, activation_code, layer.bias]
            )
            offset += (
                sequential.UNIT_BUFFER_COUNT * unit_stride
                + round_up(w.column_count, REDUCTION_GROUP_SIZE) * input_stride
            )
        return program.allocate_buffer(offset, row_count=1), self._make_layer_table(layer_rows)
