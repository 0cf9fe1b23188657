"""Matrix multiplication that skips the zeros of the left operand, which are frequent in binary states."""

from __future__ import annotations

from functools import partial

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.gemm import MODE_ADD, matmul, transpose
from netlet.kernels.matrix import PANEL_VECTORS, Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    REGISTER_COUNT,
    Scalar,
    Vector,
    clamp_max,
    count_set_bits,
    count_trailing_zeros,
    fma,
    if_then,
    pack_mask,
    repeat,
    select,
    switch,
)

MASK_BITS = 64  # the elements that one nonzero mask describes
TILE_WIDTH = 80  # weights are transposed in tiles of at most MASK_BITS × TILE_WIDTH, which is 20 kB
MAX_ACCUMULATOR_COUNT = 16 if REGISTER_COUNT == 32 else 12  # vectors of one row that are summed in registers


def _compute_nonzero_mask(x: Matrix, i: Scalar, k: Scalar) -> Scalar:
    """Return an int64 with one bit for each element of x[i, k : k + MASK_BITS], set if it is nonzero."""
    last_vector_start = (x.column_count - 1) & -x.lane_count
    remaining = x.column_count - k
    mask = k * 0
    for j in range(0, MASK_BITS, x.lane_count):
        mask |= pack_mask(x.load(i, clamp_max(k + j, last_vector_start)) != 0.0) << j
    return select(remaining < MASK_BITS, mask & ((1 << (remaining & (MASK_BITS - 1))) - 1), mask)


@formula
def _count_nonzeros(x: Matrix, i: Scalar, k: Scalar) -> Scalar:
    """Return the number of nonzero elements in x[i, k : k + MASK_BITS]."""
    return count_set_bits(_compute_nonzero_mask(x, i, k))


