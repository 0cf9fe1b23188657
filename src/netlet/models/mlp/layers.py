"""The first layers of an MLP: a loss accumulator, and dense layers that scale dense or sparse inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from netlet.errors import InputError
from netlet.kernels import losses, optimizers
from netlet.kernels.mlp import loss_accumulators, scaling, sparse
from netlet.network.builder import MODE_STEP, ProgramBuilder, TensorBuffers
from netlet.network.dataset import ArrayDataset
from netlet.network.layers.base import Layer, append_unfused_activation, get_fused_activation_code
from netlet.network.layers.dense import Dense
from netlet.network.layers.dropout import Dropout
from netlet.network.network_program import NetworkProgram
from netlet.network.program import Placeholder
from netlet.network.state import CHUNK_SIZE, Parameter, ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.sparse_validation import get_csr_entries
from netlet.utils.typing import Array

SPARSE_INPUT_SHAPE = (2,)  # the executor sees a sparse row as the start and stop indices of its entries


@dataclass(frozen=True, eq=False)
class LossAccumulator(Layer):
    """An identity layer, first in the network, that sums the L2 penalty and per-output losses in training."""

    output_losses: Array  # (1, outputs), padded; filled only for multi-output regression
    penalties: Array  # (1, blocks of the sparse kernels): partial sums of the penalty over the rows

    def estimate_flops(self, shape: Shape) -> int:
        return 0

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        raise NotImplementedError("LossAccumulator must be the first layer")

    def build_first(self, builder: ProgramBuilder, *slices: ParameterSlice) -> None:
        program = cast(NetworkProgram, builder)
        if program.spec.mode != MODE_STEP:
            return
        chunk_matrices = []
        for weights in self._iter_penalized_weights(program):
            split_index = len(weights) // CHUNK_SIZE * CHUNK_SIZE
            full_chunks, remainder = (
                weights[:split_index].reshape(-1, CHUNK_SIZE),
                weights[None, split_index:],
            )
            chunk_matrices += [chunks for chunks in (full_chunks, remainder) if chunks.size]
        squared_norms, offset = np.zeros((1, sum(map(len, chunk_matrices)))), 0
        for chunks in chunk_matrices:  # safe to read here: no weight changes before the last phase
            program.append_call(
                optimizers.compute_squared_norms, chunks, squared_norms[:, offset : offset + len(chunks)]
            )
            offset += len(chunks)

        @program.register_backward
        def append_backward_pass() -> None:
            program.defer_call(loss_accumulators.accumulate_penalty, squared_norms, self.penalties)
            loss_code = program.architecture.loss.code
            if self.output_losses.size > 1 and loss_code in (losses.SQUARED_ERROR, losses.POISSON):
                program.defer_call(
                    loss_accumulators.accumulate_output_losses,
                    *program.loss_operands,
                    self.output_losses,
                    loss_code,
                )

    def _iter_penalized_weights(self, program: NetworkProgram) -> Iterator[Array]:
        """Yield flat views of the penalized weights. The threads partition each view.

        A split-K first layer gives one view for each panel, so that each thread reads the weights it updates.
        """
        first_layer = cast(Dense, program.architecture.layers[1])
        first_slice, *later_slices = program.state.parameter_slices
        if not isinstance(first_layer, SparseDense):  # whose kernel computes its penalty
            view_count = (
                first_slice.panel_count if first_layer.uses_split_k(program.architecture.shapes[0]) else 1
            )
            yield from first_slice.get_view(program.state.weights).reshape(view_count, -1)
        yield from (
            parameter_slice.get_view(program.state.weights)
            for parameter_slice in later_slices
            if parameter_slice.parameter.has_weight_decay
        )

    def build_onnx(self, x: Tensor, shape: Shape, *weights: Array) -> Tensor:
        return x


@dataclass(frozen=True, kw_only=True)
class ScaledDense(Dense):
    """A dense layer that standardizes its inputs. `scaling_table` may change in place between runs."""

    scaling_table: Array = field(compare=False, repr=False)
    input_dropout: float = 0.0

    def append_gather(self, program: ProgramBuilder, row_indices: Array, x: Array, first_column: int) -> None:
        program.append_call(
            scaling.gather_standardized, row_indices, program.inputs, self.scaling_table, x, first_column
        )

    def build_first(self, program: ProgramBuilder, *slices: ParameterSlice) -> TensorBuffers | None:
        if not self.input_dropout:
            return super().build_first(program, *slices)
        x = Dropout(self.input_dropout).build(program, program.gather_inputs(self.append_gather))
        return self.build(program, x, *slices)

    def build_onnx(self, x: Tensor, shape: Shape, *weights: Array) -> Tensor:
        """Scale in float64. ONNX's Scaler operator uses float32, which is too coarse for timestamps."""
        center, factor = self.scaling_table[scaling.CENTER], self.scaling_table[scaling.FACTOR]
        if center.any() or (factor != 1).any():
            x = ((x.astype(float) - center) * factor).astype(x.dtype)
        return super().build_onnx(x, shape, *weights)


