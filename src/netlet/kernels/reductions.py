"""Masking and horizontal reductions of SIMD vectors, with results that stay in vector registers."""

import operator
from collections.abc import Callable

from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Scalar, Vector, make_lane_indices, select, shuffle

REDUCTION_GROUP_SIZE = 4  # vectors that are reduced together, if a vector has at least this many lanes


@formula
def keep_first_lanes(x: Vector, count: Scalar, fill_value: Vector) -> Vector:
    """Return x in the first `count` lanes, and `fill_value` in the remaining lanes."""
    return select(make_lane_indices(x.numba_type.lane_count) < count, x, fill_value)


def reduce_lanes(x: Vector, combine: Callable[[Vector, Vector], Vector], stride: int = 1) -> Vector:
    """Return a butterfly reduction: each lane is combined with all lanes a multiple of `stride` away."""
    lane_count = x.numba_type.lane_count
    while stride < lane_count:
        x = combine(x, shuffle(x, x, [lane ^ stride for lane in range(lane_count)]))
        stride *= 2
    return x


def insert_lane_sums(x: Vector, first_lane: Scalar, vectors: list[Vector]) -> Vector:
    """Return x with lane `first_lane + k` replaced by the sum of the lanes of `vectors[k]`, for each k.

    `len(vectors)` must be a power of two that divides `first_lane`.
    """
    lane_count = x.numba_type.lane_count
    vector_count = len(vectors)
    stride = 1
    while len(vectors) > 1:
        direct = [lane + lane_count * bool(lane & stride) for lane in range(lane_count)]
        swapped = [(lane ^ stride) + lane_count * bool(lane & stride) for lane in range(lane_count)]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(*pair, direct) + shuffle(*pair, swapped) for pair in pairs]
        stride *= 2
    is_target_lane = (make_lane_indices(lane_count) & -vector_count) == first_lane
    return select(is_target_lane, reduce_lanes(vectors[0], operator.add, stride), x)
