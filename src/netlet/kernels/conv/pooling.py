"""Max pooling and average pooling.

`window_offsets` (1, windows) holds the offset in the image of each window's first pixel. `member_offsets`
(1, window area) holds the offset from there to each member, that is, to each pixel of the window.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.conv.implicit_gemm import USES_HALF_VECTORS
from netlet.kernels.conv.layout import QUAD_SIZE
from netlet.kernels.matrix import Int64Matrix, Matrix, for_each_vector
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    advance_pointer,
    load,
    reinterpret,
    repeat,
    select,
    splat,
    switch,
)

# The columns of `pixel_windows`, which has one row for each input pixel.
OUTPUT_OFFSET = 0  # of the pixel's window in the output
MEMBER_INDEX = 1  # of the pixel within its window
NO_WINDOW = -1  # the member index of a pixel that is in no window


def _for_each_window(
    x: Matrix, window_offsets: Int64Matrix, y: Matrix, lane_count: int, body: Callable[..., None]
) -> None:
    """Emit a loop that runs `body(pointer into x, window index, channel)` for each vector of channels.

    A vector may extend into the output of the next window, which is written later.
    """

    def visit_window(i: Scalar) -> list[Scalar]:
        window = advance_pointer(x.data, load(advance_pointer(window_offsets.data, i)))

        def visit_channels(j: Scalar) -> list[Scalar]:
            body(advance_pointer(window, j), i, j)
            return [j + lane_count]

        if lane_count < x.lane_count:
            visit_channels(0)
        else:
            repeat((y.column_count + (lane_count - 1)) // lane_count, [i * 0], visit_channels)
        return [i + 1]

    repeat(y.row_count, [y.row_count * 0], visit_window)


@formula
def _emit_max_pool(
    x: Matrix, window_offsets: Int64Matrix, member_offsets: Int64Matrix, y: Matrix, argmax: Matrix
) -> None:
    """Emit loops that are specialized for half and full vectors, and unrolled for windows of four pixels."""

    def pool_windows(lane_count: int, is_unrolled: bool) -> None:
        unrolled_offsets = [member_offsets[0, member] for member in range(QUAD_SIZE if is_unrolled else 0)]

        def pool_window(window: Any, i: Scalar, j: Scalar) -> None:
            def compare_member(member: Scalar, max_value: Vector, max_index: Vector) -> list[Vector]:
                offset = unrolled_offsets[member] if is_unrolled else member_offsets[0, member]
                value = load(advance_pointer(window, offset), lane_count)
                is_new_max = (value > max_value) | (value != value)
                return [
                    member + 1,
                    select(is_new_max, value, max_value),
                    select(is_new_max, splat(member, max_index), max_index),
                ]

            first_value = load(window, lane_count)
            state: list[Any] = [
                1 if is_unrolled else i * 0 + 1,
                first_value,
                splat(0, reinterpret(first_value)),
            ]
            if is_unrolled:
                for _ in range(1, QUAD_SIZE):
                    state = compare_member(*state)
            else:
                state = repeat(member_offsets.column_count - 1, state, compare_member)
            _, max_value, max_index = state
            argmax.store(i, j, reinterpret(max_index))
            y.store(i, j, max_value)

        _for_each_window(x, window_offsets, y, lane_count, pool_window)

    def switch_on_area(lane_count: int) -> None:
        cases = [partial(pool_windows, lane_count, is_unrolled) for is_unrolled in (False, True)]
        switch(member_offsets.column_count == QUAD_SIZE, cases)

    lane_counts = [x.lane_count // 2, x.lane_count] if USES_HALF_VECTORS else [x.lane_count]
    switch(y.column_count > x.lane_count // 2, [partial(switch_on_area, count) for count in lane_counts])


@kernel
def max_pool_windows(
    x: Matrix, window_offsets: Int64Matrix, member_offsets: Int64Matrix, y: Matrix, argmax: Matrix
) -> None:
    """Set y (windows, channels) to the maximum of each window, which must have at least two members.

    `argmax` receives the member index, as the bits of an integer. The first of equal values is selected, and
    NaN propagates. Inference needs no `argmax`, and passes y for both.
    """
    _emit_max_pool(x, window_offsets, member_offsets, y, argmax)


@kernel
def max_pool(
    context: KernelContext,
    x: Matrix,
    window_offsets: Int64Matrix,
    member_offsets: Int64Matrix,
    y: Matrix,
    argmax: Matrix,
) -> None:
    """Apply `max_pool_windows` to each image."""
    window_count = window_offsets.column_count
    channel_count = y.column_count // window_count
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :]
        outputs = y[i:, :].view_unpadded(window_count, channel_count)
        image_argmax = argmax[i:, :].view_unpadded(window_count, channel_count)
        max_pool_windows(image, window_offsets, member_offsets, outputs, image_argmax)


@formula
def _average_windows(x: Matrix, window_offsets: Int64Matrix, member_offsets: Int64Matrix, y: Matrix) -> None:
    inverse_area = 1.0 / y.splat(member_offsets.column_count)

    def pool_window(window: Any, i: Scalar, j: Scalar) -> None:
        def add_member(member: Scalar, sums: Vector) -> list[Vector]:
            return [member + 1, sums + load(advance_pointer(window, member_offsets[0, member]), y.lane_count)]

        _, sums = repeat(member_offsets.column_count, [i * 0, y.splat(0.0)], add_member)
        y.store(i, j, sums * inverse_area)

    _for_each_window(x, window_offsets, y, y.lane_count, pool_window)


@kernel
def average_pool(
    context: KernelContext, x: Matrix, window_offsets: Int64Matrix, member_offsets: Int64Matrix, y: Matrix
) -> None:
    """Set each image of y to the mean of each window and channel of the image in x."""
    window_count = window_offsets.column_count
    for i in range(context.row_start, context.row_stop):
        image = x[i:, :]
        outputs = y[i:, :].view_unpadded(window_count, y.column_count // window_count)
        _average_windows(image, window_offsets, member_offsets, outputs)


@formula
def _unpool_gradient(
    grad_output: Matrix,
    argmax: Matrix,
    pixel_windows: Int64Matrix,
    out: Matrix,
    window_area: Scalar,
    has_derivative: Scalar,
) -> None:
    """Compute the input gradient of one image, into out (pixels, channels)."""
    inverse_area = 1.0 / out.splat(window_area)

    def store_vector(is_average: bool, i: Scalar, j: Scalar) -> None:
        offset, member = pixel_windows[i, OUTPUT_OFFSET] + j, pixel_windows[i, MEMBER_INDEX]
        gradient = grad_output.load(0, offset)
        if is_average:
            gradient = select(member == NO_WINDOW, 0.0, gradient * inverse_area)
        else:
            gradient = select(reinterpret(argmax.load(0, offset)) == member, gradient, 0.0)
        out.store_masked(i, j, select(has_derivative != 0, gradient * out.load(i, j), gradient))

    cases = [partial(for_each_vector, out, partial(store_vector, is_average)) for is_average in (False, True)]
    switch(argmax.row_count <= 0, cases)


@kernel
def backward(
    context: KernelContext,
    grad_output: Matrix,
    argmax: Matrix,
    pixel_windows: Int64Matrix,
    grad_input: Matrix,
    window_area: int,
    has_derivative: int,
) -> None:
    """Route each window's gradient to its maximum or, if `argmax` has no rows, equally to all its members.

    If `has_derivative`, `grad_input` holds the previous layer's activation derivative, to be multiplied in.
    """
    pixel_count = pixel_windows.row_count
    for i in range(context.row_start, context.row_stop):
        out = grad_input[i:, :].view_unpadded(pixel_count, grad_input.column_count // pixel_count)
        _unpool_gradient(grad_output[i:, :], argmax[i:, :], pixel_windows, out, window_area, has_derivative)
