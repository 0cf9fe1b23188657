"""The convolutional layer."""

import math
from dataclasses import dataclass

import numpy as np

from netlet.kernels.activations import DEFAULT_INIT, ELEMENTWISE_ACTIVATIONS
from netlet.kernels.conv import backward, forward
from netlet.kernels.conv.layout import QUAD_SIZE, ConvLayout
from netlet.kernels.gemm import TILE_ROWS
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
from netlet.network.layers.pooling import MaxPool2D
from netlet.network.layers.windows import (
    SizePair,
    allocate_image_buffer,
    allocate_image_output,
    check_image_shape,
    check_pair,
    compute_grid_offsets,
    compute_window_offsets,
)
from netlet.network.program import SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape, round_up
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice, check_integer, set_frozen_fields

_L1_CACHE_BYTES = 24 * 1024  # the part of the L1 cache that a kernel may assume

# The weight gradient is accumulated separately for chunks of the batch, and then reduced.
_MIN_WINDOWS_PER_CHUNK = 256
_MAX_CHUNK_COUNT = 32
_MAX_CHUNK_BUFFER_SIZE = 2**23  # elements, over all chunks


@register_layer
@dataclass(frozen=True, init=False)
class Conv2D(Layer):
    """A 2-D convolution: y[i, j] = activation(b + Σ x[i stride + u, j stride + v] W[u, v]), over u and v.

    W has shape (kernel height, kernel width, channels, filters). `kernel_size` and `stride` are integers or
    pairs. `padding="valid"` uses only windows that lie inside the image. "same" pads with zeros, so that the
    output size is the input size divided by the stride, rounded up; an odd row or column of padding goes at
    the bottom or right. `bias` and `init` are as in `Dense`.
    """

    filters: int
    kernel_size: SizePair
    activation: str
    stride: SizePair
    padding: str
    bias: bool
    init: str

    def __init__(
        self,
        filters: int,
        kernel_size: int | SizePair,
        activation: str,
        stride: int | SizePair = 1,
        padding: str = "valid",
        bias: bool = True,
        init: str | None = None,
    ) -> None:
        activation = check_choice(
            "the activation of Conv2D", check_activation(activation), ELEMENTWISE_ACTIVATIONS
        )
        set_frozen_fields(
            self,
            filters=check_integer("filters", filters),
            kernel_size=check_pair("kernel_size", kernel_size),
            activation=activation,
            stride=check_pair("stride", stride),
            padding=check_choice("padding", padding, ("valid", "same")),
            bias=bool(bias),
            init=check_choice("init", DEFAULT_INIT[activation] if init is None else init, INIT_METHODS),
        )

    def compute_padding(self, input_shape: Shape) -> Shape:
        """Return the numbers of zero rows and zero columns to add, each summed over both sides."""
        if self.padding == "valid":
            return 0, 0
        axes = zip(input_shape, self.kernel_size, self.stride, strict=False)
        return tuple(max((size - 1) // stride * stride + window - size, 0) for size, window, stride in axes)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        check_image_shape(self, input_shape, self.kernel_size if self.padding == "valid" else (1, 1))
        axes = zip(
            input_shape, self.compute_padding(input_shape), self.kernel_size, self.stride, strict=False
        )
        height, width = ((size + padding - window) // stride + 1 for size, padding, window, stride in axes)
        return height, width, self.filters

    def get_parameters(self, input_shape: Shape) -> list[Parameter]:
        weight_shape = (*self.kernel_size, input_shape[2], self.filters)
        fan_out = math.prod(self.kernel_size) * self.filters
        return declare_weights_and_bias(weight_shape, self.bias, self.init, fan_out)

    def estimate_flops(self, input_shape: Shape) -> int:
        fan_in = math.prod(self.kernel_size) * input_shape[2]
        return math.prod(self.compute_output_shape(input_shape)) * (2 * fan_in + 16)

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        W, *bias = weights
        padding = self.compute_padding(input_shape)
        pads = [*(total // 2 for total in padding), *(total - total // 2 for total in padding)]
        z = x.apply_image_op("Conv", W.transpose(3, 2, 0, 1), *bias, strides=self.stride, pads=pads)
        return apply_onnx_activation(z, self.activation)

    def fuse_with(self, next_layer: Layer) -> Layer | None:
        # The fused kernel applies the activation after pooling, which requires a monotonic activation.
        if isinstance(next_layer, MaxPool2D) and math.prod(next_layer.size) <= QUAD_SIZE:
            return (
                _FusedConvPool(self, next_layer)
                if ELEMENTWISE_ACTIVATIONS[self.activation].is_monotonic
                else None
            )
        return None

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        return _FusedConvPool(self, MaxPool2D(1)).build(program, x, *slices)


@dataclass(frozen=True)
class _FusedConvPool(Layer):
    """A convolution fused with max pooling. The intermediate image and its gradient are never stored."""

    conv: Conv2D
    pool: MaxPool2D

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        conv, lane_count = self.conv, program.lane_count
        layout = self._compute_layout(x.shape, lane_count, program.dtype.itemsize)
        packed_layout = layout.pack()
        is_pooled = layout.window_area > 1
        shape = self.pool.compute_output_shape(conv.compute_output_shape(x.shape))
        w = program.get_matrix_parameter(slices[0])
        b = (
            program.get_vector_parameters(slices[1])
            if conv.bias
            else program.allocate_buffer(conv.filters, row_count=1)[:0]
        )
        y = allocate_image_output(program, shape, program.computes_gradients, conv.activation != "identity")
        argmax = (
            allocate_image_buffer(program, shape)
            if program.computes_gradients and is_pooled
            else y.derivative
        )
        padded_filter_count = round_up(conv.filters, lane_count)
        workspace_size = layout.staging_size
        if is_pooled:
            forward_size = layout.pixel_block_size * padded_filter_count
            backward_size = (
                QUAD_SIZE * round_up(layout.quad_count, lane_count) if program.computes_gradients else 0
            )
            workspace_size += max(forward_size, backward_size)
        workspace = program.allocate_buffer(workspace_size, program.thread_count)
        program.append_call(
            forward.convolve, packed_layout, x.value, w, b, y.value, y.derivative, argmax, workspace
        )

        def append_parameter_gradients() -> None:
            gradient_size = (w.row_count + 1) * padded_filter_count  # of W and b
            chunk_count = _choose_chunk_count(program.capacity, shape[0] * shape[1], gradient_size)
            chunk_gradients = program.allocate_buffer(gradient_size, chunk_count)
            sync_mode = SyncMode.BARRIER if chunk_count % program.thread_count else SyncMode.ROW_LOCAL
            program.append_call(
                backward.compute_chunk_gradients,
                packed_layout,
                x.value,
                y.grad_preactivation,
                argmax,
                chunk_gradients,
                workspace,
                sync_mode=sync_mode,
            )
            program.defer_call(backward.reduce_chunk_gradients, chunk_gradients, w, b)

        @program.register_backward
        def append_backward_pass() -> None:
            if program.computes_parameter_gradients:
                append_parameter_gradients()
            if x.grad_preactivation is not None:
                scratch = program.reserve_scratch(
                    layout.staging_size + conv.filters * (len(layout.segment_offsets) | 1) * lane_count
                )
                nonzero_masks = program.allocate_buffer(
                    round_up(len(layout.scatter_pixel_offsets), 8), program.thread_count, np.int64
                )
                program.append_call(
                    backward.compute_input_gradient,
                    packed_layout,
                    y.grad_preactivation,
                    argmax,
                    w,
                    x.grad_preactivation,
                    x.has_derivative,
                    scratch,
                    nonzero_masks,
                )

        return append_unfused_activation(program, y, conv.activation)

    def _compute_layout(self, input_shape: Shape, lane_count: int, itemsize: int) -> ConvLayout:
        """Compute the offset tables and block sizes of the kernels. `ConvLayout` documents each field."""
        conv = self.conv
        height, width, channel_count = input_shape
        padding_rows, padding_columns = conv.compute_padding(input_shape)
        row_stride = (width + padding_columns) * channel_count  # of the zero-padded image
        padded_filter_count = round_up(conv.filters, lane_count)

        strides = min(conv.stride[0], height) * row_stride, min(conv.stride[1], width) * channel_count
        window_offsets, member_offsets = compute_window_offsets(
            conv.compute_output_shape(input_shape), self.pool.size, strides
        )
        pixel_offsets = (window_offsets[:, None] + member_offsets).ravel()
        window_area = len(member_offsets)
        quad_size = QUAD_SIZE if window_area > 1 else 1

        # A tap is one input element under the filter. A segment is one SIMD vector of taps in a filter row.
        taps_per_row = conv.kernel_size[1] * channel_count
        tap_offsets = compute_grid_offsets((conv.kernel_size[0], taps_per_row), (row_stride, 1))
        segments_per_row = -(-taps_per_row // lane_count)
        segment_starts = compute_grid_offsets(
            (conv.kernel_size[0], segments_per_row), (taps_per_row, lane_count)
        )

        # A load that partially overlaps a recent store cannot use store forwarding. If pixels are not
        # aligned to vectors, visit them column by column, so that accesses overlap entirely or not at all.
        scatter_order = np.lexsort(
            (pixel_offsets, pixel_offsets % row_stride * bool(channel_count % lane_count))
        )

        # Choose block sizes whose working sets fit in the L1 cache.
        cache_vector_count = _L1_CACHE_BYTES // (lane_count * itemsize)
        tiles_per_block = max(cache_vector_count * lane_count // (3 * padded_filter_count * TILE_ROWS), 1)
        pixel_block_size = tiles_per_block * TILE_ROWS
        vectors_per_window = min(padded_filter_count // lane_count, PANEL_VECTORS) * (
            2 if window_area > 1 else 1
        )
        max_window_block_size = 2 * cache_vector_count // (3 * vectors_per_window)
        max_segment_block_size = min(
            cache_vector_count // min(conv.filters, backward.FILTERS_PER_MASK), backward.MAX_SEGMENT_COUNT
        )

        return ConvLayout(
            run_count=height if padding_columns else 1,
            run_length=width * channel_count * (1 if padding_columns else height),
            image_offset=padding_rows // 2 * row_stride + padding_columns // 2 * channel_count,
            run_stride=row_stride,
            staging_size=round_up((height + padding_rows) * row_stride, lane_count) + lane_count,
            filter_count=conv.filters,
            window_area=window_area,
            activation_code=get_fused_activation_code(conv.activation),
            tap_offsets=tap_offsets,
            pixel_offsets=pixel_offsets,
            pixel_block_size=pixel_block_size,
            sum_window_offsets=np.arange(0, pixel_block_size, window_area) * padded_filter_count,
            sum_member_offsets=np.arange(window_area) * padded_filter_count,
            quad_member_offsets=np.resize(member_offsets, QUAD_SIZE),
            quad_count=int(window_offsets[-1] + tap_offsets[-1] + 1),
            quad_tap_offsets=tap_offsets * quad_size,
            quad_window_offsets=window_offsets * quad_size,
            window_block_size=_choose_block_size(len(window_offsets), max_window_block_size),
            segment_bounds=np.append(segment_starts, len(tap_offsets)),
            segment_offsets=tap_offsets[segment_starts],
            segment_block_size=_choose_block_size(len(segment_starts), max_segment_block_size),
            scatter_pixel_offsets=pixel_offsets[scatter_order],
            scatter_output_offsets=scatter_order // window_area * conv.filters,
            scatter_member_indices=scatter_order % window_area,
        )


def _choose_block_size(item_count: int, max_block_size: int) -> int:
    """Return the block size that divides `item_count` items most evenly into the fewest allowed blocks."""
    block_count = math.ceil(item_count / max_block_size)
    return math.ceil(item_count / block_count)


def _choose_chunk_count(row_count: int, windows_per_row: int, gradient_size: int) -> int:
    """Return the number of chunks of a batch whose weight gradients are accumulated separately.

    The result determines the order of summation, so it must not depend on the thread count. It is a power of
    two, so that the chunks of a thread usually consist of the rows that it has just processed.
    """
    max_useful_count = min(
        row_count * windows_per_row // _MIN_WINDOWS_PER_CHUNK,
        _MAX_CHUNK_COUNT,
        _MAX_CHUNK_BUFFER_SIZE // gradient_size,
    )
    return 1 << (min(max(max_useful_count, 2), row_count).bit_length() - 1)
