"""Operations between one row of data and the weights w, which are (units, inputs).

A row consists of its values x (1, n) and, if it is sparse, their `column_indices` (1, n). For a dense row,
`column_indices` has no rows. Dense rows are vectorized along the inputs, so the rows of w must be padded.
Sparse rows are vectorized along the units, so the columns of w must be contiguous.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.matrix import Float64Bits, Int32Matrix, Matrix
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    clamp_max,
    clamp_min,
    fma,
    if_then,
    reinterpret,
    repeat,
    select,
    sum_lanes,
)

_UNIT_GROUP_SIZE = 4  # units that are scored together, which hides latency and reuses each load of x


@formula
def copy_row(source: Matrix, prefetch_row: Matrix, x: Matrix) -> None:
    """Copy the first row of `source` to x, converting its dtype, and prefetch `prefetch_row`."""

    def copy_vector(j: Scalar) -> list[Scalar]:
        prefetch_row.prefetch(0, j)
        x.store(0, j, source.load_strided(0, j, x.splat(0.0)))
        return [j + x.lane_count]

    prefetch_row.prefetch(0, prefetch_row.column_count - 1)
    with if_then(source.column_count > 0):
        repeat((source.column_count + (x.lane_count - 1)) // x.lane_count, [x.row_count * 0], copy_vector)


def _score_unit_group(x: Matrix, w: Matrix, first_unit: Scalar, scores: Matrix, group_size: int) -> None:
    def add_terms(j: Scalar, *sums: Vector) -> list[Vector]:
        return [
            j + x.lane_count,
            *(fma(x.load(0, j), w.load(first_unit + i, j), total) for i, total in enumerate(sums)),
        ]

    _, *sums = repeat(x.vectors_per_row, [first_unit * 0, *[x.splat(0.0)] * group_size], add_terms)
    for i, total in enumerate(sums):
        scores[0, first_unit + i] = sum_lanes(total)


@formula
def compute_dense_scores(x: Matrix, w: Matrix, scores: Matrix) -> None:
    """Compute scores (1, units) = x wᵀ for a dense row. The summation order is the same for every unit."""

    def score_groups(first_unit: Scalar, group_size: int) -> Scalar:
        """Score as many full groups as there are from `first_unit` on, and return the next unit."""

        def score_group(unit: Scalar) -> list[Scalar]:
            _score_unit_group(x, w, unit, scores, group_size)
            return [unit + group_size]

        group_count = (w.row_count - first_unit) // group_size
        with if_then(group_count > 0):
            repeat(group_count, [first_unit], score_group)
        return first_unit + group_count * group_size

    next_unit = score_groups(w.row_count * 0, _UNIT_GROUP_SIZE)
    score_groups(next_unit, 1)


@kernel
def compute_sparse_scores(x: Matrix, column_indices: Int32Matrix, w: Matrix, scores: Matrix) -> None:
    """Compute scores (1, units) = x wᵀ for a sparse row, with the same rounding as SciPy's product."""
    if w.row_count == 1:  # a vector load for one value would often touch two cache lines
        score = 0.0
        for j in range(x.column_count):
            score += w[0, column_indices[0, j]] * x[0, j]
        scores[0, 0] = score
        return
    for k in range(0, w.row_count, w.lane_count):
        sums = w.splat(0.0)
        for j in range(x.column_count):
            sums += w.T.load_masked(column_indices[0, j], k, sums) * x[0, j]
        scores.store_masked(0, k, sums)


@kernel
def add_scaled_row(x: Matrix, column_indices: Int32Matrix, w: Matrix, unit: int, factor: Float64Bits) -> None:
    """Compute w[unit] += factor * x."""
    if column_indices.row_count:
        for j in range(x.column_count):
            w[unit, column_indices[0, j]] += reinterpret(factor) * x[0, j]
    else:
        for j in range(0, x.column_count, x.lane_count):
            w.store(unit, j, w.load(unit, j) + x.load(0, j) * reinterpret(factor))


@formula
def _shrink_weight(
    w: Vector, applied_penalty: Vector, x: Vector, total_penalty: Scalar, scale: Scalar
) -> tuple[Vector, Vector]:
    """Where x is nonzero, shrink the weight scale * w by its outstanding L1 penalty, without crossing zero.

    Return the new w and the new `applied_penalty`.
    """
    if_positive = clamp_min(w - (applied_penalty + total_penalty) * (1.0 / scale), 0.0)
    if_negative = clamp_max(w - (applied_penalty - total_penalty) * (1.0 / scale), 0.0)
    new_w = select((w != 0.0) & (x != 0.0), select(w > 0.0, if_positive, if_negative), w)
    return new_w, applied_penalty + (new_w - w) * scale


@kernel
def apply_l1_penalty(
    x: Matrix,
    column_indices: Int32Matrix,
    w: Matrix,
    applied_penalties: Matrix,
    weight_sums: Matrix,
    total_penalty: Float64Bits,
    scale: Float64Bits,
    scale_sum: Float64Bits,
) -> None:
    """Apply the cumulative L1 penalty (Tsuruoka, Tsujii and Ananiadou, 2009) where x is nonzero.

    `total_penalty` is the penalty that each weight has incurred so far, and `applied_penalties` holds the
    signed change that each has received. The `update` module defines `weight_sums`, `scale` and `scale_sum`.
    """
    penalty, weight_scale = reinterpret(total_penalty), reinterpret(scale)
    if column_indices.row_count:
        for j in range(x.column_count):
            column = column_indices[0, j]
            for k in range(w.row_count):
                old_weight = w[k, column]
                w[k, column], applied_penalties[k, column] = _shrink_weight(
                    old_weight, applied_penalties[k, column], x[0, j], penalty, weight_scale
                )
                if weight_sums.row_count:
                    weight_sums[k, column] -= (w[k, column] - old_weight) * reinterpret(scale_sum)
    else:
        for k in range(w.row_count):
            for j in range(0, x.column_count, x.lane_count):
                old_weights = w.load(k, j)
                new_weights, applied = _shrink_weight(
                    old_weights, applied_penalties.load(k, j), x.load(0, j), penalty, weight_scale
                )
                w.store(k, j, new_weights)
                applied_penalties.store(k, j, applied)
                if weight_sums.row_count:
                    correction = (new_weights - old_weights) * reinterpret(scale_sum)
                    weight_sums.store(k, j, weight_sums.load(k, j) - correction)
