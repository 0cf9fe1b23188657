"""The mutable state of a network: flat buffers of parameters, gradients and moments, and step counters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from netlet.errors import InputError
from netlet.kernels.matrix import PANEL_VECTORS
from netlet.kernels.optimizers import (
    FIRST_MOMENT,
    NOT_FINITE,
    PLAIN_SGD,
    SECOND_MOMENT,
    WEIGHTS,
    measure_weight_magnitude,
)
from netlet.kernels.vectors import VECTOR_BITS
from netlet.network.preconditioners import Block, SOAPFactors, partition_matrices
from netlet.utils.typing import Array

Shape = tuple[int, ...]
Initializer = Callable[[np.random.Generator, Shape], Any]  # the result must broadcast to the shape

CACHE_LINE_BYTES = 64
PAGE_BYTES = 4096
CHUNK_SIZE = (
    1024  # elements; a buffer's length is a multiple of this, and reductions over it go chunk by chunk
)
MAX_PARAMETER_COUNT = 2**29


def copy_padded(matrix: Array, dtype: Any) -> Array:
    """Return an aligned copy of `matrix` with padded rows, which kernels can read in SIMD vectors."""
    row_count, column_count = matrix.shape
    copy = allocate_aligned((row_count, round_up(column_count, CACHE_LINE_BYTES)), dtype)[:, :column_count]
    copy[:] = matrix
    return copy


def allocate_aligned(shape: Shape, dtype: DTypeLike) -> Array:
    """Allocate zeros aligned to a cache line. A full SIMD vector can be loaded at any element."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    allocation = np.zeros(byte_count + 2 * CACHE_LINE_BYTES, np.uint8)
    offset = -allocation.ctypes.data % CACHE_LINE_BYTES
    return allocation[offset : offset + byte_count].view(dtype).reshape(shape)


def get_lane_count(dtype: np.dtype[Any]) -> int:
    """Return the number of `dtype` elements in a SIMD vector."""
    return VECTOR_BITS // 8 // dtype.itemsize


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Parameter:
    """The declaration of one array of a layer.

    An array with two or more axes is stored as a matrix whose columns are the last axis.
    """

    name: str
    shape: Shape
    initializer: Initializer = lambda rng, shape: 0.0
    has_weight_decay: bool = False  # whether weight decay applies
    learning_rate_factor: float = (
        1.0  # multiplies the learning rate; with 0, the optimizer skips the parameter
    )
    allows_negative: bool = True


class ParameterSlice(NamedTuple):
    """The location of a parameter in each state buffer: consecutive panels of `panel_width` columns."""

    parameter: Parameter
    offset: int  # in elements
    panel_count: int
    row_count: int
    panel_width: int

    @property
    def column_count(self) -> int:
        """The number of columns, excluding padding."""
        return self.parameter.shape[-1]

    @property
    def size(self) -> int:
        """The number of elements, including padding."""
        return self.panel_count * self.row_count * self.panel_width

    def get_view(self, buffer: Array) -> Array:
        """Return the flat view of `buffer` that holds this parameter."""
        return buffer[self.offset : self.offset + self.size]

    def read(self, buffer: Array) -> Array:
        """Return a copy of the values in `buffer`, unpacked to the parameter's shape."""
        panels = self.get_view(buffer).reshape(self.panel_count, self.row_count, self.panel_width)
        return np.hstack(list(panels))[:, : self.column_count].reshape(self.parameter.shape).copy()

    def write(self, buffer: Array, values: Array) -> None:
        """Pack `values`, which have the parameter's shape, into `buffer`."""
        matrix = values.reshape(self.row_count, self.column_count)
        for index, panel in enumerate(
            self.get_view(buffer).reshape(self.panel_count, self.row_count, self.panel_width)
        ):
            panel_values = matrix[:, index * self.panel_width : (index + 1) * self.panel_width]
            panel[:, : panel_values.shape[1]] = panel_values


class Counters(NamedTuple):
    """The progress of training, over all calls of `fit`."""

    epoch: int = 0  # epochs started; seeds the shuffle
    step: int = 0  # steps taken; seeds dropout
    optimizer_step: int = 0  # steps taken since the update rule last changed


