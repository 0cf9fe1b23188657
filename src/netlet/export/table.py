"""Build the ONNX graphs of the models whose input is a table. Each column is a separate graph input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.numeric import PERIOD_ORIGIN, ColumnEncoder, FeatureScaler, NumericEncoder
from netlet.export import arrays
from netlet.export.features import expand_features
from netlet.export.graph import STRING_DTYPE, Graph
from netlet.export.text import encode_text_columns
from netlet.models.table.model import TableModel
from netlet.utils.onnx_tensor import Tensor, concatenate_columns


def export_table_model(graph: Graph, estimator: Any) -> None:
    """Export a `TableModel` or a tabular estimator. A classifier also has the output `probabilities`."""
    table_model = TableModel.from_state(*estimator.get_state())
    ensemble, classes = table_model.ensemble, table_model.target.classes
    X = _encode_columns(graph, table_model.encoder.columns)
    first_term, *other_terms = (
        arrays.build_forward_pass(net, X).astype(float) * factor
        for net, factor in zip(ensemble.networks, ensemble.factors, strict=True)
    )
    weighted_sum = first_term.op("Sum", *other_terms) + ensemble.offset
    if classes:
        probabilities = weighted_sum / weighted_sum.op("ReduceSum", [1])
        graph.add_output("prediction", graph.decode_labels(probabilities.argmax(), classes))
        graph.add_output("probabilities", probabilities, [len(classes)])
    else:
        graph.add_output("prediction", weighted_sum.take_columns(0))


def export_encoded_model(graph: Graph, pipeline: Any) -> None:
    """Export an `EncodedModel`: its column encoding, its one-hot encoding, and its estimator."""
    estimator, one_hot_encoder, target = pipeline.estimator, pipeline.one_hot_encoder, pipeline.target
    X = expand_features(one_hot_encoder, _encode_columns(graph, one_hot_encoder.encoder.columns))
    if target is None:
        arrays.export_autoencoder(graph, estimator, X)
    elif not target.classes:
        arrays.export_mlp_regressor(graph, estimator, X)
    else:
        labels = [target.classes[code] for code in estimator.classes_]
        if hasattr(estimator, "predict_proba"):
            arrays.export_mlp_classifier(graph, estimator, X, labels)
        else:
            arrays.export_perceptron(graph, estimator, X, labels)


def _encode_columns(graph: Graph, columns: Sequence[ColumnEncoder]) -> Tensor:
    """Add a (rows, 1) input for each of `columns`, and return the float32 result of `Encoder.encode`.

    All features are scaled together, in float64. Category codes have center 0 and scale 1.
    """
    inputs = [
        graph.add_input(column.name, STRING_DTYPE if column.column_type == "text" else float, [1])
        for column in columns
    ]
    text_columns = [column for column in columns if column.column_type == "text"]
    text_codes = encode_text_columns(text_columns, [x for x in inputs if x.dtype == STRING_DTYPE])
    values: list[Tensor] = []
    scalers: list[FeatureScaler] = []
    for column, x in zip(columns, inputs, strict=True):
        if isinstance(column, NumericEncoder):
            for scaler in column.scalers:
                values.append(
                    x if scaler.period is None else _compute_modulo(x - PERIOD_ORIGIN, scaler.period)
                )
                scalers.append(scaler)
        else:
            values.append(next(text_codes) if column.column_type == "text" else _encode_booleans(column, x))
            scalers.append(FeatureScaler(0.0, 1.0))
    centers, scales = np.array([(scaler.center, scaler.scale) for scaler in scalers], float).T
    scaled: Tensor = (concatenate_columns(values) - centers) / scales
    return scaled.astype(np.float32)


def _compute_modulo(x: Tensor, period: float) -> Tensor:
    """Return Python's `x % period`. ONNX's fmod has the sign of `x`, which is negative before the origin."""
    remainder = x.op("Mod", float(period), fmod=1)
    return (remainder + float(period)).masked_fill(remainder >= 0.0, remainder)


def _get_category_code(column: CategoricalEncoder, value: Any) -> float:
    """Return the code of `value`, or NaN if it has none."""
    (code,) = column.encode_value(value) or [math.nan]
    return code


def _encode_booleans(column: CategoricalEncoder, x: Tensor) -> Tensor:
    """Return the category codes of `x`, in which 0 is false, 1 is true and NaN is missing."""
    codes = (x * math.nan).masked_fill(x.is_nan(), _get_category_code(column, None))
    for value in (False, True):
        codes = codes.masked_fill(x.equals(float(value)), _get_category_code(column, value))
    return codes