@dataclass(frozen=True, kw_only=True)
class SparseDense(Dense):
    """A dense layer over the rows of `create_sparse_dataset`, which it scales but does not center."""

    scaling_table: Array = field(compare=False, repr=False)
    penalties: Array = field(compare=False, repr=False)  # shared with the `LossAccumulator`

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        return super().get_parameters(self.scaling_table.shape[1:])

    def estimate_flops(self, shape: Shape) -> int:
        """Estimate the operations for one row's entries, plus its fraction of the dense weight update."""
        input_count = self.scaling_table.shape[1]
        return int(2 * self.units * min(input_count, 256 + input_count // 16))

    def build_first(self, program: ProgramBuilder, *slices: ParameterSlice) -> TensorBuffers:
        y = program.allocate_output((self.units,), self.activation)
        column_indices, values, entry_lists = program.extra_matrices = [
            Placeholder(),
            Placeholder(),
            Placeholder(),
        ]
        w, b = self.get_kernel_arguments(program, *slices)
        operands = program.row_indices, program.inputs, column_indices, values, self.scaling_table
        program.append_call(sparse.forward, *operands, w, y.value)
        program.append_call(
            sparse.add_bias_and_activate, b, y.value, y.derivative, get_fused_activation_code(self.activation)
        )

        @program.register_backward
        def append_backward_pass() -> None:
            list_heads = np.zeros((1, -(-w.row_count // sparse.BLOCK_ROWS)), np.int64)
            scratch = (
                program.reserve_scratch(sparse.BLOCK_ROWS * w.panel_width)
                if program.is_update_fused
                else Placeholder()
            )
            program.defer_call(sparse.build_entry_lists, *operands, entry_lists, list_heads)
            program.defer_call(
                sparse.compute_weight_gradient,
                entry_lists,
                list_heads,
                y.grad_preactivation,
                w,
                scratch,
                self.penalties,
            )
            if program.is_update_fused:
                program.updated_offsets.add(slices[0].offset)
            program.defer_call(sparse.compute_bias_gradient, y.grad_preactivation, b)

        return append_unfused_activation(program, y, self.activation)


def create_sparse_dataset(X: Any, dtype: np.dtype[Any]) -> ArrayDataset:
    """Validate the CSR matrix `X`, and return it in the layout that `SparseDense` reads."""
    column_indices, values = get_csr_entries(X, dtype)
    row_bounds = np.empty((X.shape[0], 2), np.int64)
    row_bounds[:, 0], row_bounds[:, 1] = X.indptr[:-1], X.indptr[1:]
    if not (is_finite := np.isfinite(values)).all():
        entry = is_finite.argmin()
        value_name = "NaN" if np.isnan(values[entry]) else "infinity"
        location = f"row {row_bounds[:, 1].searchsorted(entry, 'right')}, column {column_indices[entry]}"
        raise InputError(f"X has {value_name} in {location}; expected finite {dtype} numbers")
    return ArrayDataset(row_bounds, extra_matrices=(column_indices[None], values[None], np.empty((X.nnz, 4))))
