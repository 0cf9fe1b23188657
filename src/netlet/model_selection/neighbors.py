"""Approximate fixed-radius neighbor search, by locality-sensitive hashing and sorting."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlet.data.encoding.encoder import Matrix
from netlet.utils.typing import FloatArray, IndexArray

WINDOW_SIZE = 12  # candidates on each side of a query's position in a hash table
GRID_DIMENSIONS = 7
SUBSET_SIZE = 3  # numeric features in a hash table that tolerates missing values in the others
BLOCK_VALUE_COUNT = 2**17


class Neighbors(NamedTuple):
    """Distinct pairs of a query row and an indexed row."""

    queries: IndexArray
    rows: IndexArray
    distances: NDArray[np.float32]


class HashTable:
    """Rows in order of their cell in a randomly projected grid, and then of one more projection."""

    def __init__(
        self, X: Matrix, rows: IndexArray, weights: Matrix, categorical: IndexArray, rng: np.random.Generator
    ) -> None:
        self.numeric, self.categorical = np.flatnonzero(weights), categorical
        directions = rng.standard_normal((GRID_DIMENSIONS + 1, len(self.numeric)), np.float32)
        self.projection = directions / np.linalg.norm(directions, axis=1)[:, None] * weights[self.numeric]
        self.offsets = rng.random(GRID_DIMENSIONS)
        self.multipliers = rng.integers(2**24, size=GRID_DIMENSIONS + len(categorical))
        keys = self.compute_keys(X, rows)
        order = np.argsort(keys)
        self.keys, self.rows = keys[order], rows[order]

    def compute_keys(self, X: Matrix, rows: IndexArray) -> FloatArray:
        """Return sort keys that differ by about the rows' distance within a cell, and widely across cells."""
        keys = np.empty(len(rows))
        for block in split_into_blocks(len(rows), X.shape[1]):
            values = X[rows[block]]
            values[np.isnan(values)] = 0
            # Unlike a BLAS product, einsum starts no threads, and a row's result is independent of its block.
            projected = np.einsum("ij,kj->ik", values.take(self.numeric, axis=1), self.projection)
            projected = projected.clip(-1e6, 1e6)
            cells = np.hstack([np.floor(projected[:, 1:] + self.offsets), values[:, self.categorical]])
            hashes = (cells.astype(np.int64) @ self.multipliers) % 2**24
            keys[block] = 64.0 * hashes + np.arcsinh(projected[:, 0])
        return keys

    def find_candidates(self, X: Matrix, queries: IndexArray, radius: float) -> tuple[IndexArray, IndexArray]:
        """Return pairs of a row of `X` from `queries` and an indexed row that has a similar key."""
        keys = self.compute_keys(X, queries)
        order = np.argsort(keys)  # binary search is several times faster for sorted keys
        keys, queries = keys[order], queries[order]
        lower, middle, upper = (
            self.keys.searchsorted(keys + side * (2 * radius + 1e-5)) for side in (-1, 0, 1)
        )
        start = np.maximum(lower, middle - WINDOW_SIZE)
        counts = np.minimum(upper, np.maximum(middle + WINDOW_SIZE + 1, start + 2 * WINDOW_SIZE + 1)) - start
        positions = np.arange(counts.sum()) + np.repeat(start - np.cumsum(counts) + counts, counts)
        return np.repeat(queries, counts), self.rows[positions]


class NeighborIndex:
    """An index of some `rows` of `X`, under the Chebyshev distance of the features times their `weights`.

    A weight of 0 excludes a feature. The `categorical` features must be equal. A value that only one row of
    a pair has is skipped, provided that the pair shares over twice as many.
    """

    def __init__(
        self, X: Matrix, rows: IndexArray, weights: Matrix, categorical: IndexArray, seed: int
    ) -> None:
        self.X, self.rows, self.weights, self.categorical = X, rows, weights, categorical
        self.has_missing = bool(np.isnan(X.max()))
        self.tables: list[HashTable] = []
        self._rng = np.random.default_rng(seed)

    def build_tables(self, count: int) -> None:
        """Extend the index to `count` hash tables of each type. Each one raises the recall."""
        weights = self.weights.copy()
        weights[self.categorical] = 0
        numeric = np.flatnonzero(weights)
        use_subsets = self.has_missing and len(numeric) > SUBSET_SIZE
        while len(self.tables) < count * (1 + use_subsets):
            self.tables.append(HashTable(self.X, self.rows, weights, self.categorical, self._rng))
            if use_subsets:
                # Consecutive subsets are disjoint, so that one missing value cannot hide a row from all.
                positions = np.arange(SUBSET_SIZE) + len(self.tables) // 2 * SUBSET_SIZE
                subset = np.isin(np.arange(len(weights)), numeric.take(positions, mode="wrap"))
                self.tables.append(
                    HashTable(self.X, self.rows, weights * subset, self.categorical, self._rng)
                )

    def find_neighbors(self, X: Matrix, queries: IndexArray, radius: float) -> Neighbors:
        """Return the indexed rows within `radius` of the rows `queries` of `X`, other than the row itself."""
        candidates = (
            self._filter_candidates(X, *table.find_candidates(X, queries, radius), radius)
            for table in self.tables
        )
        pairs = np.sort(np.concatenate([left * len(self.X) + right for left, right in candidates]))
        left, right = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(self.X))
        if X is self.X:
            left, right = left[left != right], right[left != right]
        distances = np.empty(len(left), np.float32)
        for block in split_into_blocks(len(left), X.shape[1]):
            distances[block] = self._measure_distances(X[left[block]], self.X[right[block]])
        is_near = distances <= radius
        return Neighbors(left[is_near], right[is_near], distances[is_near])

    def _filter_candidates(
        self, X: Matrix, left: IndexArray, right: IndexArray, radius: float
    ) -> tuple[IndexArray, IndexArray]:
        """Discard most distant pairs by a few features, which is cheaper than gathering whole rows."""
        for feature in np.flatnonzero(self.weights)[:2]:
            is_far = np.abs(X[left, feature] - self.X[right, feature]) * self.weights[feature] > radius
            left, right = left[~is_far], right[~is_far]
        return left, right

    def _measure_distances(self, left: Matrix, right: Matrix) -> NDArray[np.float32]:
        differences = np.abs(left - right) * self.weights
        distances = differences.max(axis=1)
        if len(partial := np.flatnonzero(np.isnan(distances))):
            distances[partial] = np.fmax.reduce(differences[partial], axis=1)
            present = [~np.isnan(side[partial]) & (self.weights > 0) for side in (left, right)]
            shared_counts, skipped_counts = (present[0] & present[1]).sum(1), (present[0] ^ present[1]).sum(1)
            distances[partial[shared_counts <= 2 * skipped_counts]] = np.inf
        return np.asarray(distances)


def split_into_blocks(row_count: int, row_size: int) -> list[slice]:
    """Return slices that cover `row_count` rows, each of about `BLOCK_VALUE_COUNT` values."""
    step = max(BLOCK_VALUE_COUNT // row_size, 16)
    return [slice(start, start + step) for start in range(0, row_count, step)]
