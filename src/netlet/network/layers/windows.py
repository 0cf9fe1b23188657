"""Window geometry and image buffers for the convolution and pooling layers."""

import math
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.kernels.conv.layout import Offsets
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.state import Shape
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer

SizePair = tuple[int, int]  # (height, width)


def check_pair(name: str, value: Any) -> SizePair:
    """Validate a positive integer or a pair of them, and return (height, width)."""
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value, value]
    if len(values) != 2:
        raise InputError(f"{name} must be an integer or a pair (height, width), got {value!r}")
    return check_integer(name, values[0]), check_integer(name, values[1])


def check_image_shape(layer: object, shape: Shape, window: Shape = (1, 1)) -> None:
    """Raise `InputError` unless `shape` is (height, width, channels) and at least as large as `window`."""
    name = type(layer).__name__
    if len(shape) != 3:
        raise InputError(f"{name} requires images of shape (height, width, channels), got {shape}")
    if window[0] > shape[0] or window[1] > shape[1]:
        raise InputError(
            f"the {window[0]} × {window[1]} window of {name} is larger than its {shape[0]} × {shape[1]} input"
        )


def compute_grid_offsets(grid_shape: Shape, strides: Shape) -> Offsets:
    """Return the element offsets of all points of a strided grid, in row-major order."""
    offsets: Offsets = np.asarray(strides, np.int64) @ np.indices(grid_shape).reshape(len(grid_shape), -1)
    return offsets


def compute_window_offsets(image_shape: Shape, window: Shape, strides: Shape) -> tuple[Offsets, Offsets]:
    """Tile an image with complete, non-overlapping windows. `strides` are elements per row and per pixel.

    Return the offset of each window in the image, and the offset of each member pixel within a window.
    """
    window_counts = image_shape[0] // window[0], image_shape[1] // window[1]
    window_strides = window[0] * strides[0], window[1] * strides[1]
    return compute_grid_offsets(window_counts, window_strides), compute_grid_offsets(window, strides)


def allocate_image_buffer(program: ProgramBuilder, shape: Shape) -> Array:
    """Allocate one row per image, padded so that a vector store at the last pixel stays inside the row."""
    column_count = math.prod(shape)
    return program.allocate_buffer(column_count + program.lane_count)[:, :column_count]


def allocate_image_output(
    program: ProgramBuilder, shape: Shape, requires_gradient: bool, has_derivative: bool = False
) -> TensorBuffers:
    """Allocate the output buffers of a layer that produces images."""
    value = allocate_image_buffer(program, shape)
    gradient = allocate_image_buffer(program, shape) if requires_gradient else None
    return TensorBuffers(shape, value, gradient, has_derivative)
