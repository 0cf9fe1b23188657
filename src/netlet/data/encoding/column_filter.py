"""Detect identifier and free-text columns, which a network could only memorize."""

import re
from collections.abc import Callable, Collection

import polars as pl

from netlet.data.encoding.numeric import SAMPLE_ROW_COUNT
from netlet.data.reading.inference.unparsed import describe_unparsed

MIN_VALUE_COUNT = 20  # a smaller column may have all unique values by chance
IDENTIFIER_REASON = "an identifier"
IDENTIFIER_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(u?id|identifier|key|no|index|row|serial)\.?$|^id[\W_]|^unnamed|^#$)|[a-z]I[Dd]$"
)


def get_exclusion_reason(series: pl.Series) -> str | None:
    """Return the reason to drop a text or numeric column, or None to keep it."""
    if series.count() < MIN_VALUE_COUNT:
        return None
    if series.dtype.is_numeric():
        is_row_number = (
            series[0] in (0, 1) and series[-1] == series[0] + len(series) - 1 and series.is_sorted()
        )
        is_candidate = is_row_number or IDENTIFIER_NAME_PATTERN.search(series.name)
        is_identifier = is_candidate and (series % 1 == 0).all() and _compute_singleton_fraction(series) == 1
        return IDENTIFIER_REASON if is_identifier else None
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    values = series.drop_nulls()
    head = values.head(SAMPLE_ROW_COUNT).cast(pl.String)
    if 2 * head.n_unique() < len(head):  # accepts most columns without a full pass
        return None
    singleton_fraction = _compute_singleton_fraction(values)
    if singleton_fraction > 0.5 and head.str.count_matches(r"\S+").sum() >= 4 * len(head):
        return describe_unparsed(values) or "free text"
    return (describe_unparsed(values) or IDENTIFIER_REASON) if singleton_fraction > 0.9 else None


def exclude_identifiers(
    identifiers: Collection[str], column_filter: Callable[[pl.Series], str | None] = get_exclusion_reason
) -> Callable[[pl.Series], str | None]:
    """Return a filter that drops the columns named in `identifiers` and those that `column_filter` drops."""
    return lambda series: column_filter(series) or (IDENTIFIER_REASON if series.name in identifiers else None)


def _compute_singleton_fraction(series: pl.Series) -> float:
    """Return the fraction of the non-missing values that occur exactly once."""
    return float(series.drop_nulls().is_unique().sum()) / series.count()
