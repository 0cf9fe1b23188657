"""The register-tiled matrix multiplication for the forward pass and both gradients, and transposition."""

from __future__ import annotations

from functools import partial
from typing import Any

from netlet.kernels.compiler import kernel
from netlet.kernels.matrix import PANEL_VECTORS, Int64Matrix, Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    REGISTER_COUNT,
    USES_AVX512,
    Scalar,
    Vector,
    clamp_max,
    clamp_min,
    fma,
    if_then,
    make_constant_array,
    pin_to_register,
    prefetch,
    repeat,
    select,
    shuffle,
    splat,
    switch,
)

MODE_ADD = 0  # out = operand + left @ right
MODE_MULTIPLY = 1  # out = operand * (left @ right), elementwise
# A prefetch queue is a header of two entries, the number of rows and their size, and then their addresses.
QUEUE_LENGTH, QUEUE_ROW_BYTES, QUEUE_HEADER_SIZE = range(3)
TILE_ROWS = 24  # a multiple of every tile height


def _emit_tile(
    left: Matrix,
    right: Matrix,
    operand: Matrix,
    out: Matrix,
    mode: Scalar,
    shape: tuple[int, float],
    prefetch_target: Any,
) -> None:
    """Compute the first rows of the product in registers, and prefetch `prefetch_target` (address, stride).

    `shape` is in rows and vectors, and the last vector may be a half. Every shape adds its terms in the order
    of k, so the result for a row does not depend on the other rows.
    """
    height = shape[0]
    width = int(shape[1] * out.lane_count)
    column_starts = range(0, width, out.lane_count)
    zero = out.splat(0.0)
    positions = [(i, j) for i in range(height) for j in column_starts]

    def trim_to_width(x: Vector, j: int) -> Vector:
        return x if j + out.lane_count <= width else shuffle(x, x, range(width - j))

    def add_outer_product(k: Scalar, *sums: Vector) -> list[Vector]:
        if prefetch_target:
            address, stride = prefetch_target
            prefetch(address + k * stride)
        row = {j: trim_to_width(right.load(k, j), j) for j in column_starts}
        column = [left.splat(left[i, k]) for i in range(height)]
        if width % out.lane_count and width > out.lane_count:
            column = [*map(pin_to_register, column)]
        terms = zip(positions, sums, strict=True)
        return [k + 1, *(fma(trim_to_width(column[i], j), row[j], total) for (i, j), total in terms)]

    initial = [left.column_count * 0, *(trim_to_width(zero, j) for _, j in positions)]
    _, *sums = repeat(left.column_count, initial, add_outer_product)
    # Pad the half vectors with zeros.
    sums = [
        x if x.numba_type == zero.numba_type else shuffle(x, splat(0.0, x), range(out.lane_count))
        for x in sums
    ]

    def store_tile(mode: int) -> None:
        for (i, j), total in zip(positions, sums, strict=True):
            out.store(i, j, total + operand.load(i, j) if mode == MODE_ADD else total * operand.load(i, j))

    switch(mode, [partial(store_tile, MODE_ADD), partial(store_tile, MODE_MULTIPLY)])


