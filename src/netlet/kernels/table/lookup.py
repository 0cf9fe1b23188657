"""Feature embeddings: each feature looks up its values in a separate range of rows of one embedding table.

A category selects a row, and a number interpolates linearly between the rows of the two surrounding knots.
The row after a feature's last knot or category represents a missing value. Each feature's embedding is
multiplied by a gate. A feature whose gate is exactly 0 is masked: its outputs are 0, and the kernels skip it.
"""

from __future__ import annotations

from netlet.kernels.activations import VectorPair
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.gemm import MODE_ADD, matmul
from netlet.kernels.matrix import Float64Bits, Int64Matrix, Matrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    clamp_max,
    clamp_min,
    fma,
    reinterpret,
    repeat,
    select,
    splat,
    sum_lanes,
    switch,
)

# The columns of `layout`, which has one row for each feature.
TABLE_START = 0  # the feature's first row in the table
SIZE = 1  # its number of knots or categories
IS_NUMERIC = 2
OUTPUT_START = 3
OUTPUT_WIDTH = 4
# In training, the feature's rows are a fixed basis times learned coefficients.
BASIS_START = 5  # its first row in `basis`
COEFFICIENT_START = 6  # its first row in `coefficients`
TERM_COUNT = 7  # its number of basis functions; if 0, each table row has separate coefficients


@formula
def _find_table_rows(x: Vector, knots: Matrix, start: Scalar, size: Scalar, is_numeric: Scalar) -> VectorPair:
    """Return each lane's row within the feature, and the interpolation weight of the next row.

    The row is between 0 and `size` for any x and any knots. Comparing a vector of values with every knot is
    faster than a binary search for each value.
    """

    def find_category() -> VectorPair:
        return select((x >= 0.0) & (x < size), x, size), splat(0.0, x)

    def find_interval() -> VectorPair:
        def compare_knot(k: Scalar, row: Vector, lower: Vector, upper: Vector) -> list[Vector]:
            is_past_knot = x >= knots[0, k]
            lower = select(is_past_knot, knots[0, k], lower)
            upper = select(is_past_knot, knots[0, k + 1], upper)
            return [k + 1, select(is_past_knot, row + 1.0, row), lower, upper]

        initial = [start, *(splat(number, x) for number in (-1.0, knots[0, start], knots[0, start + 1]))]
        _, row, lower, upper = repeat(size - 1, initial, compare_knot)
        fraction = clamp_max(clamp_min((x - lower) / (upper - lower), 0.0), 1.0)
        is_present = x == x  # false for NaN
        return select(is_present, clamp_min(row, 0.0), size), select(is_present, fraction, 0.0)

    return switch(is_numeric, [find_category, find_interval])


@kernel
def embed_features(
    context: KernelContext,
    x: Matrix,
    layout: Int64Matrix,
    knots: Matrix,
    table: Matrix,
    gates: Matrix,
    table_rows: Matrix,
    fractions: Matrix,
    y: Matrix,
) -> None:
    """Compute y = gate ((1 - fraction) table[row] + fraction table[row + 1]) for each feature.

    `table_rows` and `fractions` are (features, capacity), and are kept for the backward pass. Full vectors
    are stored, and each feature overwrites the previous one's surplus lanes, so y needs extra padding.
    """
    start, stop = context.row_start, context.row_stop
    task_table_rows, task_fractions = table_rows[:, :stop], fractions[:, :stop]
    for i in range(start, stop):  # `fractions` first holds the transposed input
        for feature in range(layout.row_count):
            fractions[feature, i] = x[i, feature]
    for feature in range(layout.row_count):
        table_start, size = layout[feature, TABLE_START], layout[feature, SIZE]
        output_start = layout[feature, OUTPUT_START]
        gate = y.splat(gates[0, feature])
        if not gates[0, feature]:
            for j in range(0, layout[feature, OUTPUT_WIDTH], y.lane_count):
                for i in range(start, stop):
                    y.store(i, output_start + j, gate)
            continue
        for i in range(start, stop, y.lane_count):
            values = task_fractions.load_masked(feature, i, gate)
            row, fraction = _find_table_rows(values, knots, table_start, size, layout[feature, IS_NUMERIC])
            task_table_rows.store_masked(feature, i, row)
            task_fractions.store_masked(feature, i, fraction)
        for j in range(0, layout[feature, OUTPUT_WIDTH], y.lane_count):
            for i in range(start, stop):
                k = int(table_rows[feature, i])
                lower = table.load(table_start + k, j)
                upper = table.load(table_start + min(k + 1, size), j)
                y.store(i, output_start + j, fma(upper - lower, fractions[feature, i], lower) * gate)


