"""The matrix views that kernels take. They own no memory, check no bounds, and take no negative indices."""

from collections.abc import Callable
from typing import Any

from netlet.kernels import vectors
from netlet.kernels.tracing import view
from netlet.kernels.vectors import REGISTER_COUNT, VECTOR_BITS, Scalar, Vector, advance_pointer, clamp_max

PANEL_VECTORS = 4 if REGISTER_COUNT == 32 else 2  # the width of the widest tile in `gemm`, in vectors


@view
class Matrix:
    """A strided 2-D view that is indexed and sliced as in NumPy. Strides are in elements, and may be zero.

    The rows of netlet's buffers are padded to a multiple of the vector length, which `load` and `store`
    require. A matrix with no rows stands for an absent optional argument.
    """

    data: Any
    row_count: Scalar
    column_count: Scalar
    row_stride: Scalar
    column_stride: Scalar

    @property
    def lane_count(self) -> int:
        """The number of elements in a SIMD vector of this element type."""
        return int(VECTOR_BITS // self.data.numba_type.dtype.bitwidth)

    @property
    def vectors_per_row(self) -> Scalar:
        """The number of vectors in a padded row."""
        return (self.column_count + (self.lane_count - 1)) // self.lane_count

    @property
    def T(self) -> Matrix:  # noqa: N802
        """The transposed view."""
        return Matrix(self.data, self.column_count, self.row_count, self.column_stride, self.row_stride)

    def _get_pointer(self, i: Scalar, j: Scalar) -> Any:
        return advance_pointer(self.data, i * self.row_stride + j * self.column_stride)

    def _get_contiguous_pointer(self, i: Scalar, j: Scalar) -> Any:
        """Return a pointer to element (i, j), assuming that the column stride is 1."""
        return advance_pointer(self.data, i * self.row_stride + j)

    def __getitem__(self, index: tuple[Any, Any]) -> Any:
        """Return the element at two integers, or the view at two slices."""
        i, j = index
        if not isinstance(i, slice):
            return vectors.load(self._get_pointer(i, j))
        row_count = clamp_max(i.stop, self.row_count) - i.start
        column_count = clamp_max(j.stop, self.column_count) - j.start
        data = self._get_pointer(i.start, j.start)
        return Matrix(data, row_count, column_count, self.row_stride, self.column_stride)

    def __setitem__(self, index: tuple[Scalar, Scalar], x: Scalar) -> None:
        vectors.store(self._get_pointer(*index), x)

    def load(self, i: Scalar, j: Scalar) -> Vector:
        """Return the vector of row i that starts at column j, including any padding."""
        return vectors.load(self._get_contiguous_pointer(i, j), self.lane_count)

    def store(self, i: Scalar, j: Scalar, x: Vector) -> None:
        """Write the vector x to row i from column j, including any padding."""
        vectors.store(self._get_contiguous_pointer(i, j), x)

    def load_masked(self, i: Scalar, j: Scalar, like: Vector) -> Vector:
        """Load a vector from an unpadded row, converted to the type of `like`. Lanes past the end are 0."""
        pointer = self._get_contiguous_pointer(i, j)
        lane_count = like.numba_type.lane_count
        remaining = self.column_count - j
        cases = [
            lambda: [vectors.load(pointer, lane_count, remaining)],
            lambda: [vectors.load(pointer, lane_count)],
        ]
        return vectors.convert(vectors.switch(remaining >= lane_count, cases)[0], like.numba_type)

    def load_strided(self, i: Scalar, j: Scalar, like: Vector) -> Vector:
        """Load a vector as `load_masked` does, for any column stride."""
        lane_count = like.numba_type.lane_count

        def insert_element(lane: Scalar, x: Vector) -> list[Vector]:
            is_target_lane = vectors.make_lane_indices(lane_count) == lane
            return [lane + 1, vectors.select(is_target_lane, vectors.splat(self[i, j + lane], like), x)]

        def load_elements() -> list[Vector]:
            count = clamp_max(self.column_count - j, lane_count)
            return vectors.repeat(count, [self.row_count * 0, vectors.splat(0.0, like)], insert_element)[1:]

        cases = [load_elements, lambda: [self.load_masked(i, j, like)]]
        return vectors.switch(self.column_stride == 1, cases)[0]

    def store_masked(self, i: Scalar, j: Scalar, x: Vector) -> None:
        """Store a vector to an unpadded row. Lanes past the end of the row are not written."""
        pointer = self._get_contiguous_pointer(i, j)
        remaining = self.column_count - j
        cases = [lambda: vectors.store(pointer, x, remaining), lambda: vectors.store(pointer, x)]
        vectors.switch(remaining >= x.numba_type.lane_count, cases)

    def get_address(self, i: Scalar, j: Scalar) -> Scalar:
        """Return the address of element (i, j), as an integer."""
        return vectors.get_address(self._get_pointer(i, j))

    def prefetch(self, i: Scalar, j: Scalar) -> None:
        """Prefetch the cache line of element (i, j), which may be out of bounds."""
        vectors.prefetch(self.get_address(i, j))

    def splat(self, x: Scalar) -> Vector:
        """Return a vector of this matrix's element type with `x` in every lane."""
        return vectors.convert(x, vectors.get_vector_type(self.data.numba_type.dtype))

    def broadcast_row(self) -> Matrix:
        """Return a view that repeats the first row an unbounded number of times."""
        return Matrix(self.data, 1 << 62, self.column_count, 0, self.column_stride)

    def offset_by(self, offset: Scalar) -> Matrix:
        """Return a view of the same shape, with a column stride of 1, that starts `offset` elements later."""
        data = advance_pointer(self.data, offset)
        return Matrix(data, self.row_count, self.column_count, self.row_stride, 1)

    def view_padded(self, i: Scalar, row_count: Scalar, column_count: Scalar) -> Matrix:
        """Return the memory of row i as a padded matrix of shape (row_count, column_count)."""
        data = self._get_pointer(i, 0)
        row_stride = (column_count + (self.lane_count - 1)) & -self.lane_count
        return Matrix(data, row_count, column_count, row_stride, 1)

    def view_unpadded(self, row_count: Scalar, column_count: Scalar) -> Matrix:
        """Return the first row as a matrix without padding, such as an image of shape (pixels, channels)."""
        return Matrix(self.data, row_count, column_count, column_count, 1)

    def make_zeros(self) -> Matrix:
        """Return a read-only matrix of zeros with this shape and type. It may be at most one panel wide."""
        zeros = [0.0] * PANEL_VECTORS * self.lane_count
        data = vectors.make_constant_array(zeros, self.data.numba_type.dtype)
        return Matrix(data, self.row_count, self.column_count, 0, 1)

    def make_ones(self, row_count: Scalar, column_count: Scalar) -> Matrix:
        """Return a read-only matrix of ones of this type, for the left operand of `gemm.matmul`."""
        data = vectors.make_constant_array([1.0], self.data.numba_type.dtype)
        return Matrix(data, row_count, column_count, 0, 0)


@view
class PanelMatrix:
    """A weight matrix stored as contiguous panels of `panel_width` columns, for sequential memory access."""

    data: Any
    row_count: Scalar
    column_count: Scalar
    panel_width: Scalar

    def get_panel(self, j: Scalar, stop: Scalar) -> Matrix:
        """Return the columns from j to `stop`, or to the end of the panel that contains j if that is less."""
        panel_start = j // self.panel_width * self.panel_width
        column_count = clamp_max(panel_start + self.panel_width, stop) - j
        data = advance_pointer(self.data, panel_start * self.row_count + (j - panel_start))
        return Matrix(data, self.row_count, column_count, self.panel_width, 1)


# In a kernel's signature, `Matrix` and `PanelMatrix` have the network's dtype. These aliases select others.
type SourceMatrix = Matrix  # the caller's data: float32, float64 or uint8, with any strides
type Int64Matrix = Matrix
type Int32Matrix = Matrix
type Float64Matrix = Matrix
type Float64Bits = Any  # a float64 that is passed as an int64; `reinterpret` converts in both directions


def for_each_vector(x: Matrix, body: Callable[[Scalar, Scalar], None]) -> None:
    """In a formula, emit a loop that runs `body(i, j)` for each vector of x, which must not be empty."""

    def visit_vector(i: Scalar, j: Scalar) -> list[Scalar]:
        body(i, j)
        return [i, j + x.lane_count]

    def visit_row(i: Scalar) -> list[Scalar]:
        vectors.repeat(x.vectors_per_row, [i, x.row_count * 0], visit_vector)
        return [i + 1]

    vectors.repeat(x.row_count, [x.row_count * 0], visit_row)
