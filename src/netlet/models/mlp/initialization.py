"""Weight initialization of an MLP. Weight sequences alternate matrices and biases: W, b, W, b, ..."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from netlet.models.mlp.model import MLPModel
from netlet.utils.typing import Array


def sample_initial_weights(model: MLPModel, rng: np.random.RandomState) -> Iterator[Array]:
    """Yield the same uniform random weights as scikit-learn (Glorot and Bengio, 2010)."""
    gain = 2 if model.architecture.activation == "logistic" else 6
    for input_count, unit_count in pairwise(model.architecture.layer_sizes):
        limit = np.sqrt(gain / (input_count + unit_count))
        yield rng.uniform(-limit, limit, (input_count, unit_count))
        yield rng.uniform(-limit, limit, unit_count)


def rescale_for_depth(model: MLPModel, weights: Sequence[Array]) -> Iterator[Array]:
    """Yield `weights`, rescaled so that activations keep their variance through any number of hidden layers.

    ReLU needs the weight variance 2 / input_count (He et al., 2015). A sigmoid is tanh(z / 2) / 2 + 1 / 2, so
    its weights are four times those for tanh, and the next layer's bias cancels the offset of 1 / 2.
    """
    activation = model.architecture.activation
    for depth, W in enumerate(weights[:-2:2]):
        gain = {"relu": sum(W.shape) / len(W), "logistic": 3 * (16 if depth else 4)}.get(activation, 1)
        rescaled = W * np.sqrt(gain)
        yield rescaled
        yield rescaled.sum(axis=0) * (-0.5 if depth and activation == "logistic" else 0)
    yield from weights[-2:]


def set_dense_weights(model: MLPModel, weights: Sequence[Array]) -> None:
    """Set the dense layers' weights, which apply to scaled values. Batch normalization is unchanged."""
    state = model.network_state
    blocks = [block for block in state.parameter_slices if block.parameter.name in ("W", "b")]
    for block, array in zip(blocks, weights, strict=True):
        block.write(state.weights, array)


def zero_output_weights(model: MLPModel) -> None:
    """Set the output layer's matrix to zero."""
    model.network_state.parameter_slices[-2].get_view(model.network_state.weights)[:] = 0


def zero_unseen_input_weights(model: MLPModel) -> None:
    """If the inputs are scaled, zero the weights of all-zero columns, whose later values may be large."""
    if model.input_scaler.is_active:
        block = model.network_state.parameter_slices[0]
        panels = block.get_view(model.network_state.weights).reshape(block.panel_count, block.row_count, -1)
        panels[:, model.input_scaler.find_unseen_columns()] = 0
