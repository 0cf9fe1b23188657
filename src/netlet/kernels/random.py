"""Counter-based random numbers: pure functions of a key and a counter, independent of thread scheduling."""

from netlet.kernels.tracing import formula
from netlet.kernels.vectors import (
    Scalar,
    Vector,
    clamp_max,
    clamp_min,
    convert,
    make_lane_indices,
    repeat_while_any,
    select,
)

SHUFFLE_LANE_COUNT = 32
MAX_SHUFFLE_SIZE = 2**31 - 2**17  # the permuted range, which is slightly larger, must fit in int32


@formula
def derive_key(key: Scalar, counter: Scalar) -> Scalar:
    """Return 64 random bits for `key` and `counter`, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = key + (counter + 1) * 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


@formula
def derive_row_key(seed: Scalar, stream: Scalar, step: Scalar, row: Scalar) -> Scalar:
    """Return the key for one row in one step. Each layer, or each sampling call, has a separate `stream`."""
    return derive_key(derive_key(derive_key(seed, stream), step), row)


def _mix_bits(x: Vector) -> Vector:
    """Apply the MurmurHash3 finalizer (Appleby, 2011), a bijection of 32-bit integers."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


@formula
def sample_uniform(key: Scalar, j: Scalar, like: Vector) -> Vector:
    """Return elements j, j + 1, ... of the uniform [0, 1) sequence for `key`, with the type of `like`."""
    bits = _mix_bits(((make_lane_indices(like.numba_type.lane_count) + j) * 0x9E3779B9) ^ key)
    return convert(bits >> 8, like.numba_type) * 2.0**-24


def _apply_feistel_network(x: Vector, keys: list[Scalar], low_bit_count: Scalar, high_size: Scalar) -> Vector:
    """Evaluate a random permutation of range(high_size << low_bit_count) at x.

    The rounds alternately add a hash of the low bits to the high bits, and the reverse.
    """
    low_mask = (1 << low_bit_count) - 1
    high, low = x >> low_bit_count, x & low_mask
    for high_key, low_key in zip(keys[::2], keys[1::2], strict=True):
        high = high + ((_hash_to_16_bits(low, high_key) * high_size) >> 16)
        high = select(high < high_size, high, high - high_size)
        low = (low + _hash_to_16_bits(high, low_key)) & low_mask
    return (high << low_bit_count) | low


def _hash_to_16_bits(x: Vector, key: Scalar) -> Vector:
    x = (x + key) * 0x85EBCA6B
    return ((x ^ (x >> 15)) * 0xC2B2AE35) >> 16


@formula
def evaluate_permutation(key: Scalar, start: Scalar, size: Scalar, low_bit_count: Scalar) -> Vector:
    """Return elements start, start + 1, ... of a random permutation of range(size).

    `size` is at most MAX_SHUFFLE_SIZE, and `low_bit_count` is about half its bit length. The Feistel network
    permutes a slightly larger range, so each lane reapplies it until the result is in range (cycle walking).
    """
    keys = [derive_key(key, round_index) for round_index in range(6)]
    high_size = clamp_min((size >> low_bit_count) + 1, 4)

    def permute_lanes(x: Vector, is_pending: Vector) -> tuple[Vector, Vector]:
        x = select(is_pending, _apply_feistel_network(x, keys, low_bit_count, high_size), x)
        return x, x >= size

    indices = clamp_max(make_lane_indices(SHUFFLE_LANE_COUNT) + start, size - 1)
    return repeat_while_any(indices, indices >= 0, permute_lanes)
