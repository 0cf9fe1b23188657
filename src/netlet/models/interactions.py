"""A search for pure interactions: sets of 2 to 4 columns that predict the target only together.

Each column is coded as up to 7 binary features. The parity of every combination of features is compared
with the sign of the residual, 64 rows at a time, and the best combinations are then tested on all rows.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from netlet.utils.typing import Array

BIN_COUNT = 16
# For each order, the number of features that have about 2**16 combinations.
MAX_FEATURE_COUNTS = {2: 362, 3: 74, 4: 36}
MAX_COLUMN_COUNT = MAX_FEATURE_COUNTS[2]
MAX_OUTPUT_COUNT = 3
MAX_TAIL_ROW_COUNT = 512  # rows searched at each end of the sorted residuals
CANDIDATE_COUNT = 8  # combinations of each order that are tested on all rows
WALSH_MASKS = np.array([4, 6, 2, 3, 7, 5, 1])  # over the 3 bits of an octile, by number of sign changes
MAX_CORRELATION = 0.5  # above it, two features' product is nearly constant and hides a lower order
EFFECT_VARIANCE = 256.0  # prior variance of an interaction's z-score
MIN_LOG_BAYES_FACTOR = 7.0  # independent columns exceed it with a probability below 1e-4


def score_interactions(bins: Array, targets: Array, columns: Array) -> Array:
    """Return each column's log Bayes factor for its strongest significant interaction, or -inf.

    `bins` has shape (column_count, row_count) and values below BIN_COUNT. `columns` holds the indices to
    search, in order of priority, since each order uses only the first MAX_FEATURE_COUNTS[order] features.
    `targets` has shape (row_count, output_count); of its first MAX_OUTPUT_COUNT outputs, the search uses the
    one that main effects explain least.
    """
    scores = np.full(len(bins), -np.inf)
    if len(columns) < 2 or not (tail_row_count := min(len(targets) // 4, MAX_TAIL_ROW_COUNT)):
        return scores
    counts = np.array([np.bincount(column_bins, minlength=BIN_COUNT) for column_bins in bins])
    outputs = targets.T[:MAX_OUTPUT_COUNT]
    residuals = max((_remove_main_effects(bins, counts, output) for output in outputs), key=np.var)
    positions, bits_by_bin = _build_features(counts[columns[:MAX_COLUMN_COUNT]])
    columns = columns[positions]  # one for each feature
    sorted_rows = np.argsort(residuals, kind="stable")
    tail_rows = np.concatenate([sorted_rows[:tail_row_count], sorted_rows[-tail_row_count:]])
    features = _pack_bits(np.take_along_axis(bits_by_bin, bins[columns][:, tail_rows], axis=1))
    signs = _pack_bits(np.arange(len(tail_rows))[None] < tail_row_count)
    # Centering removes the lower-order effects that the parity of unbalanced features includes.
    centered = bits_by_bin - np.sum(bits_by_bin * counts[columns], axis=1, keepdims=True) / len(targets)

    for order, max_feature_count in MAX_FEATURE_COUNTS.items():
        if (feature_count := min(len(columns), max_feature_count)) < order:
            break
        mismatch_counts = _count_mismatches(features[:, :feature_count], signs, order)
        ranking = np.argsort(-np.abs(mismatch_counts - tail_row_count), kind="stable")
        for index in ranking[:CANDIDATE_COUNT].tolist():
            combination = list(_decode_combination(index, order, feature_count))
            if len(set(members := columns[combination])) == order:
                factors = np.take_along_axis(centered[combination], bins[members], axis=1)
                score = _compute_log_bayes_factor(factors.prod(axis=0) * residuals) - math.log(len(ranking))
                if score > MIN_LOG_BAYES_FACTOR and not _has_correlated_pair(factors):
                    scores[members] = np.maximum(scores[members], score)
    return scores


def _remove_main_effects(bins: Array, counts: Array, target: Array) -> Array:
    """Standardize `target`, and subtract the bin means of columns whose chi-squared is far above chance."""
    residuals: Array = (target - target.mean()) / (target.std() or 1)
    divisors, thresholds = np.maximum(counts, 1), 10 + 2 * np.count_nonzero(counts, axis=1)

    def subtract_if_significant(column: int) -> bool:
        means = np.bincount(bins[column], residuals, BIN_COUNT) / divisors[column]
        is_significant = np.sum(counts[column] * means**2) > thresholds[column] * np.square(residuals).mean()
        if is_significant:
            residuals[:] -= means[bins[column]]
        return bool(is_significant)

    # The second pass removes what one column's means absorbed from the columns after it.
    for column in [column for column in range(len(bins)) if subtract_if_significant(column)]:
        subtract_if_significant(column)
    return residuals


def _build_features(counts: Array) -> tuple[Array, Array]:
    """Return each feature's column index, and its bit for each bin, with shape (feature_count, BIN_COUNT).

    The features are the distinct, non-constant Walsh functions of a column's octile. The median splits of
    all columns come first.
    """
    octiles = (8 * (counts.cumsum(axis=1) - counts / 2) / counts[0].sum()).astype(np.intp)
    bits = np.bitwise_count(octiles & WALSH_MASKS[:, None, None]) % 2
    # A function and its complement are one feature: each column's most frequent bin gets the bit 0.
    bits ^= np.take_along_axis(bits, counts.argmax(axis=1)[None, :, None], axis=2)
    bits = (bits * (counts > 0)).reshape(-1, BIN_COUNT)
    columns, patterns = np.arange(len(bits)) % len(counts), bits @ (1 << np.arange(BIN_COUNT))
    distinct = np.sort(np.unique(columns << BIN_COUNT | patterns, return_index=True)[1])
    distinct = distinct[patterns[distinct] > 0][:MAX_COLUMN_COUNT]
    return columns[distinct], bits[distinct]


def _pack_bits(bits: Array) -> Array:
    """Pack an array of shape (feature_count, row_count) into uint64 of shape (word_count, feature_count)."""
    padded = np.pad(bits, [(0, 0), (0, -bits.shape[1] % 64)])
    return np.ascontiguousarray(np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64).T)


def _count_mismatches(features: Array, signs: Array, order: int) -> Array:
    """Count the rows whose parity differs from `signs`, for each combination in colexicographic order."""

    def extend_parities(parities: Array, size: int) -> Iterator[Array]:
        for last in range(size, features.shape[1]):
            yield parities[:, : math.comb(last, size)] ^ features[:, last, None]

    parities = features ^ signs
    for size in range(1, order - 1):
        parities = np.hstack(list(extend_parities(parities, size)))
    blocks = extend_parities(parities, order - 1)
    return np.concatenate([np.bitwise_count(block).sum(axis=0, dtype=np.int16) for block in blocks])


def _decode_combination(index: int, order: int, feature_count: int) -> Iterator[int]:
    """Yield the features of the combination at `index` in colexicographic order."""
    feature = feature_count
    for size in range(order, 0, -1):
        while math.comb(feature, size) > index:
            feature -= 1
        index -= math.comb(feature, size)
        yield feature


def _has_correlated_pair(factors: Array) -> bool:
    """Return whether two rows of the centered `factors` have a correlation above MAX_CORRELATION in size."""
    normalized = factors / np.sqrt(np.square(factors).sum(axis=1, keepdims=True))
    return any(abs(np.sum(first * second)) > MAX_CORRELATION for first, second in combinations(normalized, 2))


def _compute_log_bayes_factor(terms: Array) -> float:
    """Compare a normal prior on the mean of `terms` with a mean of zero."""
    chi_square = terms.sum() ** 2 / (np.square(terms).sum() + 1e-30)
    return float(chi_square * EFFECT_VARIANCE / (1 + EFFECT_VARIANCE) - math.log1p(EFFECT_VARIANCE)) / 2
