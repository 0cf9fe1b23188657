"""A convolution's geometry as tables of offsets, so that kernels need no strides, padding or window sizes.

Each image is first copied to a staging buffer, which surrounds it with its zero padding. In this package:

- A pixel is a position at which the filters are applied.
- A tap is one input of a filter, which corresponds to one row of the weight matrix.
- A window is a group of pixels that is pooled, and its members are those pixels. Without pooling, each
  window has one member.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlet.kernels.matrix import Int64Matrix, Matrix, for_each_vector
from netlet.kernels.tracing import formula, view
from netlet.kernels.vectors import Scalar, advance_pointer, load

Offsets = NDArray[np.int64]
QUAD_SIZE = 4  # the maximum area of a pooling window that is fused into a convolution


class ConvLayout(NamedTuple):
    """The geometry of one convolution. Offsets are in elements, and by default into the staging buffer."""

    # The image is copied to the staging buffer as contiguous runs.
    run_count: int
    run_length: int
    image_offset: int  # of the first run
    run_stride: int
    staging_size: int  # in elements, including one spare vector
    filter_count: int
    window_area: int
    activation_code: int

    # The forward pass.
    tap_offsets: Offsets  # from a pixel to each tap
    pixel_offsets: Offsets  # grouped by window
    pixel_block_size: int  # pixels whose sums stay in the L1 cache until they are pooled
    sum_window_offsets: Offsets  # in those sums, of each window's first member
    sum_member_offsets: Offsets  # in those sums, from a window's first member to each member

    # The weight gradient. With pooling, it reads quads: see `backward.compute_chunk_gradients`.
    quad_member_offsets: Offsets  # from a window's first member to each of QUAD_SIZE members
    quad_count: int  # the elements of the staging buffer that start a quad
    quad_tap_offsets: Offsets
    quad_window_offsets: Offsets  # of each window's first member
    window_block_size: int

    # The input gradient. A segment is a group of adjacent taps that fits in one vector.
    segment_bounds: Offsets  # the first tap of each segment, followed by the number of taps
    segment_offsets: Offsets  # from a pixel to each segment
    segment_block_size: int
    scatter_pixel_offsets: Offsets  # the pixels, in an order that avoids store-forwarding stalls
    scatter_output_offsets: Offsets  # for each of those pixels, of its window in the output
    scatter_member_indices: Offsets  # for each of those pixels, its index within its window

    def pack(self) -> Offsets:
        """Return one int64 row: the start of each field, the end of the last field, and then the fields."""
        fields = [np.ravel(field) for field in self]
        starts = np.cumsum([len(fields) + 1, *map(len, fields)])
        return np.concatenate([starts, *fields], dtype=np.int64)[None]


@view
class LayoutView:
    """A kernel's view of a packed `ConvLayout`. It has the same fields, with arrays as one-row matrices."""

    data: Any

    def __getattr__(self, name: str) -> Any:
        if name not in ConvLayout._fields:
            raise AttributeError(name)
        index = ConvLayout._fields.index(name)
        start = load(advance_pointer(self.data, index))
        stop = load(advance_pointer(self.data, index + 1))
        field = advance_pointer(self.data, start)
        return (
            load(field) if ConvLayout.__annotations__[name] is int else Matrix(field, 1, stop - start, 0, 1)
        )


@formula
def view_layout(packed_layout: Int64Matrix) -> LayoutView:
    """Return a view of the result of `ConvLayout.pack`."""
    return LayoutView(packed_layout.data)


@formula
def get_image_runs(layout: LayoutView, x: Matrix, i: Scalar) -> Matrix:
    """Return image i of x as a matrix of shape (run_count, run_length)."""
    data = advance_pointer(x.data, i * x.row_stride)
    return Matrix(data, layout.run_count, layout.run_length, layout.run_length, 1)


@formula
def get_staging_runs(layout: LayoutView, staging: Matrix) -> Matrix:
    """Return the image's region of the staging buffer as a matrix of shape (run_count, run_length)."""
    data = advance_pointer(staging.data, layout.image_offset)
    return Matrix(data, layout.run_count, layout.run_length, layout.run_stride, 1)


@formula
def copy_runs(source: Matrix, destination: Matrix) -> None:
    """Copy an image to the staging buffer. Zeros past the end of a run land on padding or on a later run."""
    for_each_vector(source, lambda i, j: destination.store(i, j, source.load_masked(i, j, source.splat(0.0))))


@formula
def fill_zeros(x: Matrix) -> None:
    """Set every element of the padded matrix x to zero."""
    for_each_vector(x, lambda i, j: x.store(i, j, x.splat(0.0)))
