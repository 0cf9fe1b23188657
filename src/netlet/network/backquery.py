"""The back query of Rashid (2016), which maps outputs backward through a dense network to inputs."""

from collections.abc import Sequence

import numpy as np

from netlet.errors import InputError
from netlet.network.layers.base import Layer
from netlet.network.layers.dense import Dense
from netlet.network.layers.dropout import Dropout
from netlet.utils.array_validation import check_range
from netlet.utils.typing import Array

MIN_VALUE, MAX_VALUE = 0.01, 0.99  # Rashid's target range, which a sigmoid can reach


def compute_backquery(layers: Sequence[Layer], weights: Sequence[Array], T: Array) -> Array:
    """Map the outputs `T` of shape (rows, outputs) to an array of shape (rows, inputs).

    For each layer from the last: take the logit, multiply by Wᵀ, and rescale each row to
    [MIN_VALUE, MAX_VALUE]. Outputs of exactly 0 and 1 have infinite logits, and are replaced by these bounds.
    """
    for layer in layers:
        if not isinstance(layer, Dense | Dropout):
            raise InputError(f"backquery supports only Dense and Dropout layers, got {layer}")
    check_range("T", T, 0, 1, "outputs in [0, 1]")
    Y = np.select([T == 0, T == 1], [MIN_VALUE, MAX_VALUE], T.astype(float))
    for W in reversed([array for array in weights if array.ndim == 2]):
        Y = np.log(Y / (1 - Y)) @ W.T
        Y -= Y.min(axis=1, keepdims=True)
        row_ranges = Y.max(axis=1, keepdims=True)
        fractions = np.divide(Y, row_ranges, out=np.full_like(Y, 0.5), where=row_ranges > 0)
        Y = MIN_VALUE + (MAX_VALUE - MIN_VALUE) * fractions
    return Y.astype(weights[0].dtype)