class NetworkState:
    """The parameters and optimizer state of a network.

    `buffers` has shape (4, size). Its rows are the weights, the gradient and two moments, as indexed by
    `kernels.optimizers`. Padding elements are always zero.
    """

    def __init__(self, parameters: Sequence[Parameter], dtype: np.dtype[Any]) -> None:
        lane_count, line_size = get_lane_count(dtype), CACHE_LINE_BYTES // dtype.itemsize
        packed_shapes = [_compute_packed_shape(parameter.shape, lane_count) for parameter in parameters]
        sizes = (round_up(math.prod(shape), line_size) for shape in packed_shapes)
        *offsets, total_size = accumulate(sizes, initial=0)
        if total_size > MAX_PARAMETER_COUNT:
            raise InputError(
                f"the network has {total_size:,} parameters; the limit is {MAX_PARAMETER_COUNT:,}"
            )
        self.parameter_slices = [
            ParameterSlice(parameter, offset, *shape)
            for parameter, offset, shape in zip(parameters, offsets, packed_shapes, strict=True)
        ]
        buffer_size = round_up(total_size, CHUNK_SIZE)
        # Stagger the buffers to avoid 4K aliasing: a load stalls on an earlier store to the same page offset.
        self.buffer_stride = buffer_size + PAGE_BYTES // 4 // dtype.itemsize
        self.buffers = allocate_aligned((4, self.buffer_stride), dtype)[:, :buffer_size]
        self.weights = self.buffers[WEIGHTS, :total_size]
        self.update_rule = PLAIN_SGD
        self.matrix_rule_name: str | None = None  # "soap" or "muon"; `update_rule` then applies to vectors
        self.counters = Counters()
        self._weight_row = self.weights[None]
        self._all_rows = self.buffers[:, :total_size]
        self._magnitude_kernel = measure_weight_magnitude.get_callable(dtype.name)

    def read_buffer(self, buffer_index: int) -> list[Array]:
        """Return a copy of one buffer, as one array per parameter."""
        return [parameter_slice.read(self.buffers[buffer_index]) for parameter_slice in self.parameter_slices]

    def write_buffer(self, buffer_index: int, arrays: Sequence[Any]) -> None:
        """Fill one buffer from one array per parameter. If any is invalid, raise and change nothing."""
        parameters = [parameter_slice.parameter for parameter_slice in self.parameter_slices]
        if len(arrays) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise InputError(f"expected {len(parameters)} arrays ({names}), got {len(arrays)}")
        with np.errstate(over="ignore"):
            arrays = [np.asarray(array, self.buffers.dtype) for array in arrays]
        for index, (parameter, array) in enumerate(zip(parameters, arrays, strict=True)):
            name = f"array {index} ({parameter.name})"
            if array.shape != parameter.shape:
                raise InputError(f"{name} must have the shape {parameter.shape}, got {array.shape}")
            if not np.isfinite(array).all():
                location = np.argwhere(~np.isfinite(array))[0].tolist()
                raise InputError(f"{name} has NaN or infinity at index {location}")
            allows_negative = (
                parameter.allows_negative if buffer_index == WEIGHTS else buffer_index != SECOND_MOMENT
            )
            if not allows_negative and array.min() < 0:
                raise InputError(f"{name} is negative at index {np.argwhere(array < 0)[0].tolist()}")
        for parameter_slice, array in zip(self.parameter_slices, arrays, strict=True):
            parameter_slice.write(self.buffers[buffer_index], array)

    @cached_property
    def _parameter_indices(self) -> Array:
        """The indices of a buffer's non-padding elements, in an order that is independent of the CPU."""
        indices = np.arange(len(self.weights))
        return np.concatenate(
            [parameter_slice.read(indices).ravel() for parameter_slice in self.parameter_slices]
        )

    @cached_property
    def matrix_blocks(self) -> list[Block]:
        """The blocks of the trainable matrices, which SOAP and Muon update."""
        parameters = [parameter_slice.parameter for parameter_slice in self.parameter_slices]
        blocks = partition_matrices([parameter.shape for parameter in parameters])
        return [block for block in blocks if parameters[block.parameter_index].learning_rate_factor]

    @cached_property
    def soap_factors(self) -> SOAPFactors:
        """SOAP's state. It is allocated on first use, and never moved, because programs hold its address."""
        return SOAPFactors(self.matrix_blocks, partial(allocate_aligned, dtype=self.buffers.dtype))

    @property
    def has_soap_factors(self) -> bool:
        """Whether `soap_factors` is part of the current optimizer state."""
        return self.matrix_rule_name == "soap"

    def remove_padding(self, buffers: Array) -> Array:
        """Convert the last axis of `buffers` to a CPU-independent layout without padding."""
        return buffers.take(self._parameter_indices, axis=-1)

    def add_padding(self, values: Array) -> Array:
        """Convert the result of `remove_padding` back to this CPU's layout."""
        buffers = np.zeros((*values.shape[:-1], len(self.weights)), self.buffers.dtype)
        buffers[..., self._parameter_indices] = values
        return buffers

    def measure_magnitude(self, check_moments: bool = True) -> int:
        """Return approximately log₂ of the sum of the squared weights, or `NOT_FINITE`.

        With `check_moments`, a non-finite optimizer moment also gives `NOT_FINITE`.
        """
        if check_moments and self.has_soap_factors and not np.isfinite(self.soap_factors.buffer).all():
            return NOT_FINITE
        rows = self._all_rows if check_moments and self.update_rule != PLAIN_SGD else self._weight_row
        return int(self._magnitude_kernel(rows))

    def set_update_rule(self, update_rule: int, matrix_rule_name: str | None = None) -> None:
        """Select the update rule. A change of rule resets the moments and the optimizer step count."""
        if update_rule != self.update_rule or matrix_rule_name != self.matrix_rule_name:
            self.buffers[FIRST_MOMENT : SECOND_MOMENT + 1] = 0
            self.update_rule, self.counters = update_rule, self.counters._replace(optimizer_step=0)
            self.matrix_rule_name = matrix_rule_name
            if self.has_soap_factors:
                self.soap_factors.reset_factors()

    def take_snapshot(self) -> Callable[[], None]:
        """Return a function that restores the current weights, optimizer state and counters."""
        update_rule, counters, weights = self.update_rule, self.counters, self.weights.copy()
        moments = 0 if update_rule == PLAIN_SGD else self.buffers[FIRST_MOMENT:].copy()
        matrix_rule_name = self.matrix_rule_name
        factors = self.soap_factors.buffer.copy() if self.has_soap_factors else None

        def restore() -> None:
            self.update_rule, self.matrix_rule_name, self.counters = update_rule, matrix_rule_name, counters
            self.weights[:], self.buffers[FIRST_MOMENT:] = weights, moments
            if factors is not None:
                self.soap_factors.buffer[:] = factors

        return restore


def _compute_packed_shape(shape: Shape, lane_count: int) -> tuple[int, int, int]:
    """Return (panel count, row count, panel width). A vector has one panel; a matrix has equal panels."""
    vectors_per_row = round_up(shape[-1], lane_count) // lane_count
    panel_count = 1 if len(shape) == 1 else -(-vectors_per_row // PANEL_VECTORS)
    panel_width = -(-vectors_per_row // panel_count) * lane_count
    return panel_count, math.prod(shape[:-1]), panel_width
