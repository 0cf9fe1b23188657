"""Online SGD for networks in which every layer fits in one SIMD vector.

Their speed is limited by the dependency chain from one row to the next. So the weights are updated in place,
and the gradient stays in a register.
"""

from __future__ import annotations

from netlet.kernels.activations import evaluate_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.losses import evaluate_elementwise_loss
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix
from netlet.kernels.online.sequential import LOSS_CODE, SPLIT_RULE
from netlet.kernels.reductions import REDUCTION_GROUP_SIZE, insert_lane_sums, keep_first_lanes
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, Vector, clamp_max, fma, repeat, sum_lanes

# The columns of `layer_table`. The first two are row indices into `parameters`, which is one vector wide.
WEIGHT_ROW, BIAS_ROW, INPUT_COUNT, UNIT_COUNT, ACTIVATION_CODE, HAS_BIAS = range(6)


@formula
def _backpropagate_gradient(w: Matrix, gradient: Vector) -> Vector:
    """Return w[i]·gradient in each lane i. Lanes past the last row of w hold unspecified finite values."""
    group_size = min(REDUCTION_GROUP_SIZE, w.lane_count)

    def add_group(i: Scalar, grad_input: Vector) -> list[Vector]:
        products = [w.load(clamp_max(i + k, w.row_count - 1), 0) * gradient for k in range(group_size)]
        return [i + group_size, insert_lane_sums(grad_input, i, products)]

    group_count = (w.row_count + (group_size - 1)) // group_size
    return repeat(group_count, [w.row_count * 0, w.splat(0.0)], add_group)[1]


@kernel
def train_rows(
    context: KernelContext,
    x: Matrix,
    parameters: Matrix,
    targets: Matrix,
    sample_weights: Matrix,
    losses: Matrix,
    learning_rates: Float64Matrix,
    workspace: Matrix,
    layer_table: Int64Matrix,
) -> None:
    """Take one SGD step for each row of x.

    Row 0 of `layer_table` holds LOSS_CODE and SPLIT_RULE, and row k describes layer k. Rows 2 k and 2 k + 1
    of `workspace` hold the output and the activation derivative of layer k, where layer 0 is the input.
    """
    zero = x.splat(0.0)
    loss_code, uses_split_rule = layer_table[0, LOSS_CODE], layer_table[0, SPLIT_RULE]
    for t in range(context.row_count * (context.rank == 0)):
        # The forward pass.
        y = x.load(t, 0)
        workspace.store(0, 0, y)
        for layer in range(1, layer_table.row_count):
            w = parameters[layer_table[layer, WEIGHT_ROW] :, :]
            z = parameters.load(layer_table[layer, BIAS_ROW], 0) if layer_table[layer, HAS_BIAS] else zero
            for i in range(layer_table[layer, INPUT_COUNT]):
                z = fma(w.load(i, 0), workspace[2 * layer - 2, i], z)
            y, derivative = evaluate_activation(layer_table[layer, ACTIVATION_CODE], z)
            workspace.store(2 * layer, 0, y)
            workspace.store(
                2 * layer + 1, 0, keep_first_lanes(derivative, layer_table[layer, UNIT_COUNT], zero)
            )

        term, gradient = evaluate_elementwise_loss(loss_code, y, targets.load(t, 0), context.loss_parameter)
        losses[0, t] = sum_lanes(keep_first_lanes(term, targets.column_count, zero)) * sample_weights[0, t]
        rate = learning_rates[0, min(context.run_step + t, learning_rates.column_count - 1)]
        step = zero - rate * sample_weights[0, t]

        # The backward pass.
        for layer in range(layer_table.row_count - 1, 0, -1):
            w = parameters[layer_table[layer, WEIGHT_ROW] :, :][: layer_table[layer, INPUT_COUNT], :]
            derivative = workspace.load(2 * layer + 1, 0)
            update = gradient * (derivative * step)
            if layer > 1:
                gradient = _backpropagate_gradient(w, gradient if uses_split_rule else gradient * derivative)
            for i in range(w.row_count):
                w.store(i, 0, fma(update, workspace[2 * layer - 2, i], w.load(i, 0)))
            if layer_table[layer, HAS_BIAS]:
                bias_row = layer_table[layer, BIAS_ROW]
                parameters.store(bias_row, 0, parameters.load(bias_row, 0) + update)
