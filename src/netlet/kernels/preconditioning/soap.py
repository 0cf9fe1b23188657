"""SOAP (Vyas et al., 2024): Adam in the eigenbases of the moving sums of G Gᵀ and Gᵀ G, for the gradient G.

A factor is the state of one side of a block. For a side of length n it has shape (2n, n): the moving sum,
followed by its basis Q, whose columns estimate the eigenvectors. Both of Adam's moments are stored in the
rotated coordinates, Q_leftᵀ G Q_right.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.gemm import transpose
from netlet.kernels.matrix import Float64Matrix, Int64Matrix, Matrix, PanelMatrix, for_each_vector
from netlet.kernels.optimizers import FIRST_MOMENT, SECOND_MOMENT
from netlet.kernels.preconditioning.blocks import (
    DECAY,
    OWNER,
    REFRESH_PERIOD,
    apply_step,
    get_block_panel,
    get_scratch_matrix,
    read_gradient,
)
from netlet.kernels.preconditioning.linear_algebra import (
    combine_matrices,
    compute_qr_basis,
    copy_matrix,
    fill_diagonal_matrix,
    multiply_matrices,
)
from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, add_twice_sqrt, fma, reinterpret

# The power iteration adds this multiple of the identity to statistics of trace 1, so that a basis vector in
# their null space is preserved.
_EIGENVALUE_SHIFT = 1e-9
_MIN_TRACE = 1e-30


@formula
def _emit_adam_direction(
    gradient: Matrix, weights: Matrix, buffer_stride: Scalar, beta1: Scalar, beta2: Scalar, epsilon: Scalar
) -> None:
    """Update the moments m and v of `weights`, and replace `gradient` by m / (2 (√v + epsilon))."""
    first_moment = weights.offset_by(FIRST_MOMENT * buffer_stride)
    second_moment = weights.offset_by(SECOND_MOMENT * buffer_stride)
    first_rate, second_rate, twice_epsilon = map(weights.splat, (1.0 - beta1, 1.0 - beta2, 2.0 * epsilon))

    def update_vector(i: Scalar, j: Scalar) -> None:
        g, m, v = gradient.load(i, j), first_moment.load(i, j), second_moment.load(i, j)
        m, v = fma(g - m, first_rate, m), fma(fma(g, g, -v), second_rate, v)
        first_moment.store(i, j, m)
        second_moment.store(i, j, v)
        gradient.store(i, j, m / add_twice_sqrt(v, twice_epsilon))

    for_each_vector(weights, update_vector)


@kernel
def _refresh_basis(factor: Matrix, block: Int64Matrix, scratch: Matrix, first_output: int) -> None:
    """Sort the basis of `factor` by decreasing eigenvalue, and improve it by a power iteration and QR.

    Scratch matrix `first_output` receives Q_oldᵀ Q_new, and the next one the permutation matrix of the sort.
    """
    size = factor.column_count
    statistics, basis = factor[:size, :], factor[size:, :]
    product = get_scratch_matrix(scratch, block, 0, size, size)
    sorted_product = get_scratch_matrix(scratch, block, 1, size, size)
    new_basis = get_scratch_matrix(scratch, block, 2, size, size)
    eigenvalues = get_scratch_matrix(scratch, block, 3, 1, size)
    rotation = get_scratch_matrix(scratch, block, first_output, size, size)
    permutation = get_scratch_matrix(scratch, block, first_output + 1, size, size)

    trace = _MIN_TRACE
    for i in range(size):
        trace += statistics[i, i]
    multiply_matrices(statistics, basis, product, 0)
    combine_matrices(reinterpret(1.0 / trace), product, reinterpret(_EIGENVALUE_SHIFT), basis, product)
    for j in range(0, size, basis.lane_count):
        sums = basis.splat(0.0)
        for i in range(size):
            sums = fma(basis.load(i, j), product.load(i, j), sums)
        eigenvalues.store(0, j, sums)
    fill_diagonal_matrix(permutation, 0)
    for j in range(size):
        eigenvalue, sorted_index = eigenvalues[0, j], 0
        for k in range(j):
            sorted_index += eigenvalues[0, k] >= eigenvalue
        for k in range(j + 1, size):
            sorted_index += eigenvalues[0, k] > eigenvalue
        permutation[j, sorted_index] = 1.0
    multiply_matrices(product, permutation, sorted_product, 0)
    compute_qr_basis(sorted_product, new_basis, product, eigenvalues)
    multiply_matrices(basis.T, new_basis, rotation, 0)
    copy_matrix(new_basis, basis)


@kernel
def _refresh_block(
    context: KernelContext, w: PanelMatrix, block: Int64Matrix, scratch: Matrix, left: Matrix, right: Matrix
) -> None:
    """Refresh both bases. Rotate the first moment into them, and permute the second moment."""
    row_count, column_count = left.column_count, right.column_count
    _refresh_basis(left, block, scratch, 4)
    _refresh_basis(right, block, scratch, 6)
    moment = get_scratch_matrix(scratch, block, 0, row_count, column_count)
    product = get_scratch_matrix(scratch, block, 1, row_count, column_count)
    for index in range(2):
        offset = (FIRST_MOMENT + index) * context.buffer_stride
        left_transform = get_scratch_matrix(scratch, block, 4 + index, row_count, row_count)
        right_transform = get_scratch_matrix(scratch, block, 6 + index, column_count, column_count)
        j = 0
        while j < column_count:
            panel = get_block_panel(w, block, j).offset_by(offset)
            copy_matrix(panel, moment[:, j : j + panel.column_count])
            j += panel.column_count
        multiply_matrices(moment, right_transform, product, 0)
        j = 0
        while j < column_count:
            panel = get_block_panel(w, block, j).offset_by(offset)
            multiply_matrices(left_transform.T, product[:, j:], panel, 0)
            j += panel.column_count


@kernel
def update_block(
    context: KernelContext,
    w: PanelMatrix,
    block: Int64Matrix,
    settings: Float64Matrix,
    scratch: Matrix,
    left: Matrix,
    right: Matrix,
) -> None:
    """In the last pass of a batch, apply one step of SOAP to `block`, with the factors `left` and `right`."""
    if not context.is_last_pass or block[0, OWNER] % context.thread_count != context.rank:
        return
    scratch = scratch[context.rank :, :]
    row_count, column_count = left.column_count, right.column_count
    left_basis, right_basis = left[row_count:, :], right[column_count:, :]
    gradient = get_scratch_matrix(scratch, block, 0, row_count, column_count)
    read_gradient(context, w, block, settings, gradient)

    transposed = get_scratch_matrix(scratch, block, 1, column_count, row_count)
    transpose(gradient, transposed)
    for x, statistics in ((transposed, left[:row_count, :]), (gradient, right[:column_count, :])):
        combine_matrices(
            reinterpret(settings[0, DECAY]), statistics, reinterpret(0.0), statistics, statistics
        )
        multiply_matrices(x.T, x, statistics, 1)

    product = get_scratch_matrix(scratch, block, 1, row_count, column_count)
    multiply_matrices(gradient, right_basis, product, 0)
    multiply_matrices(left_basis.T, product, gradient, 0)
    epsilon = context.epsilon * context.epsilon_correction
    j = 0
    while j < column_count:
        panel = get_block_panel(w, block, j)
        _emit_adam_direction(
            gradient[:, j:],
            panel,
            context.buffer_stride,
            context.momentum,
            context.second_moment_decay,
            epsilon,
        )
        j += panel.column_count
    multiply_matrices(left_basis, gradient, product, 0)
    right_inverse = get_scratch_matrix(scratch, block, 2, column_count, column_count)
    transpose(right_basis, right_inverse)
    multiply_matrices(product, right_inverse, gradient, 0)
    apply_step(context, w, block, settings, gradient, reinterpret(2.0 * context.rate_correction))

    step = context.optimizer_step + 1
    if step in (2, 5, 10) or step % int(settings[0, REFRESH_PERIOD]) == 0:
        _refresh_block(context, w, block, scratch, left, right)
