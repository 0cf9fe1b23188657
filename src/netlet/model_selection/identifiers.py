"""Detection of identifier columns whose values repeat, such as a patient number with a row for each visit."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from netlet.data.encoding.column_filter import MIN_VALUE_COUNT
from netlet.data.frame_conversion import get_column_type
from netlet.data.reading import find_column
from netlet.data.reading.inference.unparsed import describe_unparsed
from netlet.utils.typing import Array, FloatArray, IndexArray

MAX_REPEATS = 22  # rows per value, averaged over pairs of equal values; a category has more, or a long tail
MAX_CODE_REPEATS = 10
MAX_TAIL_RATIO = 1.7  # of the factorial moments of the counts: 1 if Poisson, and 1.5 if geometric
CONSTANT_AGREEMENT, CODE_AGREEMENT = 0.9, 0.3
MIN_CHANCE_MISMATCHES = 10  # expected among the pairs; with fewer, equal targets are no evidence
HEAD_ROW_COUNT = 1000  # inspected to rule out most columns without a pass over the rest

# The name patterns are matched against lowercase words that are joined by single spaces.
_SUFFIX = r"( ?(id|no|nr|num|nbr|number|code|key|ref|name|hash|address))?$"
PERSON_NAME = re.compile(
    r"(^| )(patient|subject|participant|respondent|person|individual|customer|client|user|member|student"
    rf"|employee|applicant|donor|speaker|household|account|mrn|ssn|e ?mail){_SUFFIX}"
)
KEY_NAME = re.compile(r"(^| )(g?u{0,2}id|pid|identifier|(phone|serial)( no| number)?)$|^id |^(full ?)?name$")
CATALOG_NAME = re.compile(
    r"product|item|sku|article|model|brand|categor|type|class|code|store|shop|site|city|region|area|route"
)
POSTCODE_NAME = re.compile(r"zip|post ?(al|code)|plz")
KEY_VALUE = r"^([^@\s]+@[^@\s]+\.\w+|[0-9a-f-]{16,}|\d{3}-\d{2}-\d{4})$"  # e-mail, UUID or hash, SSN
SHORT_VALUE = r"^\S+(\s+\S+){0,2}$"  # a description has more words
CODE_VALUE = r"^\S*\d\S*$"


def find_repeated_identifiers(
    frame: pl.DataFrame, y: Array, use: Collection[str], sampling_fraction: float = 1.0
) -> tuple[str, ...]:
    """Return the identifier columns that are not in `use`, the one that best predicts `y` first.

    `y` holds integer class codes or float targets. `frame` holds `sampling_fraction` of the table's rows.
    """
    exempt = {find_column(name, frame.columns) for name in use}
    agreements = {
        series.name: agreement
        for series in frame
        if series.name not in exempt
        and (agreement := _test_column(series, frame, y, sampling_fraction)) is not None
    }
    return tuple(sorted(agreements, key=lambda name: -agreements[name]))


def normalize_identifiers(series: pl.Series) -> pl.Series:
    """Return integers or lowercase text, with null for a missing value."""
    if series.dtype.is_numeric():
        return series.cast(pl.Int64, strict=False) if series.dtype.is_float() else series
    return series.cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)


def drop_placeholder(values: pl.Series) -> pl.Series:
    """Replace with null a value, such as 0 or `unknown`, that is far more frequent than every other."""
    top = values.drop_nulls().alias("value").value_counts().top_k(2, by="count").sort("count")
    if len(top) == 2 and top["count"][1] > max(MAX_REPEATS, 3 * top["count"][0]):
        return values.set((values == top["value"][1]).fill_null(False), None)
    return values


def _test_column(series: pl.Series, frame: pl.DataFrame, y: Array, sampling_fraction: float) -> float | None:
    """Return the agreement of `y` within the column's values if it is an identifier, and otherwise None."""
    is_text = get_column_type(series.dtype) == "text"
    if not (is_text or series.dtype.is_numeric()):
        return None
    head = series.drop_nulls().head(HEAD_ROW_COUNT)
    if series.dtype.is_float() and np.any(np.abs(np.modf(head.to_numpy())[0]) > 0):
        return None
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", series.name).lower()))
    names_person = bool(PERSON_NAME.search(words))
    if not names_person and head.n_unique() < max(MIN_VALUE_COUNT, len(head) / (2 * MAX_REPEATS)):
        return None
    values = drop_placeholder(normalize_identifiers(series))
    counts = values.drop_nulls().unique_counts().to_numpy().astype(np.float64)
    if len(counts) < MIN_VALUE_COUNT or (counts.max() == 1 and sampling_fraction == 1):
        return None
    mean_count, count_variance, pair_mean_count = _estimate_repeats(counts, sampling_fraction)
    repeats_few_times = pair_mean_count <= MAX_REPEATS
    if not (repeats_few_times or names_person):
        return None

    order = values.arg_sort(nulls_last=True).head(values.count()).to_numpy().astype(np.intp)
    is_repeat = (values[order[1:]] == values[order[:-1]]).to_numpy()
    left, right = order[:-1][is_repeat], order[1:][is_repeat]
    agreement = _measure_agreement(y, left, right)
    # A long tail marks a catalog, such as products or managers, whose common values will recur.
    has_short_tail = pair_mean_count - 2 <= MAX_TAIL_RATIO * (mean_count - 1)
    is_constant = agreement >= CONSTANT_AGREEMENT
    texts = values.drop_nulls().head(HEAD_ROW_COUNT).cast(pl.String)
    if names_person or (is_text and _matches_pattern(texts, KEY_VALUE)):
        is_identifier = repeats_few_times or is_constant
    elif KEY_NAME.search(words):
        is_identifier = has_short_tail or agreement >= 0.5
    elif frame.width == 1 or POSTCODE_NAME.search(words) or (is_text and describe_unparsed(series)):
        is_identifier = False
    elif is_text:
        # Independent draws of a category give counts whose variance is at least their mean.
        is_balanced = count_variance < 0.3 * (mean_count - 1)
        has_key_counts = 2 <= round(mean_count) <= MAX_CODE_REPEATS and (
            is_balanced or (has_short_tail and not CATALOG_NAME.search(words))
        )
        is_identifier = (is_constant and _matches_pattern(texts, SHORT_VALUE)) or (
            has_key_counts and agreement >= CODE_AGREEMENT and _matches_pattern(texts, CODE_VALUE)
        )
    else:
        is_identifier = (
            is_constant
            and _are_arbitrary_integers(values, y, order[:-1][~is_repeat], order[1:][~is_repeat])
            and not _are_duplicates(frame, left[:HEAD_ROW_COUNT], right[:HEAD_ROW_COUNT])
        )
    return agreement if is_identifier else None


