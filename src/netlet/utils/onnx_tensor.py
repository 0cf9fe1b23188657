"""Symbolic tensors whose operations add ONNX nodes to a graph. Layers define their export with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray


class GraphBuilder(Protocol):
    """The graph that records the operations. `export.graph.Graph` implements it."""

    def add_constant(self, array: NDArray[Any]) -> Tensor: ...

    def add_node(
        self, operator: str, inputs: Sequence[Tensor], dtype: np.dtype[Any], attributes: dict[str, Any]
    ) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Other operands become constants; floats are cast to this tensor's dtype."""

    graph: GraphBuilder
    name: str
    dtype: np.dtype[Any]

    def op(
        self, operator: str, *operands: Any, output_dtype: DTypeLike | None = None, **attributes: Any
    ) -> Tensor:
        """Apply an ONNX operator with this tensor as first input. `output_dtype` defaults to `dtype`."""
        inputs = [self, *map(self._to_tensor, operands)]
        return self.graph.add_node(operator, inputs, np.dtype(output_dtype or self.dtype), attributes)

    def _to_tensor(self, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        return self.graph.add_constant(array.astype(self.dtype) if array.dtype.kind == "f" else array)

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> Tensor:
        return self._to_tensor(other) - self

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __ge__(self, other: Any) -> Tensor:
        return self.op("GreaterOrEqual", other, output_dtype=bool)

    def __gt__(self, other: Any) -> Tensor:
        return self.op("Greater", other, output_dtype=bool)

    def equals(self, other: Any) -> Tensor:
        return self.op("Equal", other, output_dtype=bool)

    def is_nan(self) -> Tensor:
        return self.op("IsNaN", output_dtype=bool)

    def astype(self, dtype: DTypeLike) -> Tensor:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        return self.op("Cast", output_dtype=dtype)

    def masked_fill(self, mask: Any, value: Any) -> Tensor:
        """Return `np.where(mask, value, self)`."""
        return self._to_tensor(mask).op("Where", self._to_tensor(value), self, output_dtype=self.dtype)

    def take_columns(self, indices: Any) -> Tensor:
        """Return `self[:, indices]`."""
        return self.op("Gather", np.asarray(indices, np.int64), axis=1)

    def gather_from(self, values: NDArray[Any]) -> Tensor:
        """Return `values[self]`."""
        return self.graph.add_constant(values).op("Gather", self)

    def apply_image_op(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Apply a channels-first (NCHW) operator to these channels-last (NHWC) images.

        It runs in float32, the only type that ONNX Runtime supports for most image operators. The runtime
        removes the transposes between consecutive operators.
        """
        images = self.astype(np.float32).op("Transpose", perm=[0, 3, 1, 2])
        images = images.op(operator, *operands, **attributes)
        return images.op("Transpose", perm=[0, 2, 3, 1]).astype(self.dtype)

    def argmax(self) -> Tensor:
        """Return the index of each row's maximum; of equal values, the first."""
        return self.op("ArgMax", output_dtype=np.int64, axis=1, keepdims=0)


def concatenate_columns(tensors: Sequence[Tensor]) -> Tensor:
    """Concatenate `tensors` along axis 1."""
    return tensors[0].op("Concat", *tensors[1:], axis=1)
