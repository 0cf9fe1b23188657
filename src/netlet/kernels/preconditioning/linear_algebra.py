"""Single-threaded operations on small padded matrices. Each keeps zeros in the padding of its output."""

from __future__ import annotations

import math

from numpy import float64

from netlet.kernels.compiler import kernel
from netlet.kernels.gemm import MODE_ADD, matmul
from netlet.kernels.matrix import PANEL_VECTORS, Float64Bits, Matrix, for_each_vector
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, fma, reinterpret

_MIN_COLUMN_NORM = 1e-100  # a column with a smaller norm gets no Householder reflection


@formula
def emit_linear_combination(x_factor: Scalar, x: Matrix, y_factor: Scalar, y: Matrix, out: Matrix) -> None:
    """Emit the loop of `combine_matrices`, for factors that are floats."""
    a, b = out.splat(x_factor), out.splat(y_factor)
    for_each_vector(out, lambda i, j: out.store(i, j, fma(x.load(i, j), a, y.load(i, j) * b)))


@kernel
def combine_matrices(x_factor: Float64Bits, x: Matrix, y_factor: Float64Bits, y: Matrix, out: Matrix) -> None:
    """Set out = x_factor x + y_factor y. `out` may be x or y."""
    emit_linear_combination(reinterpret(x_factor), x, reinterpret(y_factor), y, out)


@kernel
def copy_matrix(x: Matrix, out: Matrix) -> None:
    """Copy the upper left corner of x to `out`."""
    for i in range(out.row_count):
        for j in range(0, out.column_count, out.lane_count):
            out.store(i, j, x.load(i, j))


@kernel
def fill_diagonal_matrix(out: Matrix, value: int) -> None:
    """Set the square matrix `out` to `value` times the identity."""
    for i in range(out.row_count):
        for j in range(0, out.column_count, out.lane_count):
            out.store(i, j, out.splat(0.0))
        out[i, i] = value


@kernel
def multiply_matrices(left: Matrix, right: Matrix, out: Matrix, accumulates: int) -> None:
    """Set `out` to left @ right, or add the product to it if `accumulates`. `left` may have any strides."""
    panel_width = PANEL_VECTORS * out.lane_count
    for j in range(0, out.column_count, panel_width):
        panel = out[:, j : j + panel_width]
        matmul(left, right[:, j:], panel if accumulates else panel.make_zeros(), panel, MODE_ADD)


@kernel
def _apply_reflection(reflector: Matrix, k: int, x: Matrix, projection: Matrix) -> None:
    """Multiply x[k:, k:] by I - vᵀ v, for v = reflector[:, k:]. It may also change x[k:, :k]."""
    start = k & -x.lane_count
    v, trailing, row = reflector[:, k:], x[k:, start:], projection[:1, start:]
    multiply_matrices(v, trailing, row, 0)
    for j in range(0, row.column_count, row.lane_count):
        row.store(0, j, -row.load(0, j))
    multiply_matrices(v.T, row, trailing, 1)


@kernel
def compute_qr_basis(x: Matrix, out: Matrix, reflectors: Matrix, projection: Matrix) -> None:
    """Set `out` to Q of the Householder QR factorization of x, which is orthogonal even if x is singular.

    All matrices have the same square shape. x, `reflectors` and `projection` are overwritten.
    """
    size = x.row_count
    for k in range(size):
        squared_norm = 0.0
        for i in range(k, size):
            squared_norm += float64(x[i, k]) * x[i, k]
        norm, pivot = math.sqrt(squared_norm), float64(x[k, k])
        scale = 0.0 if norm < _MIN_COLUMN_NORM else 1.0 / math.sqrt(squared_norm + norm * abs(pivot))
        reflectors[k, k] = (pivot + math.copysign(norm, pivot)) * scale
        for i in range(k + 1, size):
            reflectors[k, i] = x[i, k] * scale
        _apply_reflection(reflectors[k : k + 1, :], k, x, projection)
    fill_diagonal_matrix(out, 1)
    for k in range(size - 1, -1, -1):
        _apply_reflection(reflectors[k : k + 1, :], k, out, projection)
