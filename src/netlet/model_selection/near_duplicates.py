"""Detection of rows that repeat another row up to noise or rounding.

In data that is merely dense, even along a curve, doubling a radius at least doubles the number of neighbors.
Near-duplicates show as a plateau: a radius that holds many neighbors, with few more at twice that radius.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlet.data.encoding.encoder import Matrix
from netlet.model_selection.components import join_components
from netlet.model_selection.duplicates import MIN_CHANCE_RATIO, MIN_DUPLICATE_FRACTION, hash_rows
from netlet.model_selection.neighbors import NeighborIndex, Neighbors
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray

RADII = 0.18 / np.sqrt(2) ** np.arange(36)[::-1]  # in standard deviations, from 1e-6
PROBE_COUNT = 2048  # rows whose neighbors are counted to select the radius
TABLE_COUNT = 5
MAX_NEIGHBORS = 20  # a row with more lies in a dense region
MAX_CLUSTER_SIZE = 100  # a larger component is a chain through a dense region
MAX_GROWTH = 0.5  # neighbors gained by doubling the radius, as a fraction; a curve gives 1
MIN_Z_SCORE = 4
TARGET_TOLERANCE = 0.1  # in standard deviations of a regression target
MIN_CONTINUOUS_AGREEMENT, MIN_DISCRETE_AGREEMENT = 0.4, 0.85  # Cohen's kappa of the neighbors' targets
QUERY_BLOCK_SIZE = 2**15
MIN_VALUE_COUNT = 30
CONTINUOUS_FRACTION = 0.2  # of the rows, as a lower bound on the distinct values of a continuous feature


class NearDuplicates(NamedTuple):
    roots: IndexArray  # the first row of each row's cluster
    neighbor_index: NeighborIndex
    radius: float

    def match_rows(self, X: Matrix) -> IndexArray:
        """Return, for each row of `X`, the index of a near-duplicate among the indexed rows, or -1."""
        matches = np.full(len(X), -1)
        for start in range(0, len(X), QUERY_BLOCK_SIZE):
            queries = np.arange(start, min(start + QUERY_BLOCK_SIZE, len(X)))
            neighbors = self.neighbor_index.find_neighbors(X, queries, self.radius)
            matches[neighbors.queries] = neighbors.rows
        return matches


def find_near_duplicates(
    X: Matrix,
    y: Array,
    is_categorical: BoolArray,
    is_sequence: BoolArray,
    seed: int,
    sampling_fraction: float = 1.0,
) -> NearDuplicates | None:
    """Cluster the rows, or return None if too few are near-duplicates.

    `y` holds integer class codes or float targets. `X` holds `sampling_fraction` of the table's rows.
    Near-duplicates may differ in the features of `is_sequence`, such as a timestamp.
    """
    _, first_rows, inverse = np.unique(hash_rows(X, y), return_index=True, return_inverse=True)
    rows = np.sort(first_rows)  # exact duplicates have a separate rule, and would look like a plateau
    rng = np.random.default_rng(seed)
    probes = rng.choice(rows, min(int(PROBE_COUNT / sampling_fraction), len(rows)), replace=False)
    sample = X[probes[:PROBE_COUNT]]
    value_counts = ((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) + 1) * ~is_categorical
    if value_counts.max() < MIN_VALUE_COUNT:
        return None  # noise or a row number would have produced more distinct values
    weights = np.where(is_categorical, 1, _compute_inverse_deviations(sample)).astype(np.float32)
    is_continuous = (value_counts >= max(MIN_VALUE_COUNT, CONTINUOUS_FRACTION * len(sample))) & ~is_sequence
    continuous_count = np.count_nonzero(is_continuous)
    # Several continuous features identify a row, whatever the others hold. Discrete ones recur naturally.
    is_essential = is_continuous if continuous_count >= 3 else ~is_sequence
    min_agreement = MIN_CONTINUOUS_AGREEMENT if continuous_count >= 2 else MIN_DISCRETE_AGREEMENT
    for is_compared in np.unique([is_essential, np.full(X.shape[1], True)], axis=0):
        if np.count_nonzero(is_compared) < 2:
            continue
        categorical = np.flatnonzero(is_categorical & is_compared)
        index = NeighborIndex(X, rows, weights * is_compared, categorical, seed)
        radius = _select_radius(
            index, probes, y, 2 * MIN_DUPLICATE_FRACTION * sampling_fraction, min_agreement, seed
        )
        if radius is not None and (roots := _cluster_rows(index, radius)) is not None:
            return NearDuplicates(roots[first_rows[inverse]], index, radius)
    return None


def _select_radius(
    index: NeighborIndex, probes: IndexArray, y: Array, min_fraction: float, min_agreement: float, seed: int
) -> float | None:
    """Return the distance within which rows are near-duplicates, or None if there is no plateau."""
    for table_count in (1, TABLE_COUNT):  # one hash table is enough to rule out most tables
        index.build_tables(table_count)
        pair_counts = _count_plateau_pairs(index, probes, y, min_fraction, min_agreement)
        if not pair_counts.any():
            return None
    pair_counts[pair_counts <= MIN_CHANCE_RATIO * _count_chance_pairs(index, probes, seed)] = 0
    if not len(plateau := np.flatnonzero(pair_counts)):
        return None
    # Twice the radius that holds nearly all pairs covers the tail of the noise.
    return float(min(2 * RADII[np.argmax(pair_counts >= 0.99 * pair_counts.max())], RADII[plateau[-1]]))


def _compute_inverse_deviations(X: Matrix) -> FloatArray:
    """Return 1 over each feature's standard deviation, or 1 for a constant feature."""
    present = ~np.isnan(X)
    counts = np.maximum(present.sum(axis=0), 1)
    values = np.where(present, X, 0).astype(np.float64)
    values = (values - values.sum(axis=0) / counts) * present
    deviations = np.sqrt(np.square(values).sum(axis=0) / counts)
    return 1 / np.where(deviations > 1e-9, deviations, 1)


