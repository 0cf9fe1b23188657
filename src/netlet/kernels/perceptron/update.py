"""The perceptron learning rule, applied row by row.

For two classes there is one unit, which predicts class 1 if w·x + b ≥ 0. For more classes there is one unit
for each, and the highest score is predicted. After a misclassification, x is added to the weights of the true
class and subtracted from those of the predicted class.

The cost of a row must be proportional to its number of entries. So the L2 penalty shrinks a scalar `scale`
that multiplies w, and the sum for weight averaging is updated lazily, with scale_sum = Σ scale:

    Σ scale w = scale_sum w - Σ (scale_sum at each change of w) (that change)

Sparse data is in CSR format: `data`, `row_starts` and `column_indices` are each (1, n). For dense data,
`row_starts` has one element, and `column_indices` has no rows.
"""

from __future__ import annotations

from netlet.kernels.compiler import entry_point, kernel
from netlet.kernels.matrix import Float64Bits, Int32Matrix, Int64Matrix, Matrix, SourceMatrix
from netlet.kernels.perceptron.row_operations import (
    add_scaled_row,
    apply_l1_penalty,
    compute_dense_scores,
    compute_sparse_scores,
    copy_row,
)
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, reinterpret, select

# The columns of the one-row matrix `state`: hyperparameters, followed by counters that `train_rows` updates.
STATE_FIELDS = range(10)
BIAS_INPUT = 0  # 1 to fit an intercept, and otherwise 0
L2_DECAY = 1  # multiplies the weights after each row
L1_STEP = 2  # the L1 penalty for each row
AVERAGE_START = 3  # the value of PROCESSED_COUNT at which averaging starts
PROCESSED_COUNT = 4  # rows
AVERAGED_COUNT = 5  # rows
TOTAL_L1_PENALTY = 6
ERROR_COUNT = 7
LOSS_SUM = 8  # weighted by the step sizes
STEP_SIZE_SUM = 9

_PREFETCH_DISTANCE = 8  # in rows
_MIN_SCALE = 1e-3  # with a smaller scale, the average would lose precision


@formula
def _get_row(data: Matrix, row_starts: Matrix, i: Scalar) -> Matrix:
    """Return row i of a dense matrix, or the values or column indices of row i of a CSR matrix."""
    is_sparse = row_starts.column_count > 1
    start = row_starts[0, select(is_sparse, i, 0)]
    stop = row_starts[0, select(is_sparse, i + 1, 0)]
    row = data.offset_by(select(is_sparse, start, i * data.row_stride))
    length = select(is_sparse, stop - start, data.column_count)
    return Matrix(row.data, data.row_count, length, data.row_stride, data.column_stride)


@kernel
def _apply_scale(w: Matrix, weight_sums: Matrix, scale: Float64Bits, scale_sum: Float64Bits) -> None:
    """Apply the deferred updates: add scale_sum * w to `weight_sums`, and multiply w by `scale`."""
    if w.column_stride != 1:
        w, weight_sums = w.T, weight_sums.T
    for i in range(w.row_count):
        for j in range(w.column_count):
            if weight_sums.row_count:
                weight_sums[i, j] += reinterpret(scale_sum) * w[i, j]
            w[i, j] *= reinterpret(scale)


