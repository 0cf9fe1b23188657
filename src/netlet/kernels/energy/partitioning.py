"""Partition the visible layer between threads, so that each thread's weights stay in its cache.

A product over that layer becomes a sum over the partitions, whose number does not depend on the thread count.
"""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.energy.sparse_gemm import get_replica_range
from netlet.kernels.matrix import Matrix

PARTITION_ALIGNMENT = 16  # in units, so that partitions meet at cache line boundaries


@kernel
def select_partition(context: KernelContext, partition: int, partition_count: int) -> None:
    """Set the row range for the subsequent calls: all rows if this task owns `partition`, and else none.

    If there are more threads than partitions, several tasks own a partition and divide its rows.
    """
    first_owner = partition * context.thread_count // partition_count
    owner_count = max((partition + 1) * context.thread_count // partition_count - first_owner, 1)
    context.row_start = context.row_stop = 0
    if first_owner <= context.rank < first_owner + owner_count:
        start, stop = partition_range(context.row_count, 1, context.rank - first_owner, owner_count)
        context.row_start, context.row_stop = start, stop


@kernel
def sum_partitions(context: KernelContext, partial_sums: Matrix, bias: Matrix, z: Matrix) -> None:
    """Compute z = bias + the sum of the matrices of z's shape that `partial_sums` stacks vertically."""
    start, stop = get_replica_range(z, context.capacity, context.row_start, context.row_stop)
    for i in range(start, stop):
        for j in range(0, z.column_count, z.lane_count):
            sums, row = bias.load(0, j), i
            while row < partial_sums.row_count:
                sums += partial_sums.load(row, j)
                row += z.row_count
            z.store(i, j, sums)
