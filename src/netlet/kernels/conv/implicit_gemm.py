"""Matrix multiplication with an implicit left operand: left[i, k] = x[row_offsets[i] + column_offsets[k]].

With pixels as the rows and taps as the columns, it computes a convolution. With the two exchanged, it
computes the weight gradient. Vectors run along the filters.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from netlet.kernels.compiler import kernel
from netlet.kernels.matrix import PANEL_VECTORS, Int64Matrix, Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    REGISTER_COUNT,
    VECTOR_BITS,
    Scalar,
    Vector,
    advance_pointer,
    fma,
    gather_from_quad,
    if_then,
    load,
    reinterpret,
    repeat,
    splat,
    switch,
)

# A few filters fill only half of a 512-bit vector. Half vectors run twice as fast on some CPUs, and are never
# slower.
USES_HALF_VECTORS = VECTOR_BITS == 512


def _load_lanes(x: Matrix, i: Scalar, j: Scalar, lane_count: int) -> Vector:
    """Load a vector as `x.load` does, but with `lane_count` lanes."""
    return load(advance_pointer(x.data, i * x.row_stride + j), lane_count)


@dataclass
class _ProductEmitter:
    """The code generator for out = initial + left @ right. `argmax`, if any, further offsets `left`."""

    x: Matrix
    row_offsets: Int64Matrix
    column_offsets: Int64Matrix
    right: Matrix
    argmax: Matrix | None
    initial: Matrix
    out: Matrix

    def emit_tile(self, height: int, vector_count: int, lane_count: int, first_row: Scalar) -> list[Scalar]:
        """Emit one tile. Every shape adds its terms in the order of k, so tiling does not affect rounding."""
        column_starts = range(0, vector_count * lane_count, lane_count)
        positions = [(i, j) for i in range(height) for j in column_starts]
        row_pointers = [
            advance_pointer(self.x.data, self.row_offsets[0, first_row + i]) for i in range(height)
        ]

        def add_outer_product(k: Scalar, *sums: Vector) -> list[Vector]:
            offset = load(advance_pointer(self.column_offsets.data, k))
            right = {j: _load_lanes(self.right, k, j, lane_count) for j in column_starts}
            argmax = self.argmax and {
                j: reinterpret(_load_lanes(self.argmax, k, j, lane_count)) for j in column_starts
            }

            def load_left(i: int, j: int) -> Vector:
                pointer = advance_pointer(row_pointers[i], offset)
                return gather_from_quad(pointer, argmax[j]) if argmax else splat(load(pointer), right[j])

            terms = zip(positions, sums, strict=True)
            return [k + 1, *(fma(load_left(i, j), right[j], total) for (i, j), total in terms)]

        initial_sums = [_load_lanes(self.initial, first_row + i, j, lane_count) for i, j in positions]
        _, *sums = repeat(self.column_offsets.column_count, [first_row * 0, *initial_sums], add_outer_product)
        for (i, j), total in zip(positions, sums, strict=True):
            self.out.store(first_row + i, j, total)
        return [first_row + height]

    def cover_rows(self, vector_count: int, lane_count: int) -> None:
        """Cover the rows with the tallest tiles that fit in the registers, and then with shorter ones."""
        free_registers = REGISTER_COUNT - (2 * vector_count + 2 if self.argmax else vector_count + 1)
        max_height = next(height for height in (8, 6, 4) if height * vector_count <= free_registers)
        row_count = self.row_offsets.column_count
        next_row: Any = row_count * 0
        for height in sorted({max_height, 4, 2, 1}, reverse=True):
            tile_count = (row_count - next_row) // height
            with if_then(tile_count > 0):
                repeat(tile_count, [next_row], partial(self.emit_tile, height, vector_count, lane_count))
            next_row += tile_count * height

    def emit_product(self) -> None:
        """Emit a specialization for each width of `out`, and the branch that selects one."""
        lane_count = self.out.lane_count
        last_column = self.out.column_count - 1
        widths = [(vector_count, lane_count) for vector_count in range(1, PANEL_VECTORS + 1)]
        width_index = last_column // lane_count
        if USES_HALF_VECTORS:
            widths.insert(0, (1, lane_count // 2))
            width_index += last_column >= lane_count // 2
        switch(width_index, [partial(self.cover_rows, *width) for width in widths])


@formula
def _emit_plain_product(
    x: Matrix,
    row_offsets: Int64Matrix,
    column_offsets: Int64Matrix,
    right: Matrix,
    initial: Matrix,
    out: Matrix,
) -> None:
    _ProductEmitter(x, row_offsets, column_offsets, right, None, initial, out).emit_product()


@formula
def _emit_argmax_product(
    x: Matrix,
    row_offsets: Int64Matrix,
    column_offsets: Int64Matrix,
    right: Matrix,
    argmax: Matrix,
    out: Matrix,
) -> None:
    _ProductEmitter(x, row_offsets, column_offsets, right, argmax, out, out).emit_product()


@kernel
def implicit_matmul(
    x: Matrix,
    row_offsets: Int64Matrix,
    column_offsets: Int64Matrix,
    right: Matrix,
    initial: Matrix,
    out: Matrix,
) -> None:
    """Compute out = initial + left @ right, at most one panel wide. Full vectors are stored, in row order."""
    _emit_plain_product(x, row_offsets, column_offsets, right, initial, out)


@kernel
def accumulate_argmax_product(
    x: Matrix,
    row_offsets: Int64Matrix,
    column_offsets: Int64Matrix,
    right: Matrix,
    argmax: Matrix,
    out: Matrix,
) -> None:
    """Add Σₖ x[row_offsets[i] + column_offsets[k] + argmax[k, j]] right[k, j] to each out[i, j].

    `argmax` holds the bits of integers from 0 to 3.
    """
    _emit_argmax_product(x, row_offsets, column_offsets, right, argmax, out)
