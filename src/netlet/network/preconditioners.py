"""The partition of weight matrices into blocks, and the state that SOAP keeps for each block."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from netlet.kernels.preconditioning.blocks import compute_row_stride
from netlet.utils.typing import Array

# The maximum side of a block, which bounds the operations and the memory per weight. It is a multiple of
# every vector length, and it determines the shapes of the arrays in model files.
BLOCK_SIZE = 128
_ORTHOGONALITY_TOLERANCE = 1e-3


class MatrixRule(NamedTuple):
    """The update rule of the weight matrices. The other parameters take Adam's step."""

    name: str  # "soap" or "muon"
    decay: float  # of SOAP's statistics, or of Muon's momentum
    refresh_period: int = 0  # steps between two refreshes of SOAP's bases


class Block(NamedTuple):
    """A submatrix of a parameter, which a matrix rule updates independently of the others."""

    parameter_index: int
    row_start: int
    column_start: int
    row_count: int
    column_count: int


def partition_matrices(shapes: Sequence[tuple[int, ...]]) -> list[Block]:
    """Return the blocks of each parameter with two or more axes, whose last axis is the columns."""
    return [
        Block(index, i, j, min(BLOCK_SIZE, math.prod(shape[:-1]) - i), min(BLOCK_SIZE, shape[-1] - j))
        for index, shape in enumerate(shapes)
        if len(shape) > 1
        for i in range(0, math.prod(shape[:-1]), BLOCK_SIZE)
        for j in range(0, shape[-1], BLOCK_SIZE)
    ]


class SOAPFactors:
    """The left and right factor of each block, as views of the flat array `buffer`.

    A factor has shape (2n, n): the statistics of a side of length n, followed by their basis.
    """

    def __init__(self, blocks: Sequence[Block], allocate_zeros: Callable[[tuple[int]], Array]) -> None:
        sizes = {
            (block, side): size
            for block in blocks
            for side, size in (("left", block.row_count), ("right", block.column_count))
        }
        offsets = [*accumulate((2 * size * compute_row_stride(size) for size in sizes.values()), initial=0)]
        self.buffer = allocate_zeros((offsets[-1],))
        self._factors = {
            self._format_name(*key): self.buffer[start:stop].reshape(2 * size, -1)[:, :size]
            for (key, size), start, stop in zip(sizes.items(), offsets, offsets[1:], strict=False)
        }

    @staticmethod
    def _format_name(block: Block, side: str) -> str:
        return f"{side}_factor/{block.parameter_index}/{block.row_start}/{block.column_start}"

    def get_factors(self, block: Block) -> list[Array]:
        """Return views of the left and the right factor of `block`."""
        return [self._factors[self._format_name(block, side)] for side in ("left", "right")]

    def reset_factors(self) -> None:
        """Set the statistics to zero, and the bases to the identity."""
        self.buffer[:] = 0
        for factor in self._factors.values():
            np.fill_diagonal(factor[factor.shape[1] :], 1)

    def read_arrays(self) -> dict[str, Array]:
        """Return a copy of each factor without padding, by its name in a model file."""
        return {name: factor.copy() for name, factor in self._factors.items()}

    def write_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Validate and restore the result of `read_arrays`. Other keys of `arrays` are ignored."""
        for name, factor in self._factors.items():
            size = factor.shape[1]
            with np.errstate(over="ignore"):
                values = np.asarray(arrays[name], factor.dtype)
            if values.shape != factor.shape:
                raise ValueError(f"the array {name} must have the shape {factor.shape}, got {values.shape}")
            if not np.isfinite(values).all() or values.diagonal().min() < 0:
                raise ValueError(f"the array {name} must be finite, with a non-negative diagonal")
            basis = values[size:].clip(-2, 2)  # prevents overflow in the product
            if np.abs(basis.T @ basis - np.eye(size)).max() > _ORTHOGONALITY_TOLERANCE:
                raise ValueError(f"the last {size} rows of the array {name} must be an orthogonal matrix")
            factor[:] = values
