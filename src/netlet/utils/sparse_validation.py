"""Validate a CSR matrix before a kernel reads it."""

from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.utils.typing import Array


def check_csr_indices(X: Any) -> None:
    """Raise `InputError` if the CSR matrix `X` has an invalid index, which SciPy does not check."""
    row_offsets, column_indices = X.indptr, X.indices[: X.indptr[-1]]
    # Viewed as unsigned, a negative index exceeds this limit.
    index_limit = min(X.shape[1], 2 ** (8 * column_indices.itemsize - 1))
    if not (
        len(row_offsets) == X.shape[0] + 1
        and row_offsets[0] == 0
        and row_offsets[-1] <= min(len(X.data), len(X.indices))
        and (row_offsets[:-1] <= row_offsets[1:]).all()
        and (
            not len(column_indices) or column_indices.view(f"u{column_indices.itemsize}").max() < index_limit
        )
    ):
        raise InputError("the sparse X is malformed: an index is out of bounds")


def get_csr_entries(X: Any, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Validate a CSR matrix, and return its column indices and its values as aligned arrays."""
    check_csr_indices(X)
    column_indices = np.require(
        X.indices[: X.nnz], np.int32 if X.indices.dtype == np.int32 else np.int64, "A"
    )
    with np.errstate(over="ignore"):
        return column_indices, np.require(X.data[: X.nnz], dtype, "A")