def _emit_row(
    left: Matrix, right: Matrix, addend: Matrix, out: Matrix, vector_count: int, i: Scalar
) -> list[Scalar]:
    """Compute row i of the product, as a weighted sum of the rows of `right` at the nonzeros of left[i]."""
    column_starts = [j * out.lane_count for j in range(vector_count)]

    def add_term(block_start: Scalar, mask: Scalar, *sums: Vector) -> list[Vector]:
        k = block_start + count_trailing_zeros(mask)
        x = out.splat(left[i, k])
        terms = zip(column_starts, sums, strict=True)
        return [mask & (mask - 1), *(fma(x, right.load(k, j), total) for j, total in terms)]

    def add_block(block_start: Scalar, needs_store: Scalar, *sums: Vector) -> list[Vector]:
        mask = _compute_nonzero_mask(left, i, block_start)
        cases = [
            lambda: sums,
            lambda: repeat(count_set_bits(mask), [mask, *sums], partial(add_term, block_start))[1:],
        ]
        return [block_start + MASK_BITS, needs_store | mask, *switch(mask != 0, cases)]

    # `needs_store` starts at 0 only if `out` is `addend`. A row without terms can then be left unchanged.
    initial = [i * 0, out.get_address(0, 0) - addend.get_address(0, 0), *[out.splat(0.0)] * vector_count]
    _, needs_store, *sums = repeat((left.column_count + (MASK_BITS - 1)) // MASK_BITS, initial, add_block)
    with if_then(needs_store != 0):
        for j, total in zip(column_starts, sums, strict=True):
            out.store(i, j, total + addend.load(i, j))
    return [i + 1]


@formula
def _emit_rows(left: Matrix, right: Matrix, addend: Matrix, out: Matrix) -> None:
    """Emit a loop over the rows for each width of `out`, up to MAX_ACCUMULATOR_COUNT vectors."""

    def cover_rows(vector_count: int) -> None:
        repeat(out.row_count, [out.row_count * 0], partial(_emit_row, left, right, addend, out, vector_count))

    cases = [partial(cover_rows, vector_count) for vector_count in range(1, MAX_ACCUMULATOR_COUNT + 1)]
    switch((out.column_count - 1) // out.lane_count, cases)


@kernel
def sparse_matmul(left: Matrix, right: Matrix, addend: Matrix, out: Matrix) -> None:
    """Compute out (m, n) = addend + left (m, k) @ right (k, n). All are padded, and `out` may be `addend`.

    The density of the first rows selects the sparse or the dense algorithm. In the sparse one, a zero costs
    nothing, and a nonzero needs a load, at up to 2.5 times its cost in the dense one. Both add their terms in
    the order of k, so their results are bitwise identical.
    """
    if out.row_count <= 0 or out.column_count <= 0:
        return
    nonzero_count = 0
    vector_count = (out.column_count + out.lane_count - 1) // out.lane_count
    sampled_row_count = min(left.row_count, 16)
    for i in range(sampled_row_count):
        for k in range(0, left.column_count, MASK_BITS):
            nonzero_count += _count_nonzeros(left, i, k)
    # A dense term costs 2 per vector. A sparse term costs 3 if `right` fits in the L1 cache, and else 5.
    vector_cost = 3 if right.row_count * vector_count * out.lane_count <= MASK_BITS * TILE_WIDTH else 5
    sparse_cost = nonzero_count * max(vector_cost * vector_count, 10)
    is_sparse = sparse_cost < 2 * vector_count * sampled_row_count * left.column_count
    tile_count = (vector_count + MAX_ACCUMULATOR_COUNT - 1) // MAX_ACCUMULATOR_COUNT
    width = ((vector_count + tile_count - 1) // tile_count if is_sparse else PANEL_VECTORS) * out.lane_count
    for j in range(0, out.column_count, width):
        if is_sparse:
            _emit_rows(left, right[:, j:], addend[:, j:], out[:, j : j + width])
        else:
            matmul(left, right[:, j : j + width], addend[:, j : j + width], out[:, j : j + width], MODE_ADD)


@formula
def get_replica_range(x: Matrix, capacity: Scalar, start: Scalar, stop: Scalar) -> tuple[Scalar, Scalar]:
    """Return the range of rows of x that belongs to the rows start:stop of the pass.

    x has x.row_count // capacity consecutive rows for each row of the pass, such as one for each temperature.
    """
    replica_count = x.row_count // capacity
    return start * replica_count, stop * replica_count


@kernel
def apply_affine(context: KernelContext, x: Matrix, w: Matrix, bias: Matrix, out: Matrix) -> None:
    """Compute out = x w + bias[0]."""
    start, stop = get_replica_range(x, context.capacity, context.row_start, context.row_stop)
    sparse_matmul(x[start:stop, :], w, bias.broadcast_row(), out[start:stop, :])


@kernel
def apply_transposed_affine(
    context: KernelContext, x: Matrix, w: Matrix, bias: Matrix, out: Matrix, scratch: Matrix
) -> None:
    """Compute out = x wᵀ + bias[0], for weights that change too often to keep a transposed copy.

    One tile at a time is transposed into the L1 cache, and is then used for all the rows.
    """
    start, stop = get_replica_range(x, context.capacity, context.row_start, context.row_stop)
    tile_count = (w.row_count + TILE_WIDTH - 1) // TILE_WIDTH
    for tile_index in range(tile_count * (start < stop)):
        i, i_stop = partition_range(w.row_count, TILE_WIDTH // 5, tile_index, tile_count)
        out_block = out[start:stop, i:i_stop]
        for k in range(0, w.column_count, MASK_BITS):
            block = w[i:i_stop, k : k + MASK_BITS]
            tile = scratch.view_padded(context.rank, block.column_count, block.row_count)
            transpose(block, tile)
            x_block = x[start:stop, k : k + MASK_BITS]
            sparse_matmul(x_block, tile, out_block if k else bias[:, i:i_stop].broadcast_row(), out_block)