@formula
def _emit_tiles(
    left: Matrix, right: Matrix, operand: Matrix, out: Matrix, mode: Scalar, queue: Int64Matrix
) -> None:
    """Cover the rows of `out` with the tallest tiles that fit in the registers, and then with shorter ones.

    Some CPUs take two cycles for a 512-bit operation, so the last vector of a row is halved if possible.
    """
    prefetch_stride = queue[0, QUEUE_ROW_BYTES] // clamp_min(left.column_count - 1, 1) + 1

    def pop_prefetch_target() -> tuple[Scalar, Scalar]:
        """Return the address of a queued row and the stride, or a harmless target if the queue is empty."""
        length = queue[0, QUEUE_LENGTH]
        with if_then(length > 0):
            queue[0, QUEUE_LENGTH] = length - 1
        address = select(length > 0, queue[0, QUEUE_HEADER_SIZE + length - 1], queue.get_address(0, 0))
        return address, select(length > 0, prefetch_stride, 0)

    def emit_tile_at(height: int, width: float, i: Scalar) -> list[Scalar]:
        remainder = slice(i, out.row_count), slice(0, 1 << 62)
        target = pop_prefetch_target() if height > 4 else None
        _emit_tile(left[remainder], right, operand[remainder], out[remainder], mode, (height, width), target)
        return [i + height]

    def cover_rows(vector_count: int) -> None:
        next_row = out.row_count * 0
        max_height = 8 if 9 * vector_count < REGISTER_COUNT else 6
        shapes: list[tuple[int, float]] = [(max_height, vector_count - 0.5)] if USES_AVX512 else []
        shapes += [(height, vector_count) for height in (max_height, 4, 2, 1)]
        for height, width in shapes:
            is_wide_enough = out.column_count <= int(width * out.lane_count)
            tile_count = select(is_wide_enough, (out.row_count - next_row) // height, 0)
            with if_then(tile_count > 0):
                repeat(tile_count, [next_row], partial(emit_tile_at, height, width))
            next_row += tile_count * height

    cases = [partial(cover_rows, vector_count) for vector_count in range(1, PANEL_VECTORS + 1)]
    switch((out.column_count - 1) // out.lane_count, cases)


@kernel
def matmul_with_prefetch(
    left: Matrix, right: Matrix, operand: Matrix, out: Matrix, mode: int, queue: Int64Matrix
) -> None:
    """Compute the same result as `matmul`, while each full-height tile prefetches one row from `queue`."""
    _emit_tiles(left, right, operand, out, mode, queue)


@formula
def _make_empty_queue(like: Matrix) -> Int64Matrix:
    header = make_constant_array([0] * QUEUE_HEADER_SIZE, like.row_count.numba_type)
    return Matrix(header, like.row_count * 0 + 1, QUEUE_HEADER_SIZE, 0, 1)


@kernel
def matmul(left: Matrix, right: Matrix, operand: Matrix, out: Matrix, mode: int) -> None:
    """Set out (m, n) to left (m, k) @ right (k, n), combined with operand (m, n) according to `mode`.

    k must be at least 1, and n at most one panel wide. The elements of `left` are loaded individually and
    broadcast, so it may have any strides. The other matrices are loaded as vectors.
    """
    matmul_with_prefetch(left, right, operand, out, mode, _make_empty_queue(out))


def _transpose_registers(rows: list[Vector]) -> list[Vector]:
    """Transpose a square of vectors by swapping its off-diagonal blocks of size 1, 2, 4, and so on."""
    n = len(rows)
    size = 1
    while size < n:
        upper = [n + lane - size if lane & size else lane for lane in range(n)]
        lower = [n + lane if lane & size else lane + size for lane in range(n)]
        rows = [shuffle(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(n)]
        size *= 2
    return rows


@formula
def _transpose_full_block(x: Matrix, out: Matrix) -> None:
    for j, column in enumerate(_transpose_registers([x.load(i, 0) for i in range(x.lane_count)])):
        out.store(j, 0, column)


@formula
def _transpose_edge_block(x: Matrix, out: Matrix) -> None:
    """Transpose the first block of x, which may have fewer than `lane_count` rows or columns."""
    rows = [
        select(x.row_count > i, x.load(clamp_max(x.row_count - 1, i), 0), 0.0) for i in range(x.lane_count)
    ]
    # Surplus columns are stored to the last valid row of `out`. In reverse order, it is then overwritten.
    for j, column in reversed(list(enumerate(_transpose_registers(rows)))):
        out.store(clamp_max(x.column_count - 1, j), 0, column)


@kernel
def transpose(x: Matrix, out: Matrix) -> None:
    """Set out (n, m) to the transpose of x (m, n), with zeros in the padding of its rows."""
    for i in range(0, x.row_count, x.lane_count):
        for j in range(0, x.column_count, x.lane_count):
            if i + x.lane_count <= x.row_count and j + x.lane_count <= x.column_count:
                _transpose_full_block(x[i:, j:], out[j:, i:])
            else:
                _transpose_edge_block(x[i:, j:], out[j:, i:])
