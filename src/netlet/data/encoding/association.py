"""Test for association between the category variants or rare values of a column and other columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

MAX_REFERENCE_COLUMNS = 32
MAX_BINS = 8
MIN_ROWS_PER_BIN = 5
MIN_Z_SCORE = 4.0
# The family-wise probability of a false split in a column. It is small so that a test that uses holdout
# targets cannot overfit them, and smaller for feature columns, which are only indirect evidence.
TARGET_SIGNIFICANCE_LEVEL, INDIRECT_SIGNIFICANCE_LEVEL = 5e-3, 1e-4


class SpellingComparison:
    """Test whether rows with different spellings in `series` differ in the `references` columns.

    Each reference column is aligned with the first rows of `series`.
    """

    def __init__(self, series: pl.Series, references: Sequence[pl.Series]) -> None:
        self._series = series
        self._references = [
            reference for reference in references[:MAX_REFERENCE_COLUMNS] if reference is not series
        ]
        is_direct = len(references) == 1
        self.significance_level = TARGET_SIGNIFICANCE_LEVEL if is_direct else INDIRECT_SIGNIFICANCE_LEVEL

    def compute_p_value(self, first: Sequence[str], second: Sequence[str]) -> float:
        """Return the p-value of the rows with the `first` and `second` spellings having one distribution.

        It is the minimum over the reference columns, with a Bonferroni correction.
        """
        first_rows = [row for text in first for row in self._row_indices_by_text.get(text, ())]
        second_rows = [row for text in second for row in self._row_indices_by_text.get(text, ())]
        if not (first_rows and second_rows):
            return 1.0
        rows = pl.Series(first_rows + second_rows)
        p_values = [
            _run_g_test(_assign_bins(reference[rows]), len(first_rows)) for reference in self._references
        ]
        return min(p_values, default=1.0) * max(len(p_values), 1)

    @cached_property
    def _row_indices_by_text(self) -> dict[str, list[int]]:
        """Return the row indices of each spelling."""
        texts = self._series.head(min(map(len, self._references), default=0))
        return dict(texts.to_frame("text").with_row_index().group_by("text").agg("index").iter_rows())


def predicts_target(series: pl.Series, groups: Sequence[Sequence[str]], target: pl.Series) -> bool:
    """Return whether the target ranks of rows in the same one of `groups` are significantly correlated."""
    group_index_by_text = {text: index for index, group in enumerate(groups) for text in group}
    group = series.head(len(target)).replace_strict(group_index_by_text, default=None, return_dtype=pl.Int64)
    rows = pl.DataFrame({"group": group, "target": target.to_physical()}).drop_nulls()
    if len(rows) < 2:
        return False
    ranks, group_indices = rows["target"].rank().to_numpy(), rows["group"].to_numpy()
    ranks = ranks - ranks.mean()
    group_sizes = np.bincount(group_indices)
    pair_products = np.square(np.bincount(group_indices, ranks)).sum() - np.square(ranks).sum()
    threshold = MIN_Z_SCORE * ranks.var() * np.sqrt(2 * group_sizes @ (group_sizes - 1)) + 1e-6 * len(rows)
    return bool(pair_products > threshold)


def _assign_bins(values: pl.Series) -> NDArray[Any]:
    """Return a bin index for each value: by quantile if continuous, and otherwise by frequency rank."""
    ranks = values.to_physical().rank("dense").fill_null(0).to_numpy()
    counts = np.bincount(ranks)
    bin_count = min(max(len(values) // MIN_ROWS_PER_BIN, 2), MAX_BINS)
    if np.count_nonzero(counts) > bin_count and (values.dtype.is_numeric() or values.dtype.is_temporal()):
        quantiles = (counts.cumsum() - counts / 2) / len(values)
        return np.asarray(quantiles[ranks] * (2 if bin_count < MAX_BINS else 4), np.intp)
    return np.asarray(np.argsort(np.argsort(-counts, kind="stable"))[ranks].clip(max=bin_count - 1))


def _run_g_test(bins: NDArray[Any], first_count: int) -> float:
    """Return the p-value of a likelihood-ratio test of `bins[:first_count]` against the rest."""
    from scipy.special import chdtrc, gammaln, rel_entr  # slow to import, and rarely needed

    samples = np.split(bins, [first_count])
    observed = np.array([np.bincount(sample, minlength=MAX_BINS) for sample in samples])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / len(bins)
    degrees_of_freedom = np.count_nonzero(observed.sum(axis=0)) - 1
    statistic = max(2 * rel_entr(observed, expected).sum(), 0)
    if not degrees_of_freedom:
        return 1.0
    # With few rows the chi-squared tail is too small: the exact p-value is at least the table's probability.
    margins = np.concatenate([observed.sum(axis=0), observed.sum(axis=1)])
    log_probability = gammaln(margins + 1).sum() - gammaln(observed + 1).sum() - gammaln(len(bins) + 1)
    return float(max(chdtrc(degrees_of_freedom, statistic), np.exp(log_probability)))
