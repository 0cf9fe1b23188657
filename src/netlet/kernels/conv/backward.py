"""The weight gradient and the input gradient of a convolution. See `layout` for terms.

After 2 × 2 max pooling, only one pixel in four has a nonzero gradient, and both kernels skip the others.
"""

from __future__ import annotations

from functools import partial

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.conv.implicit_gemm import accumulate_argmax_product, implicit_matmul
from netlet.kernels.conv.layout import (
    QUAD_SIZE,
    LayoutView,
    copy_runs,
    fill_zeros,
    get_image_runs,
    get_staging_runs,
    view_layout,
)
from netlet.kernels.gemm import MODE_ADD, matmul, transpose
from netlet.kernels.matrix import PANEL_VECTORS, Int64Matrix, Matrix, PanelMatrix, for_each_vector
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    advance_pointer,
    convert,
    count_set_bits,
    count_trailing_zeros,
    fma,
    if_then,
    load,
    pack_mask,
    reinterpret,
    repeat,
    select,
    shuffle,
    switch,
)

FILTERS_PER_MASK = 64  # the bits of an int64
MAX_SEGMENT_COUNT = 12  # segments that are accumulated in registers together


def _interleave_lanes(x: Vector, y: Vector) -> list[Vector]:
    """Return x[0], y[0], x[1], y[1], ... as two vectors."""
    n = x.numba_type.lane_count
    indices = [lane // 2 + lane % 2 * n for lane in range(2 * n)]
    return [shuffle(x, y, indices[:n]), shuffle(x, y, indices[n:])]


@formula
def _make_quads(staging: Matrix, member_offsets: Int64Matrix, quads: Matrix) -> None:
    """Set quads[4 j + q] = staging[j + member_offsets[q]], for each j and for q from 0 to 3."""
    offsets = [member_offsets[0, q] for q in range(QUAD_SIZE)]

    def store_quads(_: Scalar, j: Scalar) -> None:
        x0, x1, x2, x3 = (staging.load(0, j + offset) for offset in offsets)
        pairs = zip(_interleave_lanes(x0, x2), _interleave_lanes(x1, x3), strict=True)
        vectors = [vector for pair in pairs for vector in _interleave_lanes(*pair)]
        for q, vector in enumerate(vectors):
            quads.store(0, QUAD_SIZE * j + q * quads.lane_count, vector)

    for_each_vector(staging, store_quads)


@kernel
def compute_chunk_gradients(
    context: KernelContext,
    packed_layout: Int64Matrix,
    x: Matrix,
    grad_preactivation: Matrix,
    argmax: Matrix,
    chunk_gradients: Matrix,
    workspace: Matrix,
) -> None:
    """Set each row of `chunk_gradients` to the gradient (taps + 1, filters) of w and b for a chunk of images.

    The chunks do not depend on the thread count. With pooling, each filter may select a different member of
    a window. So the four inputs that a tap could have read are stored adjacently, as a quad, from which one
    shuffle selects the input for each filter.
    """
    layout = view_layout(packed_layout)
    staging = workspace[context.rank :, :]
    quads = staging[:, layout.staging_size :]
    window_offsets, tap_offsets = layout.quad_window_offsets, layout.quad_tap_offsets
    filter_count = layout.filter_count
    chunk_count, window_count = chunk_gradients.row_count, window_offsets.column_count
    chunk_start, chunk_stop = partition_range(chunk_count, 1, context.rank, context.thread_count)
    for chunk in range(chunk_start, chunk_stop):
        gradient = chunk_gradients.view_padded(chunk, tap_offsets.column_count + 1, filter_count)
        fill_zeros(gradient)
        start, stop = partition_range(context.row_count, 1, chunk, chunk_count)
        for i in range(start, stop):
            copy_runs(get_image_runs(layout, x, i), get_staging_runs(layout, staging))
            if layout.window_area > 1:
                _make_quads(staging[:1, : layout.quad_count], layout.quad_member_offsets, quads)
            grad_image = grad_preactivation[i:, :].view_unpadded(window_count, filter_count)
            image_argmax = argmax[i:, :].view_unpadded(window_count, filter_count)
            for j in range(0, filter_count, PANEL_VECTORS * x.lane_count):
                panel = gradient[:, j : j + PANEL_VECTORS * x.lane_count]
                for block_start in range(0, window_count, layout.window_block_size):
                    block = window_offsets[:, block_start : block_start + layout.window_block_size]
                    right = grad_image[block_start:, j:]
                    if layout.window_area > 1:
                        block_argmax = image_argmax[block_start:, j:]
                        accumulate_argmax_product(quads, tap_offsets, block, right, block_argmax, panel)
                    else:
                        implicit_matmul(staging, tap_offsets, block, right, panel, panel)
                    grad_bias = panel[tap_offsets.column_count :, :]
                    matmul(x.make_ones(1, block.column_count), right, grad_bias, grad_bias, MODE_ADD)


@kernel
def reduce_chunk_gradients(
    context: KernelContext, chunk_gradients: Matrix, w: PanelMatrix, b: Matrix
) -> None:
    """Sum the chunks in order to get the gradients of w and b. Without a bias, b has no rows."""
    start, stop = partition_range(w.row_count + b.row_count, 1, context.rank, context.thread_count)
    zero = chunk_gradients.splat(0.0)
    for j in range(0, w.column_count, chunk_gradients.lane_count):
        panel = w.get_panel(j, w.column_count)
        for k in range(start, stop):
            parameters = panel[k:, :] if k < w.row_count else b[:, j:]
            gradient = parameters.offset_by(GRADIENT * context.buffer_stride)
            sums = zero if context.is_first_pass else gradient.load(0, 0)
            for chunk in range(chunk_gradients.row_count):
                chunk_gradient = chunk_gradients.view_padded(chunk, w.row_count + 1, w.column_count)
                sums += chunk_gradient.load_masked(k, j, zero)
            gradient.store(0, 0, sums)


@formula
def _compute_filter_masks(
    layout: LayoutView,
    grad_preactivation: Matrix,
    argmax: Matrix,
    filter_count: Scalar,
    filter_masks: Int64Matrix,
) -> None:
    """For each pixel in scatter order, set one bit for each filter that has a nonzero gradient there."""
    output_offsets, member_indices = layout.scatter_output_offsets, layout.scatter_member_indices
    lane_count = grad_preactivation.lane_count
    valid_filters = convert(-1, filter_count.numba_type) >> (FILTERS_PER_MASK - filter_count)
    argmax_bits = select(layout.window_area > 1, QUAD_SIZE - 1, 0)  # without pooling, `argmax` is ignored

    def visit_pixel(pixel: Scalar) -> list[Scalar]:
        output_offset, member = output_offsets[0, pixel], member_indices[0, pixel]

        def add_mask_bits(j: Scalar, mask: Scalar) -> list[Scalar]:
            is_argmax = (reinterpret(argmax.load(0, output_offset + j)) & argmax_bits) == member
            is_nonzero = grad_preactivation.load(0, output_offset + j) != 0.0
            return [j + lane_count, mask | (pack_mask(is_argmax & is_nonzero) << j)]

        vector_count = (filter_count + (lane_count - 1)) // lane_count
        _, mask = repeat(vector_count, [pixel * 0, pixel * 0], add_mask_bits)
        filter_masks[0, pixel] = mask & valid_filters
        return [pixel + 1]

    repeat(output_offsets.column_count, [filter_count * 0], visit_pixel)


@formula
def _scatter_gradient(
    layout: LayoutView,
    filter_masks: Int64Matrix,
    grad_preactivation: Matrix,
    w_transposed: Matrix,
    segment_offsets: Int64Matrix,
    staging: Matrix,
) -> None:
    """At each pixel, add gradient × weights of each filter in its mask to these segments of `staging`."""
    pixel_offsets, output_offsets = layout.scatter_pixel_offsets, layout.scatter_output_offsets
    lane_count = staging.lane_count

    def visit_pixel(segment_count: int, pixel: Scalar) -> list[Scalar]:
        mask = filter_masks[0, pixel]
        pixel_gradients = advance_pointer(grad_preactivation.data, output_offsets[0, pixel])

        def add_filter(mask: Scalar, *sums: Vector) -> list[Vector]:
            filter_index = count_trailing_zeros(mask)
            gradient = staging.splat(load(advance_pointer(pixel_gradients, filter_index)))
            return [
                mask & (mask - 1),  # clears the lowest set bit
                *(
                    fma(gradient, w_transposed.load(filter_index, k * lane_count), total)
                    for k, total in enumerate(sums)
                ),
            ]

        with if_then(mask != 0):
            active_count, pixel_offset = count_set_bits(mask), pixel_offsets[0, pixel]
            _, *sums = repeat(active_count, [mask, *[staging.splat(0.0)] * segment_count], add_filter)
            for k, total in enumerate(sums):
                offset = pixel_offset + segment_offsets[0, k]
                staging.store(0, offset, staging.load(0, offset) + total)
        return [pixel + 1]

    def visit_pixels(segment_count: int) -> None:
        repeat(
            pixel_offsets.column_count, [pixel_offsets.column_count * 0], partial(visit_pixel, segment_count)
        )

    cases = [partial(visit_pixels, segment_count) for segment_count in range(1, MAX_SEGMENT_COUNT + 1)]
    switch(segment_offsets.column_count - 1, cases)


@formula
def _store_input_gradient(source: Matrix, out: Matrix, has_derivative: Scalar) -> None:
    """Set out = source, or out *= source if `has_derivative`."""

    def store_vector(i: Scalar, j: Scalar) -> None:
        gradient = source.load(i, j)
        out.store_masked(i, j, select(has_derivative != 0, gradient * out.load(i, j), gradient))

    for_each_vector(out, store_vector)


@kernel
def compute_input_gradient(
    context: KernelContext,
    packed_layout: Int64Matrix,
    grad_preactivation: Matrix,
    argmax: Matrix,
    w: PanelMatrix,
    grad_input: Matrix,
    has_derivative: int,
    scratch: Matrix,
    filter_masks: Int64Matrix,
) -> None:
    """Compute `grad_input`. Vectors run along the taps, and zero gradients from pooling or ReLU are skipped.

    If `has_derivative`, `grad_input` holds the previous layer's activation derivative, to be multiplied in.
    """
    layout = view_layout(packed_layout)
    lane_count = grad_input.lane_count
    task_masks = filter_masks[context.rank :, :]
    staging = scratch[context.rank : context.rank + 1, : layout.staging_size]
    segment_offsets = layout.segment_offsets
    segment_count, filter_count = segment_offsets.column_count, w.column_count
    # An odd number of vectors in a row spreads the rows over the cache sets.
    w_transposed = scratch[:, layout.staging_size :].view_padded(
        context.rank, filter_count, (segment_count | 1) * lane_count
    )
    for j in range(0, filter_count * (context.row_start < context.row_stop), w.panel_width):
        for k in range(segment_count):
            panel = w.get_panel(j, filter_count)
            segment = panel[layout.segment_bounds[0, k] : layout.segment_bounds[0, k + 1], :]
            transpose(segment, w_transposed[j:, k * lane_count :])
    for i in range(context.row_start, context.row_stop):
        fill_zeros(staging)
        for j in range(0, filter_count, FILTERS_PER_MASK):
            gradients, group_argmax = grad_preactivation[i:, j:], argmax[i:, j:]
            group_size = min(FILTERS_PER_MASK, filter_count - j)
            _compute_filter_masks(layout, gradients, group_argmax, group_size, task_masks)
            for k in range(0, segment_count, layout.segment_block_size):
                block = segment_offsets[:, k : k + layout.segment_block_size]
                weights = w_transposed[j:, k * lane_count :]
                _scatter_gradient(layout, task_masks, gradients, weights, block, staging)
        _store_input_gradient(
            get_staging_runs(layout, staging), get_image_runs(layout, grad_input, i), has_derivative
        )
