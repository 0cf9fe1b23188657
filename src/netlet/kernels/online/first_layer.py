"""Online SGD for the first layer, on a block of rows at a time.

Row t uses the weights W + Σ X[s]ᵀ Δ[s], summed over s < t, where Δ[s] is the gradient of the preactivation
of row s times minus its learning rate. Its preactivation is therefore Z[t] + Σ G[t, s] Δ[s], with Z = X W + b
and the Gram matrix G = X Xᵀ + 1. All updates of the block are applied to W at the end.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, get_prefetch_queue, partition_range
from netlet.kernels.gemm import MODE_ADD, matmul, matmul_with_prefetch, transpose
from netlet.kernels.matrix import Matrix, PanelMatrix


@kernel
def compute_gram_matrix(
    context: KernelContext, x: Matrix, x_transposed: Matrix, constant: Matrix, gram: Matrix
) -> None:
    """Compute gram = x xᵀ + constant below the diagonal. `x_transposed` is a scratch buffer.

    The last task does this, because it has the fewest columns of the concurrent product x w.
    """
    row_count = context.row_count
    if context.rank == context.thread_count - 1:
        transpose(x[:row_count, :], x_transposed)
        for j in range(0, row_count - 1, gram.lane_count):
            left, right = x[j:row_count, :], x_transposed[:, j:row_count]
            out = gram[j:row_count, j : min(j + gram.lane_count, row_count)]
            matmul(left, right, constant.broadcast_row(), out, MODE_ADD)


@kernel
def apply_block_updates(
    context: KernelContext, x: Matrix, updates: Matrix, w: PanelMatrix, b: Matrix
) -> None:
    """Compute w += xᵀ updates and b += 1ᵀ updates, where `updates` is Δ. Without a bias, b has no rows."""
    row_count = context.row_count
    j, stop = partition_range(w.column_count, x.lane_count, context.rank, context.thread_count)
    while j < stop:
        panel = w.get_panel(j, stop)
        j_stop = j + panel.column_count
        left, right = x[:row_count, :].T, updates[:row_count, j:j_stop]
        queue = get_prefetch_queue(context.queue_address)
        matmul_with_prefetch(left, right, panel, panel, MODE_ADD, queue)
        matmul(x.make_ones(b.row_count, row_count), right, b[:, j:j_stop], b[:, j:j_stop], MODE_ADD)
        j = j_stop
