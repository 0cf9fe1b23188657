"""The fully connected layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from netlet.errors import InputError
from netlet.kernels import dense, gemv
from netlet.kernels.activations import DEFAULT_INIT, IDENTITY
from netlet.kernels.context import (
    SPLIT_ADD_PARTIAL,
    SPLIT_COLUMNS,
    SPLIT_FIRST_HALF,
    SPLIT_ROWS,
    SPLIT_SECOND_HALF,
    SPLIT_STORE_PARTIAL,
)
from netlet.kernels.gemm import MODE_ADD, MODE_MULTIPLY, TILE_ROWS
from netlet.kernels.matrix import PANEL_VECTORS
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import (
    INIT_METHODS,
    Layer,
    append_unfused_activation,
    apply_onnx_activation,
    check_activation,
    declare_weights_and_bias,
    get_fused_activation_code,
    register_layer,
)
from netlet.network.program import PackedMatrix, Placeholder, SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice, check_integer, set_frozen_fields


@register_layer
@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer: y = activation(x W + b), where W has shape (inputs, units).

    `activation` is a name, such as "relu", "sigmoid" or "softmax". `bias=False` omits b. `init` is "he",
    "glorot", "uniform", "normal" or "zeros"; its default depends on the activation.
    """

    units: int
    activation: str
    bias: bool = True
    init: str | None = None
    has_standard_gradient = True  # false in a subclass that overrides `append_parameter_gradients`

    def __post_init__(self) -> None:
        activation = check_activation(self.activation)
        init = check_choice(
            "init", DEFAULT_INIT[activation] if self.init is None else self.init, INIT_METHODS
        )
        set_frozen_fields(
            self,
            units=check_integer("units", self.units),
            activation=activation,
            bias=bool(self.bias),
            init=init,
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 1:
            raise InputError(f"Dense requires 1-D rows, got shape {input_shape}: add Flatten() before it")
        return (self.units,)

    def get_parameters(self, input_shape: Shape) -> list[Parameter]:
        return declare_weights_and_bias((*input_shape, self.units), self.bias, str(self.init), self.units)

    def get_kernel_arguments(
        self, program: ProgramBuilder, *slices: ParameterSlice
    ) -> tuple[PackedMatrix, Array]:
        """Return W and b as kernel arguments. Without a bias, b has no rows but points to zeros."""
        b = (
            program.get_vector_parameters(slices[1])
            if self.bias
            else program.allocate_buffer(self.units, row_count=1)[:0]
        )
        return program.get_matrix_parameter(slices[0]), b

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        w, b = self.get_kernel_arguments(program, *slices)
        y = program.allocate_output((self.units,), self.activation)
        if (
            self.units == 1
            and w.row_count > program.lane_count
            and not program.uses_split_backprop
            and self.has_standard_gradient
        ):
            _build_single_unit(program, x, w, b, y, self.activation)
            return append_unfused_activation(program, y, self.activation)
        split = choose_split(program, w.row_count, w.column_count)
        sync_mode = SyncMode.ROW_LOCAL if split == SPLIT_ROWS else SyncMode.BARRIER
        activation_code = get_fused_activation_code(self.activation)
        program.append_call(
            dense.forward, x.value, w, b, y.value, y.derivative, activation_code, split, sync_mode=sync_mode
        )

        @program.register_backward
        def append_backward_pass() -> None:
            if x.grad_preactivation is not None:
                scratch = program.reserve_scratch(w.column_count * PANEL_VECTORS * program.lane_count)
                if program.uses_split_backprop:  # backpropagate without this layer's activation derivative
                    with program.write_gradient_of(x) as grad_input:
                        program.append_call(
                            dense.backward,
                            y.grad_output,
                            w,
                            grad_input,
                            scratch,
                            MODE_ADD,
                            split,
                            sync_mode=sync_mode,
                        )
                else:
                    mode = MODE_MULTIPLY if x.has_derivative else MODE_ADD
                    program.append_call(
                        dense.backward,
                        y.grad_preactivation,
                        w,
                        x.grad_preactivation,
                        scratch,
                        mode,
                        split,
                        sync_mode=sync_mode,
                    )
            if program.computes_parameter_gradients:
                self.append_parameter_gradients(program, slices, x.value, y, w, b, split)

        return append_unfused_activation(program, y, self.activation)

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return apply_onnx_activation(x.op("Gemm", *weights), self.activation)

    def uses_split_k(self, input_shape: Shape) -> bool:
        """Return whether, as a first layer, it has so many inputs that its product is split along them.

        The result determines the order of summation, so it must not depend on the thread count.
        """
        return input_shape[0] >= max(2 * self.units, 256)

    def build_first(self, program: ProgramBuilder, *slices: ParameterSlice) -> TensorBuffers | None:
        if (
            program.computes_parameter_gradients
            and type(self).build is Dense.build
            and self.uses_split_k(program.input_shape)
        ):
            return self._build_split_k(program, *slices)
        return super().build_first(program, *slices)

    def _build_split_k(self, program: ProgramBuilder, *slices: ParameterSlice) -> TensorBuffers:
        """Give each half of the threads half of the input columns and their weights.

        Only the partial sums then move between the caches of the two halves.
        """
        w, b = self.get_kernel_arguments(program, *slices)
        y = program.allocate_output((self.units,), self.activation)
        midpoint = w.row_count // 2
        second_sums = program.allocate_buffer(self.units)
        no_bias = program.allocate_buffer(self.units, row_count=1)[:0]
        second_weights = w._replace(data=w.data[midpoint * w.panel_width :])
        halves = (
            (SPLIT_FIRST_HALF, slice(midpoint), w, no_bias, y.value),
            (SPLIT_SECOND_HALF, slice(midpoint, None), second_weights, b, second_sums),
        )
        for split, column_slice, weights, bias, partial_sums in halves:
            x = program.gather_inputs(self.append_gather, split, column_slice).value
            program.append_call(dense.forward, x, weights, bias, partial_sums, partial_sums, IDENTITY, split)
            program.register_backward(
                partial(self.append_parameter_gradients, program, slices, x, y, weights, bias, split)
            )
        program.end_phase()
        program.append_call(
            dense.add_and_activate,
            y.value,
            second_sums,
            y.derivative,
            get_fused_activation_code(self.activation),
        )
        return append_unfused_activation(program, y, self.activation)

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
        """Append the calls that compute the gradients of W and b and, if the update is fused, apply them."""
        scratch = (
            program.reserve_scratch(TILE_ROWS * PANEL_VECTORS * program.lane_count)
            if program.is_update_fused
            else Placeholder()
        )
        if (
            (program.is_update_fused or (program.spec.matrix_rule and program.spec.is_single_pass))
            and split == SPLIT_ROWS
            and _has_fewer_weights_than_activations(program, w.row_count, w.column_count)
        ):
            program.append_call(
                dense.compute_gradients, x, y.grad_preactivation, w, b, Placeholder(), SPLIT_STORE_PARTIAL
            )
            split = SPLIT_ADD_PARTIAL
        program.defer_call(dense.compute_gradients, x, y.grad_preactivation, w, b, scratch, split)
        if program.is_update_fused:
            program.updated_offsets.update(parameter_slice.offset for parameter_slice in slices)


def _build_single_unit(
    program: ProgramBuilder, x: TensorBuffers, w: PackedMatrix, b: Array, y: TensorBuffers, activation: str
) -> None:
    """Build a layer with one output from the matrix-vector kernels."""
    scratch = program.reserve_scratch(w.row_count + program.lane_count)
    program.append_call(
        gemv.forward, x.value, w, b, y.value, y.derivative, get_fused_activation_code(activation), scratch
    )

    @program.register_backward
    def append_backward_pass() -> None:
        if x.grad_preactivation is not None:
            program.append_call(
                gemv.backward, y.grad_preactivation, w, x.grad_preactivation, scratch, x.has_derivative
            )
        if not program.computes_parameter_gradients:
            return
        partial_gradients = program.allocate_buffer(w.row_count + 1, row_count=2)
        program.append_call(
            gemv.compute_partial_gradients, x.value, y.grad_preactivation, partial_gradients, True
        )
        program.defer_call(
            gemv.compute_partial_gradients, x.value, y.grad_preactivation, partial_gradients, False
        )
        program.defer_call(gemv.reduce_partial_gradients, partial_gradients, w, b)


def _has_fewer_weights_than_activations(program: ProgramBuilder, input_count: int, unit_count: int) -> bool:
    """Compare with the activations of one pass. The result must not depend on the thread count."""
    return input_count * unit_count <= program.capacity * (input_count + unit_count)


def choose_split(program: ProgramBuilder, input_count: int, unit_count: int) -> int:
    """Choose how threads partition the layer's matrix products, to minimize the traffic between caches.

    Threads that partition the rows exchange weights. Threads that partition the columns exchange activations.
    """
    if not program.computes_parameter_gradients or unit_count < 2 * program.lane_count * program.thread_count:
        return SPLIT_ROWS
    return (
        SPLIT_ROWS if _has_fewer_weights_than_activations(program, input_count, unit_count) else SPLIT_COLUMNS
    )