@entry_point
def train_rows(
    data: SourceMatrix,
    row_starts: Int64Matrix,
    column_indices: Int32Matrix,
    labels: Int64Matrix,
    step_sizes: Matrix,
    row_indices: Int64Matrix,
    w: Matrix,
    weight_sums: Matrix,
    applied_penalties: Matrix,
    b: Matrix,
    scratch: Matrix,
    state: Matrix,
) -> None:
    """Apply the learning rule to the rows at `row_indices`, in order.

    `labels` and `step_sizes` are (1, rows). b is (2, units): the intercepts, and their sums for averaging.
    `weight_sums` has rows only with averaging, and `applied_penalties` only with an L1 penalty.
    """
    scores = scratch[1:, :]
    scale, scale_sum = 1.0, 0.0
    last_position = row_indices.column_count - 1
    for position in range(row_indices.column_count):
        i = row_indices[0, position]
        prefetch_index = row_indices[0, min(position + _PREFETCH_DISTANCE, last_position)]
        distant_index = row_indices[0, min(position + 2 * _PREFETCH_DISTANCE, last_position)]
        row_starts.prefetch(0, distant_index * (column_indices.row_count > 0))
        labels.prefetch(0, prefetch_index)
        step_sizes.prefetch(0, prefetch_index)
        source, columns = _get_row(data, row_starts, i), _get_row(column_indices, row_starts, i)
        x = scratch[:1, : source.column_count]
        copy_row(source, _get_row(data, row_starts, prefetch_index), x)
        if columns.row_count:
            prefetch_columns = _get_row(column_indices, row_starts, prefetch_index)
            for j in range(0, prefetch_columns.column_count + columns.lane_count, columns.lane_count):
                prefetch_columns.prefetch(0, j)
            compute_sparse_scores(x, columns, w, scores)
        else:
            compute_dense_scores(x, w, scores)

        # With one unit, class 0 has the implicit unit -1, whose score is 0 and which loses a tie.
        true_unit = labels[0, i] - (w.row_count == 1)
        predicted_unit, max_score = 0, scale * scores[0, 0] + b[0, 0]
        loss = max_score - max_score  # NaN if a score has overflowed
        for k in range(1, w.row_count):
            score = scale * scores[0, k] + b[0, k]
            loss += score - score
            predicted_unit = select(score > max_score, k, predicted_unit)
            max_score = select(score > max_score, score, max_score)
        if w.row_count == 1 and max_score < 0.0:
            predicted_unit, max_score = -1, 0.0
        if predicted_unit != true_unit:
            state[0, ERROR_COUNT] += 1.0
            loss += max_score - (scale * scores[0, true_unit] + b[0, true_unit] if true_unit >= 0 else 0.0)
        state[0, LOSS_SUM] += loss * step_sizes[0, i]
        state[0, STEP_SIZE_SUM] += step_sizes[0, i]

        scale *= state[0, L2_DECAY]
        if scale < _MIN_SCALE:
            _apply_scale(w, weight_sums, reinterpret(scale), reinterpret(scale_sum))
            scale, scale_sum = 1.0, 0.0
        if predicted_unit != true_unit:
            for is_predicted in range(2):
                k, step = (
                    (predicted_unit, -step_sizes[0, i]) if is_predicted else (true_unit, step_sizes[0, i])
                )
                if k >= 0:
                    b[0, k] += step * state[0, BIAS_INPUT]
                    add_scaled_row(x, columns, w, k, reinterpret(step / scale))
                    if weight_sums.row_count:
                        add_scaled_row(x, columns, weight_sums, k, reinterpret(-scale_sum * step / scale))
        if applied_penalties.row_count:
            state[0, TOTAL_L1_PENALTY] += state[0, L1_STEP]
            total_penalty = reinterpret(state[0, TOTAL_L1_PENALTY])
            apply_l1_penalty(
                x,
                columns,
                w,
                applied_penalties,
                weight_sums,
                total_penalty,
                reinterpret(scale),
                reinterpret(scale_sum),
            )

        state[0, PROCESSED_COUNT] += 1.0
        if weight_sums.row_count and state[0, PROCESSED_COUNT] >= state[0, AVERAGE_START]:
            state[0, AVERAGED_COUNT] += 1.0
            scale_sum += scale
            for k in range(w.row_count):
                b[1, k] += b[0, k]
    if scale != 1.0 or scale_sum != 0.0:
        _apply_scale(w, weight_sums, reinterpret(scale), reinterpret(scale_sum))


@entry_point
def compute_scores(
    data: SourceMatrix,
    row_starts: Int64Matrix,
    column_indices: Int32Matrix,
    first_row: int,
    w: Matrix,
    scratch: Matrix,
    out: Matrix,
) -> None:
    """Compute out = data[first_row:] wᵀ with the rounding of `train_rows`, so that both classify alike."""
    for i in range(out.row_count):
        source = _get_row(data, row_starts, first_row + i)
        x = scratch[:1, : source.column_count]
        prefetch_index = first_row + min(i + _PREFETCH_DISTANCE, out.row_count - 1)
        copy_row(source, _get_row(data, row_starts, prefetch_index), x)
        if column_indices.row_count:
            compute_sparse_scores(x, _get_row(column_indices, row_starts, first_row + i), w, out[i:, :])
        else:
            compute_dense_scores(x, w, out[i:, :])