@kernel
def compute_table(
    context: KernelContext,
    layout: Int64Matrix,
    basis: Matrix,
    coefficients: Matrix,
    initial_table: Matrix,
    gates: Matrix,
    table: Matrix,
) -> None:
    """Compute table = initial_table + basis @ coefficients, for each feature that is not masked."""
    start, stop = partition_range(layout.row_count, 1, context.rank, context.thread_count)
    for feature in range(start, stop):
        if not gates[0, feature]:
            continue
        table_start, row_count = layout[feature, TABLE_START], layout[feature, SIZE] + 1
        term_count = layout[feature, TERM_COUNT]
        feature_basis = basis[layout[feature, BASIS_START] :, :term_count]
        coefficient_start = layout[feature, COEFFICIENT_START]
        for j in range(0, layout[feature, OUTPUT_WIDTH], table.lane_count):
            out = table[table_start : table_start + row_count, j : j + table.lane_count]
            if term_count:
                matmul(
                    feature_basis,
                    coefficients[coefficient_start:, j:],
                    initial_table[table_start:, j:],
                    out,
                    MODE_ADD,
                )
            else:
                for k in range(row_count):
                    initial = initial_table.load(table_start + k, j)
                    out.store(k, 0, initial + coefficients.load(coefficient_start + k, j))


@kernel
def compute_table_gradient(
    context: KernelContext,
    layout: Int64Matrix,
    table_rows: Matrix,
    fractions: Matrix,
    gates: Matrix,
    grad_output: Matrix,
    grad_table: Matrix,
) -> None:
    """Scatter-add `grad_output` into `grad_table`, the gradient with respect to the gated table.

    Lanes past a feature's output width hold unspecified values.
    """
    start, stop = partition_range(layout.row_count, 1, context.rank, context.thread_count)
    for feature in range(start, stop):
        if not gates[0, feature]:
            continue
        table_start, output_start = layout[feature, TABLE_START], layout[feature, OUTPUT_START]
        is_numeric = layout[feature, IS_NUMERIC]
        missing_row = table_start + layout[feature, SIZE]
        for j in range(0, layout[feature, OUTPUT_WIDTH], grad_table.lane_count):
            for row in range(table_start, missing_row + 1):
                grad_table.store(row, j, grad_table.splat(0.0))
            for i in range(context.row_count):
                row = table_start + int(table_rows[feature, i])
                gradient = grad_output.load(i, output_start + j)
                if is_numeric and row < missing_row:
                    upper_gradient = gradient * fractions[feature, i]
                    grad_table.store(row + 1, j, grad_table.load(row + 1, j) + upper_gradient)
                    gradient = gradient - upper_gradient
                grad_table.store(row, j, grad_table.load(row, j) + gradient)


@kernel
def compute_parameter_gradients(
    context: KernelContext,
    layout: Int64Matrix,
    basis: Matrix,
    table: Matrix,
    grad_table: Matrix,
    coefficients: Matrix,
    gates: Matrix,
    ridge: Float64Bits,
    lasso: Float64Bits,
) -> None:
    """Compute the gradients of loss + ridge / 2 Σ coefficient² + lasso Σ |gate| for coefficients and gates.

    The batch must fit in one pass. A gate of exactly 0 gets no gradient, so its feature stays masked.
    """
    grad_coefficients = coefficients.offset_by(GRADIENT * context.buffer_stride)
    start, stop = partition_range(layout.row_count, 1, context.rank, context.thread_count)
    for feature in range(start, stop):
        table_start, row_count = layout[feature, TABLE_START], layout[feature, SIZE] + 1
        term_count = layout[feature, TERM_COUNT]
        feature_basis = basis[layout[feature, BASIS_START] :, :term_count]
        coefficient_start = layout[feature, COEFFICIENT_START]
        grad_rows = grad_table[table_start:, : layout[feature, OUTPUT_WIDTH]]
        gate, grad_gate = gates[0, feature], table.splat(0.0)
        for j in range(0, grad_rows.column_count, table.lane_count):
            for k in range(row_count if gate else 0):
                gradient = grad_rows.load_masked(k, j, grad_gate)
                grad_gate = fma(gradient, table.load(table_start + k, j), grad_gate)
                grad_rows.store(k, j, gradient * gate)
            coefficient_stop = coefficient_start + (term_count or row_count)
            out = grad_coefficients[coefficient_start:coefficient_stop, j : j + table.lane_count]
            for k in range(out.row_count):
                grad_ridge = coefficients.load(coefficient_start + k, j) * reinterpret(ridge)
                out.store(k, 0, grad_ridge if term_count or not gate else grad_ridge + grad_rows.load(k, j))
            if term_count and gate:
                matmul(feature_basis[:row_count, :].T, grad_rows[:, j:], out, out, MODE_ADD)
        grad_lasso = reinterpret(lasso) if gate > 0 else -reinterpret(lasso)
        penalized_grad_gate = sum_lanes(grad_gate) + grad_lasso if gate else 0.0
        gates.offset_by(GRADIENT * context.buffer_stride)[0, feature] = penalized_grad_gate