def _estimate_repeats(counts: FloatArray, sampling_fraction: float) -> tuple[float, float, float]:
    """Return the mean and the variance of a row's value count, and its mean over pairs of equal values.

    Sampling scales the k-th factorial moment by `sampling_fraction` ** k, so these describe the whole table.
    """
    pairs = (counts * (counts - 1)).sum() / counts.sum() / sampling_fraction
    triples = (counts * (counts - 1) * (counts - 2)).sum() / counts.sum() / sampling_fraction**2
    return pairs + 1, triples + pairs - pairs**2, triples / pairs + 2 if pairs else 1


def _measure_agreement(y: Array, left: IndexArray, right: IndexArray) -> float:
    """Return 1 if the pairs have equal targets and 0 at chance: Cohen's kappa, or the rank correlation."""
    if y.dtype.kind == "f":
        ranks = pl.Series(y).rank().to_numpy() / len(y)
        mismatch, chance = np.square(ranks[left] - ranks[right]).sum(), 2 * ranks.var() * len(left)
        is_significant = 6 * chance >= MIN_CHANCE_MISMATCHES  # the ranks' variance is 1/12 without ties
    else:
        mismatch = np.count_nonzero(y[left] != y[right])
        chance = (1 - np.square(np.bincount(y) / len(y)).sum()) * len(left)
        is_significant = chance >= MIN_CHANCE_MISMATCHES
    return float(1 - mismatch / chance) if is_significant else 0.0


def _matches_pattern(texts: pl.Series, pattern: str) -> bool:
    return bool(texts.str.contains(pattern).sum() >= 0.9 * len(texts))


def _are_arbitrary_integers(values: pl.Series, y: Array, lower: IndexArray, upper: IndexArray) -> bool:
    """Return whether the values are uniformly spread, and consecutive ones have unrelated targets.

    `lower` and `upper` are the rows of consecutive distinct values. A measurement or a price fails a test.
    """
    distinct = values[upper].cast(pl.Float64).to_numpy()
    deviations = distinct - np.linspace(distinct[0], distinct[-1], len(distinct))
    tolerance = max(0.1, 2 / np.sqrt(len(distinct)))
    is_uniform = np.abs(deviations).max() <= tolerance * np.ptp(distinct)
    return bool(is_uniform and _measure_agreement(y, lower, upper) <= 1.5 * tolerance)


def _are_duplicates(frame: pl.DataFrame, left: IndexArray, right: IndexArray) -> bool:
    """Return whether most pairs are equal in every column, so that no single column explains the repeats."""
    return bool((frame[left].hash_rows() == frame[right].hash_rows()).sum() > len(left) / 2)
