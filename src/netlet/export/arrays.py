"""Build the ONNX graphs of the models whose input is one numeric array.

Each exporter adds its inputs, nodes and outputs to `graph`. For an estimator inside an `EncodedModel`, `X` is
the output of the encoding and `labels` holds the label of each class. Otherwise `X` becomes the graph input.
"""

import math
from itertools import islice
from typing import Any

import numpy as np

from netlet.export.graph import Graph
from netlet.models.conv.model import ImageModel
from netlet.models.mlp.model import MLPModel
from netlet.network.layers.base import Layer
from netlet.network.network import Network
from netlet.network.state import Shape
from netlet.utils.onnx_tensor import Tensor, concatenate_columns


def build_forward_pass(net: Network, x: Tensor) -> Tensor:
    """Return the (rows, outputs) result of `net.predict` for `x` of shape (rows, *input_shape)."""
    weights = iter(net.get_weights())
    for layer, input_shape in zip(net.layers, net.executor.architecture.shapes, strict=False):
        # An inherited implementation is ignored, because a subclass may compute another function.
        build_layer = vars(type(layer)).get("build_onnx", Layer.build_onnx)
        layer_weights = islice(weights, len(layer.get_parameters(input_shape)))
        x = build_layer(layer, x, input_shape, *layer_weights)
    return x if len(net.output_shape) == 1 else x.op("Flatten")


def export_network(graph: Graph, net: Network) -> None:
    """Export a `Network`, with the output `prediction`."""
    outputs = build_forward_pass(net, graph.add_input("X", net.dtype, net.input_shape))
    graph.add_output("prediction", outputs, [math.prod(net.output_shape)])


def export_image_model(graph: Graph, model: ImageModel) -> None:
    """Export an `ImageModel`, with the outputs `prediction` and `probabilities`."""
    X = graph.add_input("X", model.network.dtype, model.network.input_shape)
    probabilities = build_forward_pass(model.network, X)
    graph.add_output("prediction", graph.decode_labels(probabilities.argmax(), model.classes))
    graph.add_output("probabilities", probabilities, [len(model.classes)])


def export_conv_classifier(graph: Graph, estimator: Any) -> None:
    """Export the `ImageModel` of a fitted `ConvClassifier`."""
    export_image_model(graph, estimator._get_model())


def export_perceptron(graph: Graph, estimator: Any, X: Tensor | None = None, labels: Any = None) -> None:
    """Export a `Perceptron`, with the outputs `prediction` and `scores` (its decision function)."""
    restored = estimator.from_state(*estimator.get_state())  # validates the weights and makes them dense
    coef = np.atleast_2d(restored.coef_).astype(float)
    intercept = np.atleast_1d(restored.intercept_).astype(float)
    scores = _resolve_input(graph, X, float, coef.shape[1:]).op("Gemm", coef.T, intercept)
    if len(coef) == 1:
        scores = scores.take_columns(0)
        class_indices, score_shape = (scores >= 0.0).astype(np.int64), []
    else:
        class_indices, score_shape = scores.argmax(), [len(coef)]
    graph.add_output("prediction", graph.decode_labels(class_indices, labels or restored.classes_.tolist()))
    graph.add_output("scores", scores, score_shape)


def export_mlp_classifier(graph: Graph, estimator: Any, X: Tensor | None = None, labels: Any = None) -> None:
    """Export an `MLPClassifier`, with the outputs `prediction` and `probabilities`."""
    metadata, arrays = estimator.get_state()
    probabilities, output_count = _build_mlp(graph, MLPModel.from_state(metadata["model"], arrays), X)
    classes = labels or estimator.classes_.tolist()
    is_multilabel = metadata["fitted"].get("_labels", "one") != "one"
    if is_multilabel:
        graph.add_output("prediction", (probabilities > 0.5).astype(np.int64), [output_count])
    elif output_count > 1:
        graph.add_output("prediction", graph.decode_labels(probabilities.argmax(), classes))
    else:
        # The minimum keeps the index valid for a model that was fitted on a single class.
        class_indices = (probabilities.take_columns(0) > 0.5).astype(np.int64).op("Min", len(classes) - 1)
        graph.add_output("prediction", graph.decode_labels(class_indices, classes))
        probabilities, output_count = concatenate_columns([1.0 - probabilities, probabilities]), 2
    graph.add_output("probabilities", probabilities, [output_count])


def export_mlp_regressor(graph: Graph, estimator: Any, X: Tensor | None = None) -> None:
    """Export an `MLPRegressor`, with the output `prediction`. For one target, its shape is (rows,)."""
    metadata, arrays = estimator.get_state()
    predictions, output_count = _build_mlp(graph, MLPModel.from_state(metadata["model"], arrays), X)
    if output_count > 1:
        graph.add_output("prediction", predictions, [output_count])
    else:
        graph.add_output("prediction", predictions.take_columns(0))


def export_autoencoder(graph: Graph, estimator: Any, X: Tensor | None = None) -> None:
    """Export an `Autoencoder`'s `transform`, with the latent representation as the output `code`."""
    model = estimator._get_model()
    architecture, scaler = model.architecture, model.scaler
    x = _resolve_input(
        graph, X, float if scaler.needs_float64() else np.float32, architecture.layer_sizes[:1]
    )
    x = ((x.astype(float) - scaler.center) * scaler.factor).astype(np.float32)
    layers = zip(architecture.create_layers("identity"), *model.get_scaled_weights(), strict=True)
    for (layer, input_size), W, b in islice(layers, architecture.depth):
        x = layer.build_onnx(x, (input_size,), W, b)
    graph.add_output("code", x, architecture.layer_sizes[-1:])


def _resolve_input(graph: Graph, X: Tensor | None, dtype: Any, row_shape: Shape) -> Tensor:
    """Return `X` cast to `dtype`, or if it is None, a new graph input named "X"."""
    return graph.add_input("X", dtype, row_shape) if X is None else X.astype(dtype)


def _build_mlp(graph: Graph, model: MLPModel, X: Tensor | None) -> tuple[Tensor, int]:
    """Return the result of `model.predict`, in the units of the targets, and the number of outputs."""
    X = _resolve_input(graph, X, model.dtype, model.network.input_shape)
    if model.input_limits:
        X, _ = model.input_limits.export(X)
    outputs, target_scaler = build_forward_pass(model.network, X), model.target_scaler
    if target_scaler.is_active:
        outputs = outputs.astype(float) / target_scaler.factor + target_scaler.center
        outputs = outputs.astype(float if target_scaler.needs_float64 else model.dtype)
    return outputs, model.architecture.layer_sizes[-1]
