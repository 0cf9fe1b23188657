"""Reference implementations of a forward pass through dense layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.surface.case import Call, make_blas_variants
from benchmarks.surface.inputs import convert_frame
from benchmarks.workloads import Array, split_into_layers

ROWS_PER_BLOCK = 2048  # keeps NumPy's temporary arrays in the cache


def _apply_sigmoid(Z: Array) -> Array:
    """Apply the sigmoid in place. NumPy's tanh is vectorized, and several times faster than SciPy's expit."""
    np.tanh(np.multiply(Z, 0.5, out=Z), out=Z)
    return np.add(np.multiply(Z, 0.5, out=Z), 0.5, out=Z)


def _apply_softmax(Z: Array) -> Array:
    E = np.exp(Z.T - (T := Z.T.copy()).max(axis=0), out=T)  # transposed, since short rows reduce slowly
    return (E / E.sum(axis=0)).T


ACTIVATION_FUNCTIONS = {
    "identity": lambda Z: Z,
    "relu": lambda Z: np.maximum(Z, 0, out=Z),
    "sigmoid": _apply_sigmoid,
    "silu": lambda Z: np.multiply(Z, _apply_sigmoid(Z.copy()), out=Z),
    "softmax": _apply_softmax,
}


def predict_with_numpy(X: Any, weights: Sequence[Array], activations: Sequence[str]) -> Array:
    """Return the network's outputs for `X`, computed in blocks of rows."""
    Y = np.empty((X.shape[0], len(weights[-1])), weights[-1].dtype)
    for start in range(0, len(Y), ROWS_PER_BLOCK):
        x = X[start : start + ROWS_PER_BLOCK]
        for (W, b), activation in zip(split_into_layers(weights), activations, strict=True):
            x = x @ W
            x = ACTIVATION_FUNCTIONS[activation](np.add(x, b, out=x))
        Y[start : start + ROWS_PER_BLOCK] = x
    return Y


def make_reference_calls(
    X: Any, matrices: Sequence[Array], biases: Sequence[Array], activations: Sequence[str]
) -> dict:
    """Return the forward-pass variants of each reference library, in the dtype of `X`."""
    from benchmarks.libraries.onnxruntime_adapter import make_predictors

    X = convert_frame(X)
    weights = [
        np.ascontiguousarray(array, X.dtype)
        for layer in zip(matrices, biases, strict=True)
        for array in layer
    ]
    variants: dict[str, list[Call]] = {
        "NumPy": make_blas_variants(partial(predict_with_numpy, X, weights, activations))
    }
    if isinstance(X, np.ndarray):
        variants["ONNX Runtime"] = make_predictors(weights, X, activations=activations, reuse_output=False)
    return variants
