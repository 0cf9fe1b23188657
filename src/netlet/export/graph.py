"""Record the operations on symbolic `Tensor` values as an ONNX graph."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from netlet.errors import InputError
from netlet.utils.containers import make_label_array
from netlet.utils.onnx_tensor import Tensor

ML_DOMAIN = "ai.onnx.ml"
# The versions are pinned, because by default `onnx` writes versions that no runtime supports yet.
IR_VERSION, OPSETS = 8, {"": 17, ML_DOMAIN: 3}
STRING_IR_VERSION, STRING_OPSET = 9, 20  # for a graph with text inputs, which needs the string operators
MAX_CONSTANT_BYTES = 2**31 - 2**26  # protobuf's message size limit, minus a reserve for the nodes
STRING_DTYPE = np.dtype(object)


class Graph:
    """An ONNX model under construction.

    Equal constants and equal nodes are deduplicated, so an ensemble's networks share common subexpressions.
    """

    def __init__(self, name: str) -> None:
        self._model = helper.make_model(
            helper.make_graph([], name, [], []),
            ir_version=IR_VERSION,
            opset_imports=[],
            producer_name="netlet",
        )
        self._graph = self._model.graph
        self._constant_bytes = 0
        self._tensor_cache: dict[Any, Tensor] = {}
        self._declared_names: set[str] = set()  # of the inputs and outputs
        candidate_names = (f"netlet/{index}" for index in count())
        self._unused_names = (name for name in candidate_names if name not in self._declared_names)

    def add_input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> Tensor:
        """Add an input of shape (rows, *row_shape). Call it before any node or constant is added."""
        self._graph.input.append(self._declare_value(name, np.dtype(dtype), row_shape))
        return Tensor(self, name, np.dtype(dtype))

    def add_output(self, name: str, tensor: Tensor, row_shape: Sequence[int] = ()) -> None:
        """Add `tensor`, of shape (rows, *row_shape), as the output `name`."""
        self._graph.output.append(self._declare_value(name, tensor.dtype, row_shape))
        self._graph.node.append(helper.make_node("Identity", [tensor.name], [name]))

    def _declare_value(
        self, name: str, dtype: np.dtype[Any], row_shape: Sequence[int]
    ) -> onnx.ValueInfoProto:
        """Reserve `name` for an input or an output, and return its type declaration."""
        if not name or name in self._declared_names:
            raise InputError(f"an ONNX file cannot have an input named {name!r}: rename that column")
        self._declared_names.add(name)
        element_type = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(name, element_type, ["rows", *row_shape])

    def add_constant(self, array: NDArray[Any]) -> Tensor:
        """Return a tensor with the value of `array`, and add its initializer unless an equal one exists."""
        if array.dtype.kind == "U":
            array = array.astype(STRING_DTYPE)
        data = repr(array.tolist()).encode() if array.dtype == STRING_DTYPE else array.tobytes()
        key = array.dtype, array.shape, hashlib.sha256(data).digest()
        if key not in self._tensor_cache:
            self._constant_bytes += len(data)
            if self._constant_bytes > MAX_CONSTANT_BYTES:
                raise InputError("the model exceeds the 2 GB size limit of an ONNX file")
            self._tensor_cache[key] = tensor = Tensor(self, next(self._unused_names), array.dtype)
            self._graph.initializer.append(numpy_helper.from_array(array, tensor.name))
        return self._tensor_cache[key]

    def add_node(
        self, operator: str, inputs: Sequence[Tensor], dtype: np.dtype[Any], attributes: dict[str, Any]
    ) -> Tensor:
        """Return the `dtype` output of `operator`, and add its node unless an equal one exists."""
        input_names = [tensor.name for tensor in inputs]
        if operator == "Cast":
            attributes = {"to": helper.np_dtype_to_tensor_dtype(dtype)}
        key = operator, *input_names, repr(attributes)
        if key not in self._tensor_cache:
            self._tensor_cache[key] = tensor = Tensor(self, next(self._unused_names), dtype)
            self._graph.node.append(helper.make_node(operator, input_names, [tensor.name], **attributes))
        return self._tensor_cache[key]

    def decode_labels(self, class_indices: Tensor, classes: Sequence[Any]) -> Tensor:
        """Return `classes[class_indices]`.

        `classes` is also stored in the file's metadata, where it names the columns of the probabilities.
        """
        labels = make_label_array(classes)
        has_surrogates = re.search("[\ud800-\udfff]", "".join(map(str, classes)))
        if labels.dtype.kind not in "biufU" or has_surrogates:
            raise InputError(
                f"ONNX class labels must be numbers, booleans or valid Unicode strings, got {classes!r:.200}"
            )
        self._model.metadata_props.add(key="classes", value=json.dumps(labels.tolist()))
        return class_indices.gather_from(labels)

    def serialize(self) -> bytes:
        """Declare the opsets that the nodes use, and return the contents of the ONNX file."""
        opsets = OPSETS
        if any(node.op_type == "RegexFullMatch" for node in self._graph.node):
            self._model.ir_version = STRING_IR_VERSION
            opsets = OPSETS | {"": STRING_OPSET}
        for domain in sorted({node.domain for node in self._graph.node}):
            self._model.opset_import.add(domain=domain, version=opsets[domain])
        return bytes(self._model.SerializeToString(deterministic=True))
