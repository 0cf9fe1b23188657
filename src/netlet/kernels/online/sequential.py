"""The row-by-row part of online SGD: the correction of the first layer, the later layers, and the loss.

Each later layer uses a transposed copy of its weights. Few units then waste no lanes, and one loop both
backpropagates the gradient and updates the weights. The copy is padded with rows of zeros to a multiple of
REDUCTION_GROUP_SIZE.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

from netlet.kernels.activations import evaluate_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.gemm import transpose
from netlet.kernels.losses import compute_row_loss
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, PanelMatrix
from netlet.kernels.reductions import REDUCTION_GROUP_SIZE, insert_lane_sums, keep_first_lanes
from netlet.kernels.tracing import formula, view
from netlet.kernels.vectors import Scalar, Vector, advance_pointer, clamp_max, fma, repeat, switch

# The rows of `LayerView.unit_buffers`.
BIAS = 0
OUTPUT = 1
DERIVATIVE = 2  # of the activation
GRAD_OUTPUT = 3
GRAD_PROPAGATED = 4  # the gradient that is multiplied by the weights for the previous layer
UPDATE = 5  # the gradient of the preactivation, times minus the learning rate
UNIT_BUFFER_COUNT = 6

# The columns of row 0 of `layer_table`. The split rule backpropagates without the activation derivative.
LOSS_CODE, SPLIT_RULE = range(2)


@view
class LayerView:
    """One layer's region of the workspace: its unit buffers, followed by its transposed weights."""

    data: Any
    input_count: Scalar
    unit_count: Scalar
    input_stride: Scalar
    unit_stride: Scalar
    activation_code: Scalar
    has_bias: Scalar

    @property
    def unit_buffers(self) -> Matrix:
        """A matrix of shape (UNIT_BUFFER_COUNT, units)."""
        return Matrix(self.data, UNIT_BUFFER_COUNT, self.unit_count, self.unit_stride, 1)

    @property
    def transposed_weights(self) -> Matrix:
        """A matrix of shape (units, inputs)."""
        data = advance_pointer(self.data, UNIT_BUFFER_COUNT * self.unit_stride)
        return Matrix(data, self.unit_count, self.input_count, self.input_stride, 1)


@formula
def _get_layer(workspace: Matrix, layer_table: Int64Matrix, index: Scalar) -> LayerView:
    """Return the layer whose fields are in row `index + 1`, where `data` is an offset into `workspace`."""
    offset, *fields = (layer_table[index + 1, j] for j in range(len(LayerView.__annotations__)))
    return LayerView(advance_pointer(workspace.data, offset), *fields)


@formula
def _compute_preactivation(layer: LayerView, previous: LayerView, j: Scalar) -> Vector:
    """Return the preactivations of the vector of units that starts at j."""
    w, previous_buffers = layer.transposed_weights, previous.unit_buffers
    group_size = min(REDUCTION_GROUP_SIZE, w.lane_count)
    zero = w.splat(0.0)

    def add_group(unit: Scalar, z: Vector) -> list[Vector]:
        def add_terms(i: Scalar, *sums: Vector) -> list[Vector]:
            return [
                i + w.lane_count,
                *(
                    fma(w.load(unit + k, i), previous_buffers.load(OUTPUT, i), total)
                    for k, total in enumerate(sums)
                ),
            ]

        _, *products = repeat(w.vectors_per_row, [j * 0, *[zero] * group_size], add_terms)
        return [unit + group_size, insert_lane_sums(z, unit - j, products)]

    group_count = (clamp_max(layer.unit_count - j, w.lane_count) + (group_size - 1)) // group_size
    return repeat(group_count, [j, zero], add_group)[1] + layer.unit_buffers.load(BIAS, j)


@formula
def _store_activation(layer: LayerView, j: Scalar, z: Vector) -> None:
    """Store f(z) and f'(z) for the vector of units that starts at j."""
    y, derivative = evaluate_activation(layer.activation_code, z)
    layer.unit_buffers.store(OUTPUT, j, keep_first_lanes(y, layer.unit_count - j, 0.0))
    layer.unit_buffers.store(DERIVATIVE, j, derivative)


