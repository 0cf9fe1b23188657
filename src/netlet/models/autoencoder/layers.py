"""Dense layers that can share one matrix, for tied weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netlet.kernels import dense
from netlet.kernels.activations import IDENTITY
from netlet.kernels.autoencoder import tied
from netlet.kernels.context import SPLIT_COLUMNS, SPLIT_ROWS
from netlet.kernels.gemm import MODE_ADD, TILE_ROWS
from netlet.kernels.matrix import PANEL_VECTORS
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import append_unfused_activation, get_fused_activation_code
from netlet.network.layers.dense import Dense, choose_split
from netlet.network.program import PackedMatrix, Placeholder, SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape
from netlet.utils.typing import Array


@dataclass(frozen=True)
class EncoderDense(Dense):
    """A dense layer whose matrix a `TiedDense` may share. An instance belongs to one program."""

    bias_rate_factor: float = 1.0  # multiplies the bias's learning rate
    # The input and the pre-activation gradient of the tied decoder layer, if there is one.
    decoder_buffers: list[Array | None] = field(default_factory=list)
    has_standard_gradient = False

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        W, b = super().get_parameters(shape)
        return [W, replace(b, learning_rate_factor=self.bias_rate_factor)]

    def append_parameter_gradients(
        self,
        program: ProgramBuilder,
        slices: Sequence[ParameterSlice],
        x: Array,
        y: TensorBuffers,
        w: PackedMatrix,
        b: Array,
        split: int,
    ) -> None:
        if self.bias_rate_factor != 1:  # store its gradient, for the update in the last phase
            program.defer_call(
                dense.compute_gradients,
                x[:, :0],
                y.grad_preactivation,
                w._replace(row_count=0),
                b,
                Placeholder(),
                SPLIT_COLUMNS,
            )
            slices, b = slices[:1], b[:0]
        if self.decoder_buffers:
            scratch = (
                program.reserve_scratch(TILE_ROWS * PANEL_VECTORS * program.lane_count)
                if program.is_update_fused
                else Placeholder()
            )
            program.defer_call(
                tied.compute_weight_gradient, x, y.grad_preactivation, *self.decoder_buffers, w, scratch
            )
            x, w, split = x[:, :0], w._replace(row_count=0), SPLIT_COLUMNS  # only the bias remains
        super().append_parameter_gradients(program, slices, x, y, w, b, split)


@dataclass(frozen=True, kw_only=True)
class TiedDense(Dense):
    """y = activation(x Wᵀ + b), with the W of `encoder_layer`. Forward and backward kernels swap roles."""

    encoder_layer: EncoderDense

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        return super().get_parameters(shape)[1:]

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        w, b = self.get_kernel_arguments(program, *slices)
        y = program.allocate_output((self.units,), self.activation)
        split = choose_split(program, w.column_count, w.row_count)
        sync_mode = SyncMode.ROW_LOCAL if split == SPLIT_ROWS else SyncMode.BARRIER
        panel_width = PANEL_VECTORS * program.lane_count
        scratch = program.reserve_scratch(w.column_count * panel_width)
        program.append_call(
            dense.backward, x.value, w, y.value, scratch, MODE_ADD, split, sync_mode=sync_mode
        )
        biases = np.broadcast_to(b, y.value.shape)
        program.append_call(
            dense.add_and_activate, y.value, biases, y.derivative, get_fused_activation_code(self.activation)
        )
        self.encoder_layer.decoder_buffers[:] = x.value, y.grad_preactivation

        @program.register_backward
        def append_backward_pass() -> None:
            no_bias = program.allocate_buffer(w.column_count, row_count=1)[:0]
            with program.write_gradient_of(x) as grad_input:
                program.append_call(
                    dense.forward,
                    y.grad_preactivation,
                    w,
                    no_bias,
                    grad_input,
                    grad_input,
                    IDENTITY,
                    split,
                    sync_mode=sync_mode,
                )
            no_weights = PackedMatrix(b, 0, self.units, panel_width)  # `encoder_layer` computes W's gradient
            self.append_parameter_gradients(
                program, slices[1:], x.value[:, :0], y, no_weights, b, SPLIT_COLUMNS
            )

        return append_unfused_activation(program, y, self.activation)
