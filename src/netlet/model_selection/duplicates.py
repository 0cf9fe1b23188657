"""Detection of exact duplicate rows. In different folds, they would make the score reward memorization."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from netlet.utils.typing import Array, IndexArray

MIN_DUPLICATE_FRACTION = 0.01  # of the rows; fewer duplicates cannot move a score by more than its margin
MIN_CHANCE_RATIO = 4  # to the number of duplicates after each column is permuted independently
MIN_DISTINCT_ROW_COUNT = 20  # with fewer, the table enumerates all cases, and new rows will be duplicates too
_BLOCK_ROW_COUNT = 8192  # hashed at a time, to stay within the cache


def find_duplicates(X: Array, y: Array, seed: int, sampling_fraction: float = 1.0) -> IndexArray | None:
    """Return a code from 0 that duplicate rows share, or None if there are too few duplicates to matter.

    In a table with few distinct values, rows repeat by chance, as they will in new data. Such repeats do not
    count as duplicates. `X` is float32, and holds `sampling_fraction` of the table's rows.
    """
    hashes = hash_rows(X, y)
    repeat_count = _count_repeats(hashes)
    if repeat_count < MIN_DUPLICATE_FRACTION * sampling_fraction * len(y):
        return None
    if _is_explained_by_chance(X, repeat_count, seed):
        return None
    _, first_rows, codes = np.unique(hashes, return_index=True, return_inverse=True)
    # Numbering by first occurrence makes the codes independent of the hashes, and so of the columns' units.
    return np.unique(first_rows[codes], return_inverse=True)[1]


def has_natural_repeats(X: Array, y: Array, seed: int) -> bool:
    """Return whether so many rows repeat by chance that equal rows must not be forced into one fold."""
    repeat_count = _count_repeats(hash_rows(X, y))
    return repeat_count >= MIN_DUPLICATE_FRACTION * len(y) and _is_explained_by_chance(X, repeat_count, seed)


def _is_explained_by_chance(X: Array, repeat_count: int, seed: int) -> bool:
    if len(X) - repeat_count < MIN_DISTINCT_ROW_COUNT:
        return True
    permuted_hashes = _hash_columns(map(np.random.default_rng(seed).permutation, X.view(np.uint32).T))
    return repeat_count <= MIN_CHANCE_RATIO * _count_repeats(permuted_hashes)


def _count_repeats(hashes: NDArray[np.uint64]) -> int:
    sorted_hashes = np.sort(hashes)
    return int(np.count_nonzero(sorted_hashes[1:] == sorted_hashes[:-1]))


def hash_rows(X: Array, y: Array) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row of the float32 `X` together with its target."""
    blocks = (slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(y), _BLOCK_ROW_COUNT))
    target_bits = y.astype(np.float64).view(np.uint64)
    return np.concatenate([_hash_columns([*X[rows].view(np.uint32).T, target_bits[rows]]) for rows in blocks])


def _hash_columns(columns: Iterable[Array]) -> NDArray[np.uint64]:
    hashes: Array = np.zeros(1, np.uint64)
    for column in columns:
        hashes = (hashes + column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes
