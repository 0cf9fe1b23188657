"""Inverted dropout (Srivastava et al., 2014): outputs are scaled in training, so inference is unchanged."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Float64Bits, Matrix
from netlet.kernels.random import derive_row_key, sample_uniform
from netlet.kernels.vectors import reinterpret, select


@kernel
def forward(
    context: KernelContext,
    x: Matrix,
    y: Matrix,
    derivative: Matrix,
    has_derivative: int,
    rate: Float64Bits,
    stream: int,
) -> None:
    """Compute y = x * mask, and store the mask in `derivative`.

    If `has_derivative`, it holds the previous layer's activation derivative, and is multiplied by the mask.
    The mask is a function of the seed, the layer's `stream`, the step and the row's index in the batch.
    """
    drop_probability = reinterpret(rate)
    scale = x.splat(1.0 / (1.0 - drop_probability))
    for i in range(context.row_start, context.row_stop):
        key = derive_row_key(context.seed, stream, context.step, context.batch_offset + i)
        for j in range(0, x.column_count, x.lane_count):
            mask = select(sample_uniform(key, j, scale) < drop_probability, 0.0, scale)
            derivative.store(i, j, derivative.load(i, j) * mask if has_derivative else mask)
            y.store(i, j, x.load(i, j) * mask)
