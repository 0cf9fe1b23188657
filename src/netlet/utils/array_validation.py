"""Validate arrays so that no kernel can read out of bounds, and copy them only when necessary."""

import math
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.utils.typing import Array

# Kernels read these dtypes in place, with any strides. Other dtypes are converted first.
KERNEL_INPUT_DTYPES = frozenset(map(np.dtype, ("float32", "float64", "uint8", "int64")))
UNIT_RANGE_TOLERANCE = 1e-6  # rounding error by which a scaled value may lie outside [0, 1]
_MAX_COPY_BYTES = 2**28  # a larger matrix is not copied to row-major order
_SEARCH_CHUNK_SIZE = 2**16  # elements; bounds the memory of the search for an invalid value


def check_unmasked(name: str, values: Any) -> None:
    """Raise `InputError` if `values` is a masked array with a masked element."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked elements, the first at {np.argwhere(values.mask)[0].tolist()}")


def as_numeric_array(name: str, values: Any, dtype: np.dtype[Any]) -> Array:
    """Return `values` as an aligned array that kernels can read, converted to `dtype` only if necessary."""
    if type(values) is np.ndarray and values.dtype in KERNEL_INPUT_DTYPES and values.flags.aligned:
        return values
    check_unmasked(name, values)
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got dtype {array.dtype}")
        if array.dtype == bool:
            array = array.view(np.uint8)
        return array if array.dtype in KERNEL_INPUT_DTYPES and array.flags.aligned else array.astype(dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of real numbers: {error}") from error


def as_row_major(X: Array, dtype: Any = None) -> Array:
    """Return `X` with contiguous rows, unless the copy would exceed `_MAX_COPY_BYTES`.

    Training reads the rows many times in shuffled order, which is slow in column-major order.
    """
    is_small = X.size * np.dtype(dtype or X.dtype).itemsize <= _MAX_COPY_BYTES
    return np.ascontiguousarray(X, dtype) if X.strides[1] != X.itemsize and is_small else X


def as_row_matrix(name: str, values: Any, row_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Check that `values` has shape (rows, *row_shape), and return it as a matrix with flattened rows.

    `values` may omit a last axis of length 1.
    """
    array = as_numeric_array(name, values, dtype)
    if array.ndim == 2 and array.shape[1:] == row_shape:
        return array
    if array.ndim == 0 or row_shape not in (array.shape[1:], (*array.shape[1:], 1)):
        expected_shape = ", ".join(map(str, ("rows", *row_shape)))
        raise InputError(f"{name} must have the shape ({expected_shape}), got {array.shape}")
    return array.reshape(len(array), math.prod(row_shape))


def check_range(name: str, array: Array, low: Any, high: Any, expected: str) -> None:
    """Raise `InputError` for the first element of a matrix that is NaN or outside [low, high].

    `expected` describes the valid values in the error message.
    """
    if not array.size or (low <= array.min() and array.max() <= high):
        return
    chunk_row_count = max(_SEARCH_CHUNK_SIZE // array.shape[1], 1)
    for row_offset in range(0, len(array), chunk_row_count):
        chunk = array[row_offset : row_offset + chunk_row_count]
        check_elements(name, chunk, (chunk >= low) & (chunk <= high), expected, row_offset)


def check_elements(name: str, array: Array, is_valid: Array, expected: str, row_offset: int = 0) -> None:
    """Raise `InputError` for the first element of a matrix where the mask `is_valid` is false."""
    if is_valid.all():
        return
    row, column = np.unravel_index(is_valid.argmin(), is_valid.shape)
    location = f"row {row_offset + row}"
    if array.shape[1] > 1:
        location += f", column {column}"
    value = array[row, column]
    value_text = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else value
    raise InputError(f"{name} has {value_text} in {location}; expected {expected}")


def normalize_sample_weight(sample_weight: Any, row_count: int, dtype: np.dtype[Any]) -> Array:
    """Validate `sample_weight`, and return it with shape (row_count, 1) and a mean of 1.

    The normalization makes the effective learning rate independent of the scale of the weights.
    """
    weights = as_row_matrix("sample_weight", sample_weight, (1,), np.dtype(float))
    if len(weights) != row_count:
        raise InputError(f"X has {row_count:,} rows, but sample_weight has {len(weights):,}")
    check_range("sample_weight", weights, 0, np.finfo(float).max, "finite numbers >= 0")
    mean = weights.mean(dtype=float)
    if not 0 < mean < np.inf:
        raise InputError(f"sample_weight must have a positive, finite mean, got {mean}")
    normalized: Array = np.divide(weights, mean, out=np.empty(weights.shape, dtype), casting="unsafe")
    return normalized