def _count_by_radius(neighbors: Neighbors, selected: BoolArray | slice = slice(None)) -> NDArray[np.int64]:
    """Return (queries, len(RADII) + 2) counts of the `selected` neighbors within each radius.

    Columns k and k + 2 are for a radius and its double.
    """
    queries, positions = np.unique(neighbors.queries, return_inverse=True)
    bins, bin_count = np.searchsorted([*RADII, 2 * RADII[-2]], neighbors.distances), len(RADII) + 2
    counts = np.bincount((positions * bin_count + bins)[selected], minlength=len(queries) * bin_count)
    return counts.reshape(-1, bin_count).cumsum(axis=1)


def _count_plateau_pairs(
    index: NeighborIndex, probes: IndexArray, y: Array, min_fraction: float, min_agreement: float
) -> NDArray[np.int64]:
    """Return the number of pairs within each of `RADII`, or 0 where it does not isolate near-duplicates."""
    neighbors = index.find_neighbors(index.X, probes, 2 * RADII[-1])
    tolerance = TARGET_TOLERANCE * y.std() if y.dtype.kind == "f" else 0
    chance_mismatch = np.mean(np.abs(y[probes] - np.roll(y[probes], 1)) > tolerance)
    mismatches = _count_by_radius(neighbors, np.abs(y[neighbors.queries] - y[neighbors.rows]) > tolerance)
    counts = _count_by_radius(neighbors)
    is_sparse = counts[:, 2:] <= MAX_NEIGHBORS
    inner, outer, mismatch_counts, probe_counts = (
        (values * is_sparse).sum(axis=0)
        for values in (counts[:, :-2], counts[:, 2:], mismatches[:, :-2], counts[:, :-2] > 0)
    )
    gained = outer - inner
    is_plateau = (
        (probe_counts >= min_fraction * len(probes))
        & (gained <= MAX_GROWTH * inner)
        & (inner - gained >= MIN_Z_SCORE * np.sqrt(2 * outer))  # a pair of two probes is counted twice
        & (mismatch_counts <= (1 - min_agreement) * chance_mismatch * inner)
    )
    return np.where(is_plateau, inner, 0)


def _count_chance_pairs(index: NeighborIndex, probes: IndexArray, seed: int) -> NDArray[np.int64]:
    """Count the pairs within each of `RADII` after shuffling each feature. A grid has as many as before."""
    shuffled = np.random.default_rng(seed).permuted(index.X, axis=0)
    control = NeighborIndex(shuffled, index.rows, index.weights, index.categorical, seed)
    control.build_tables(2)
    counts = _count_by_radius(control.find_neighbors(shuffled, probes, RADII[-1]))[:, :-2]
    return np.asarray((counts * (counts <= MAX_NEIGHBORS)).sum(axis=0))


def _cluster_rows(index: NeighborIndex, radius: float) -> IndexArray | None:
    """Return the first row of each row's cluster, or None if most neighbors form long chains instead."""
    roots = singletons = np.arange(len(index.X))
    for start in range(0, len(index.rows), QUERY_BLOCK_SIZE):
        neighbors = index.find_neighbors(index.X, index.rows[start : start + QUERY_BLOCK_SIZE], radius)
        roots = join_components(roots, neighbors.queries, neighbors.rows)
    sizes = np.bincount(roots)[roots]
    is_chained = sizes > MAX_CLUSTER_SIZE
    if 2 * np.count_nonzero(is_chained) > np.count_nonzero(sizes > 1):
        return None
    return np.where(is_chained, singletons, roots)
