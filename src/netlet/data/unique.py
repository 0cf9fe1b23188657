"""A fast `unique` for long text columns of low cardinality."""

import operator
from collections import Counter
from functools import reduce

import polars as pl

from netlet.utils.parallel import MIN_PARALLEL_ROW_COUNT

_SAMPLE_SIZE = 1000
# Fractions of the sample: a value is compared if it has the first, and all such values have the second.
_MIN_VALUE_FRACTION, _MIN_TOTAL_FRACTION = 0.1, 0.75


def find_unique_values(series: pl.Series) -> pl.Series:
    """Return `series.unique()`. Comparing a column with one string is about ten times faster than hashing."""
    if series.dtype == pl.String and len(series) >= MIN_PARALLEL_ROW_COUNT:
        sample = series.gather_every(len(series) // _SAMPLE_SIZE).to_list()
        counts = Counter(value for value in sample if value is not None)
        frequent = [value for value, count in counts.items() if count >= _MIN_VALUE_FRACTION * len(sample)]
        if sum(map(counts.__getitem__, frequent)) >= _MIN_TOTAL_FRACTION * len(sample):
            is_other = reduce(operator.and_, (series != value for value in frequent)).fill_null(True)
            return pl.Series(series.name, frequent).append(series.filter(is_other).unique()).rechunk()
    return series.unique()