@formula
def _backpropagate_and_update(layer: LayerView, previous: LayerView) -> None:
    """Set the previous layer's GRAD_OUTPUT to Σ GRAD_PROPAGATED[u] w[u], and add UPDATE[u] x to each w[u].

    u ranges over the layer's units, and x is the previous layer's OUTPUT.
    """
    w, buffers, previous_buffers = layer.transposed_weights, layer.unit_buffers, previous.unit_buffers
    group_size = REDUCTION_GROUP_SIZE

    def visit_group(unit: Scalar) -> list[Scalar]:
        gradients = [w.splat(buffers[GRAD_PROPAGATED, unit + k]) for k in range(group_size)]
        updates = [w.splat(buffers[UPDATE, unit + k]) for k in range(group_size)]

        def visit_inputs(i: Scalar) -> list[Scalar]:
            rows = [w.load(unit + k, i) for k in range(group_size)]
            x = previous_buffers.load(OUTPUT, i)
            pair_sums = [
                fma(rows[k], gradients[k], rows[k + 1] * gradients[k + 1]) for k in range(0, group_size, 2)
            ]
            group_sum = reduce(operator.add, pair_sums)
            # The group that is visited first overwrites the gradient, and the others add to it.
            cases = [lambda: [group_sum], lambda: [group_sum + previous_buffers.load(GRAD_OUTPUT, i)]]
            previous_buffers.store(GRAD_OUTPUT, i, *switch(last_group_start - unit, cases))
            for k, row in enumerate(rows):
                w.store(unit + k, i, fma(x, updates[k], row))
            return [i + w.lane_count]

        repeat(w.vectors_per_row, [unit * 0], visit_inputs)
        return [unit - group_size]

    # Groups are visited in reverse, starting with the rows that the forward pass left in the cache.
    last_group_start = (w.row_count - 1) & -group_size
    repeat(last_group_start // group_size + 1, [last_group_start], visit_group)


@kernel
def train_rows(
    context: KernelContext,
    z: Matrix,
    gram: Matrix,
    targets: Matrix,
    sample_weights: Matrix,
    losses: Matrix,
    learning_rates: Float64Matrix,
    workspace: Matrix,
    layer_table: Int64Matrix,
) -> None:
    """Take one SGD step for each row t of the block, and replace z[t] by Δ[t] (see `first_layer`)."""
    layer_count = layer_table.row_count - 1
    loss_code, uses_split_rule = layer_table[0, LOSS_CODE], layer_table[0, SPLIT_RULE]
    for t in range(context.row_count * (context.rank == 0)):
        # The forward pass.
        layer = previous = _get_layer(workspace, layer_table, 0)
        for index in range(layer_count):
            previous, layer = layer, _get_layer(workspace, layer_table, index)
            for j in range(0, layer.unit_count, z.lane_count):
                if index:
                    preactivation = _compute_preactivation(layer, previous, j)
                else:
                    preactivation = z.load(t, j)
                    for s in range(t):
                        preactivation = fma(z.load(s, j), gram[t, s], preactivation)
                    z.prefetch(t + 1, j)
                _store_activation(layer, j, preactivation)

        y, grad_output = layer.unit_buffers[OUTPUT:, :], layer.unit_buffers[GRAD_OUTPUT:, :]
        row_loss = compute_row_loss(y, targets, t, loss_code, context.loss_parameter, grad_output, 1.0)
        losses[0, t] = row_loss * sample_weights[0, t]
        rate = learning_rates[0, min(context.run_step + t, learning_rates.column_count - 1)]
        step = z.splat(-rate * sample_weights[0, t])

        # The backward pass.
        for index in range(layer_count - 1, 0, -1):
            buffers = layer.unit_buffers
            previous = _get_layer(workspace, layer_table, index - 1)
            bias_step = step * layer.has_bias
            for j in range(0, layer.unit_count, z.lane_count):
                grad_preactivation = buffers.load(GRAD_OUTPUT, j) * buffers.load(DERIVATIVE, j)
                propagated = buffers.load(GRAD_OUTPUT, j) if uses_split_rule else grad_preactivation
                buffers.store(GRAD_PROPAGATED, j, propagated)
                buffers.store(UPDATE, j, grad_preactivation * step)
                buffers.store(BIAS, j, fma(grad_preactivation, bias_step, buffers.load(BIAS, j)))
            _backpropagate_and_update(layer, previous)
            layer = previous
        buffers = layer.unit_buffers
        for j in range(0, layer.unit_count, z.lane_count):
            z.store(t, j, buffers.load(GRAD_OUTPUT, j) * (buffers.load(DERIVATIVE, j) * step))


@kernel
def copy_parameters(
    context: KernelContext,
    w: PanelMatrix,
    b: Matrix,
    workspace: Matrix,
    layer_table: Int64Matrix,
    index: int,
    is_write_back: int,
) -> None:
    """Copy w and b of layer `index` into `workspace` in a run's first pass, or back in its last pass."""
    if context.rank or not (context.ends_run if is_write_back else context.run_step == 0):
        return
    layer = _get_layer(workspace, layer_table, index)
    buffers = layer.unit_buffers
    j = 0
    while j < w.column_count:
        panel = w.get_panel(j, w.column_count)
        panel_copy = layer.transposed_weights[j : j + panel.column_count, :]
        transpose(panel_copy if is_write_back else panel, panel if is_write_back else panel_copy)
        j += panel.column_count
    source, destination = (buffers, b) if is_write_back else (b, buffers)
    for j in range(0, w.column_count * b.row_count, b.lane_count):
        destination.store(BIAS, j, source.load(BIAS, j))
