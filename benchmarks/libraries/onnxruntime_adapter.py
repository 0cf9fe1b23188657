"""Prediction in ONNX Runtime, from a graph of Gemm and activation nodes with all optimizations enabled."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnxruntime
from onnx import NodeProto, helper, numpy_helper

from benchmarks.timing import THREAD_COUNTS
from benchmarks.workloads import Array, Weights

Predict = Callable[[], Array]
ROWS_PER_BLOCK, IMAGES_PER_BLOCK = 2048, 256


def make_predictors(
    weights: Weights,
    X: Array,
    leading_nodes: Sequence[NodeProto] = (),
    activations: Sequence[str] = (),
    reuse_output: bool = True,
) -> list[Predict]:
    """Return predictors for `X` at each thread count, with and without I/O binding.

    `leading_nodes` precede the dense layers and use the weights with more than two axes. `activations`
    defaults to ReLU with a softmax output. If `reuse_output` is false, each call fills a new array, in blocks
    of rows that fit in the cache.
    """
    model = _build_model(weights, X.shape[1:], leading_nodes, activations)
    variants, output_size = [], len(weights[-1])
    for thread_count in THREAD_COUNTS:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        if reuse_output:
            variants += [
                partial(_predict, session, X),
                _make_bound_predictor(session, X, np.empty((len(X), output_size), X.dtype)),
            ]
        else:
            variants.append(partial(_predict_in_blocks, session, X, output_size))
    return variants


def _predict(session: onnxruntime.InferenceSession, X: Array) -> Array:
    return session.run(["Y"], {"X": X})[0]


def _predict_in_blocks(session: onnxruntime.InferenceSession, X: Array, output_size: int) -> Array:
    block_size = ROWS_PER_BLOCK if X.ndim == 2 else IMAGES_PER_BLOCK
    if len(X) <= block_size:
        return _predict(session, X)
    Y = np.empty((len(X), output_size), X.dtype)
    for start in range(0, len(X), block_size):
        Y[start : start + block_size] = _predict(session, X[start : start + block_size])
    return Y


def _make_bound_predictor(session: onnxruntime.InferenceSession, X: Array, Y: Array) -> Predict:
    """Return a predictor whose input `X` and output `Y` are bound to `session` in advance."""
    binding = session.io_binding()
    binding.bind_cpu_input("X", X)
    binding.bind_output("Y", "cpu", 0, Y.dtype, Y.shape, Y.ctypes.data)

    def predict() -> Array:
        session.run_with_iobinding(binding)
        return Y

    return predict


def _build_model(
    weights: Weights, shape: Sequence[int], leading_nodes: Sequence[NodeProto], activations: Sequence[str]
) -> bytes:
    """Return the serialized ONNX model for input rows of `shape`."""
    nodes = [*leading_nodes]
    source = leading_nodes[-1].output[0] if leading_nodes else "X"
    weight_indices = range(2 * sum(array.ndim > 2 for array in weights), len(weights), 2)
    for k, activation in zip(
        weight_indices, activations or [*["relu"] * (len(weight_indices) - 1), "softmax"], strict=True
    ):
        nodes.append(helper.make_node("Gemm", [source, f"P{k}", f"P{k + 1}"], [f"Z{k}"]))
        source = "Y" if k == weight_indices[-1] else f"H{k}"
        if activation == "silu":
            nodes.append(helper.make_node("Sigmoid", [f"Z{k}"], [f"S{k}"]))
            nodes.append(helper.make_node("Mul", [f"Z{k}", f"S{k}"], [source]))
        else:
            nodes.append(helper.make_node(activation.capitalize(), [f"Z{k}"], [source]))
    element_type = helper.np_dtype_to_tensor_dtype(weights[0].dtype)
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("X", element_type, ["rows", *shape])],
        [helper.make_tensor_value_info("Y", element_type, ["rows", len(weights[-1])])],
        [numpy_helper.from_array(array, f"P{k}") for k, array in enumerate(weights)],
    )
    return helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()
