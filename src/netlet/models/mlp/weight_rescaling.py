"""Conversion of an MLP's weights between scalings of its inputs and targets, without changing predictions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from netlet.errors import InputError
from netlet.kernels.mlp.scaling import CENTER, FACTOR
from netlet.kernels.optimizers import WEIGHTS
from netlet.models.mlp.model import MLPModel
from netlet.network.layers.normalization import BatchNorm
from netlet.utils.typing import Array

_IDENTITY_TABLE = np.array([[0.0], [1.0]])  # a center of 0 and a factor of 1


def rescale_inputs(model: MLPModel, table: Array, is_unseen: Array | None) -> None:
    """Set the input scaling to `table`, and compensate in the first layer.

    The weights of the columns in the mask `is_unseen` are never enlarged.
    """
    weights, scaler = model.network_state.weights, model.input_scaler
    W_block, b_block = model.network_state.parameter_slices[:2]
    ratio = scaler.factor / table[FACTOR]
    if is_unseen is not None:
        np.minimum(ratio, 1, out=ratio, where=is_unseen)
    W = W_block.read(weights) * ratio[:, None]
    W_block.write(weights, W)
    center_shift = (table[CENTER] - scaler.center) * table[FACTOR]
    b_block.write(weights, b_block.read(weights) + _multiply_vector_matrix(center_shift, W))
    scaler.set_table(table)


def rescale_targets(model: MLPModel, table: Array) -> None:
    """Set the target scaling to `table`, and compensate in the output layer."""
    weights, blocks = model.network_state.weights, model.network_state.parameter_slices[-2:]
    W, b = (block.read(weights) for block in blocks)
    for block, array in zip(
        blocks, _rescale_output_layer(model, W, b, model.target_scaler.table, table), strict=True
    ):
        block.write(weights, array)
    model.target_scaler.set_table(table)


def _rescale_output_layer(
    model: MLPModel, W: Array, b: Array, old_table: Array, new_table: Array
) -> tuple[Array, Array]:
    """Return the output layer that predicts with `new_table` what (W, b) predicts with `old_table`."""
    ratio = new_table[FACTOR] / old_table[FACTOR]
    if model.architecture.output_activation == "exp":
        return W, b + np.log(ratio)
    return W * ratio, b * ratio + (old_table[CENTER] - new_table[CENTER]) * new_table[FACTOR]


def compute_unscaled_weights(model: MLPModel) -> tuple[list[Array], list[Array]]:
    """Return the layers' matrices and biases, with the scalers and batch normalization folded in."""
    arrays, matrices, biases = iter(model.network_state.read_buffer(WEIGHTS)), [], []
    layer_count = len(model.architecture.layer_sizes) - 1
    for index in range(layer_count):
        W, b = next(arrays), next(arrays)
        if index < layer_count - 1 and model.architecture.batch_norm:
            scale, shift, mean, variance = (next(arrays).astype(float) for _ in range(4))
            gain = scale / np.sqrt(variance + BatchNorm.epsilon)
            W, b = W * gain, (b - mean) * gain + shift
        matrices.append(W)
        biases.append(b)
    if model.input_scaler.is_active:
        matrices[0] = matrices[0] * model.input_scaler.factor[:, None]
        biases[0] = biases[0] - _multiply_vector_matrix(model.input_scaler.center, matrices[0])
    if model.target_scaler.is_active:
        matrices[-1], biases[-1] = _rescale_output_layer(
            model, matrices[-1], biases[-1], model.target_scaler.table, _IDENTITY_TABLE
        )
    dtype = float if model.input_scaler.needs_float64 or model.target_scaler.needs_float64 else model.dtype
    return [W.astype(dtype, copy=False) for W in matrices], [b.astype(dtype, copy=False) for b in biases]


def set_unscaled_weights(model: MLPModel, matrices: Sequence[Array], biases: Sequence[Array]) -> None:
    """Set the weights from arrays in the form of `compute_unscaled_weights`. Shapes are not validated."""
    matrices, biases, old_arrays = list(matrices), list(biases), model.network_state.read_buffer(WEIGHTS)
    arrays: list[Array] = []
    matrices[-1], biases[-1] = _rescale_output_layer(
        model, matrices[-1], biases[-1], _IDENTITY_TABLE, model.target_scaler.table
    )
    biases[0] = biases[0] + _multiply_vector_matrix(model.input_scaler.center, matrices[0])
    matrices[0] = matrices[0] / model.input_scaler.factor[:, None]
    for W, b in zip(matrices, biases, strict=True):
        arrays += W, b
        if model.architecture.batch_norm and len(arrays) < len(old_arrays):  # make it the identity
            scale, shift = old_arrays[len(arrays) : len(arrays) + 2]
            arrays += np.sqrt(scale**2 + BatchNorm.epsilon), shift, shift, scale**2
    model.network_state.write_buffer(WEIGHTS, arrays)
    model.training_state.has_edited_weights, model.training_state.is_output_frozen = True, False
    model.last_weights = None


def _multiply_vector_matrix(x: Array, W: Array) -> Array:
    """Return x @ W without BLAS, whose rounding depends on its thread count."""
    product: Array = np.einsum("i,ij->j", x, W)
    return product


def infer_layer_sizes(matrices: Sequence[Array], biases: Sequence[Array]) -> tuple[int, ...]:
    """Return the layer sizes that these weights imply, or raise `InputError` if their shapes conflict."""
    shapes = [W.shape for W in matrices]
    sizes = (*shapes[0][:1], *(b.size for b in biases)) if shapes else ()
    if not shapes or shapes != list(pairwise(sizes)) or any(b.ndim != 1 for b in biases):
        bias_shapes = [b.shape for b in biases]
        raise InputError(
            f"coefs_ and intercepts_ must have compatible shapes, got {shapes} and {bias_shapes}"
        )
    return sizes
