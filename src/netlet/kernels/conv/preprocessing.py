"""Image preprocessing before the first convolution: standardization, and random shifts and flips."""

from __future__ import annotations

from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext
from netlet.kernels.matrix import Matrix
from netlet.kernels.random import derive_row_key

CENTER, FACTOR = range(2)  # the rows of `scaling`


@kernel
def standardize_images(context: KernelContext, x: Matrix, scaling: Matrix, y: Matrix) -> None:
    """Compute y = (x - center) * factor. `scaling` has a column for each element of an image."""
    for i in range(context.row_start, context.row_stop):
        for j in range(0, x.column_count, x.lane_count):
            y.store(i, j, (x.load(i, j) - scaling.load(CENTER, j)) * scaling.load(FACTOR, j))


@kernel
def augment_images(
    context: KernelContext,
    x: Matrix,
    y: Matrix,
    height: int,
    width: int,
    max_row_shift: int,
    max_column_shift: int,
    allow_flip: int,
    stream: int,
) -> None:
    """Shift each image randomly, replicating its edge pixels. If `allow_flip`, mirror half of the images.

    The transformation is a function of the seed, the layer's `stream`, the step and the index in the batch.
    """
    channel_count = x.column_count // (height * width)
    for i in range(context.row_start, context.row_stop):
        bits = derive_row_key(context.seed, stream, context.step, context.batch_offset + i)
        row_shift = (bits & 0xFFFFFF) % (2 * max_row_shift + 1) - max_row_shift
        column_shift = (bits >> 24 & 0xFFFFFF) % (2 * max_column_shift + 1) - max_column_shift
        first_column, direction = (
            (width - 1 + column_shift, -1) if bits >> 48 & allow_flip else (column_shift, 1)
        )
        source = x[i:, :].view_unpadded(height, width * channel_count)
        out = y[i:, :].view_unpadded(height, width * channel_count)
        for column in range(width):
            source_offset = min(max(first_column + direction * column, 0), width - 1) * channel_count
            for channel in range(channel_count):
                for row in range(height):
                    source_row = min(max(row + row_shift, 0), height - 1)
                    out[row, column * channel_count + channel] = source[source_row, source_offset + channel]
