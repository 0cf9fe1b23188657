"""The in-memory dataset that programs read."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from netlet.errors import InputError
from netlet.utils.array_validation import check_range
from netlet.utils.typing import Array


class ArrayDataset(NamedTuple):
    """Validated inputs, targets and sample weights, which kernels read in place."""

    X: Array  # (rows, inputs)
    T: Array | None = None  # (rows, outputs), or (rows, 1) class indices in the network's dtype
    has_labels: bool = False  # whether `T` contains class indices
    sample_weights: Array | None = None  # (rows, 1) in the network's dtype, with a mean of 1
    row_indices: Array | None = None  # (1, n) int64 indices of the selected rows; None selects all rows
    names: tuple[str, str] = ("X", "T")  # for error messages
    extra_matrices: tuple[
        Array, ...
    ] = ()  # additional input for the first layer, such as the arrays of a CSR matrix

    @property
    def row_count(self) -> int:
        """The number of selected rows."""
        return len(self.X) if self.row_indices is None else self.row_indices.shape[1]

    def take_rows(self, indices: Any) -> ArrayDataset:
        """Return a dataset that selects the rows of `X` at `indices`, without copying them."""
        indices = np.asarray(indices, np.int64).reshape(1, -1)
        if not (indices.size and indices.min() >= 0 and indices.max() < len(self.X)):
            raise InputError(f"a subset requires at least one row index, each in [0, {len(self.X) - 1}]")
        return self._replace(row_indices=indices)

    def subsample(self, max_row_count: int) -> ArrayDataset:
        """Return a dataset that selects at most `max_row_count` evenly spaced rows of this one."""
        step = -(-self.row_count // max_row_count)
        indices = np.arange(0, self.row_count, step)[None]
        return self._replace(
            row_indices=indices if self.row_indices is None else self.row_indices[0, indices]
        )

    def check_finite(self, dtype: np.dtype[Any]) -> None:
        """Raise `InputError` for the first value of `X` or `T` that is not finite in `dtype`."""
        max_value = np.finfo(dtype).max
        for name, array in zip(self.names, (self.X, self.T), strict=True):
            if array is not None:
                check_range(name, array, -max_value, max_value, f"finite {dtype} numbers")

    def raise_non_finite_error(self, dtype: np.dtype[Any]) -> NoReturn:
        """Raise `InputError` with the location of the non-finite value that a kernel has detected."""
        self.check_finite(dtype)
        raise InputError("the input arrays were modified while the network was reading them")
