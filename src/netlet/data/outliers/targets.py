"""Select the extreme regression targets to exclude from training (docs/guides/outliers.md)."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet.data.outliers.explanation import Mask, find_explained_rows, predict_from_ranks
from netlet.data.outliers.gaps import Floats, Gap, find_gaps, select_tail

# Returns the encoded features of some rows, and each feature's number of categories or 0.
EncodeRows = Callable[[NDArray[np.intp]], tuple[NDArray[Any], Sequence[int]]]

MIN_ROW_COUNT = 10
SIGNIFICANCE_LEVEL = 1e-3  # of a gap
POWER_OF_TEN_SIGNIFICANCE_LEVEL = 0.02  # of a gap below a value such as 1e6, which is seldom a measurement
MIN_GAP_RATIO = 1.5  # a smaller gap is always plausible
MAX_GAP_RATIO, MAX_SHORT_TAIL_GAP_RATIO = 100, 1000  # a larger one never is
MIN_Z_SCORE = 5  # an outlier's distance from the median, in standard deviations of the inliers
MAX_SENTINEL_FRACTION = 0.2
MAX_REGIME_RATIO = 100  # a target so many times further out than the explained ones is not one of them
PILOT_ROW_COUNT = 4000
_MIN_TAIL_SIZE = 20  # inliers on the suspect side of the median; with fewer, the tail is short
_SENTINEL_PATTERN = re.compile(r"-?9{3,}(\.9+|\.0)|-99\.[09]")


def find_target_outliers(y: Floats, encode_rows: EncodeRows | None = None) -> Mask:
    """Return a mask of the rows to exclude. `y` has no NaN. `encode_rows` is called only for candidates."""
    outliers = np.zeros(len(y), bool)
    if len(y) < MIN_ROW_COUNT:
        return outliers
    encode_all = encode_rows and cache(lambda: encode_rows(np.arange(len(y))))
    median = np.median(y)
    for sign in (1, -1):
        deviations = sign * (y - median)
        extreme = _find_sentinels(y, deviations) | _find_extreme_rows(y, deviations, outliers, encode_rows)
        if encode_all and np.count_nonzero(extreme) > 1:
            # Consecutive rows of a sentinel, as from an outage, would be explained by a range of dates.
            equality_only = all(_is_sentinel(v) or _is_power_of_ten(v, 6) for v in np.unique(y[extreme]))
            explained = find_explained_rows(*encode_all(), extreme, equality_only)
            if explained.any():
                extreme &= ~explained | (deviations > MAX_REGIME_RATIO * np.median(deviations[explained]))
        outliers |= extreme
    return outliers


def _is_sentinel(value: float) -> bool:
    """Return whether `value` is a conventional code for a missing value, such as 9999 or -999."""
    return bool(_SENTINEL_PATTERN.fullmatch(str(float(value))))


def _is_power_of_ten(value: float, min_exponent: int) -> bool:
    return abs(value) >= 10**min_exponent and math.log10(abs(value)).is_integer()


def _find_sentinels(y: Floats, deviations: Floats) -> Mask:
    """Return a mask of the rows with the furthest value, if that value is probably a sentinel.

    It must meet two of three criteria: it has the digits of a sentinel, it is at least twice as far from the
    median as any other value, and it is the only negative value.
    """
    value = y[deviations.argmax()]
    row_mask: Mask = y == value
    if (
        deviations.max() <= 0
        or row_mask.mean() > MAX_SENTINEL_FRACTION
        or not np.ptp(other_values := y[~row_mask])
    ):
        return np.zeros(len(y), bool)
    is_far = deviations.max() >= 2 * np.abs(deviations[~row_mask]).max()
    return row_mask & (sum([_is_sentinel(value), is_far, value < 0 <= other_values.min()]) >= 2)


def _find_extreme_rows(y: Floats, deviations: Floats, excluded: Mask, encode_rows: EncodeRows | None) -> Mask:
    """Return a mask of the rows beyond the innermost gap that neither the tail nor the features explain."""
    for gap in find_gaps(deviations, MIN_GAP_RATIO):
        beyond = deviations >= gap.outer
        # The opposite side may hold outliers too, which must not inflate the deviation.
        if gap.outer < MIN_Z_SCORE * _trim_lowest(deviations[~beyond]).std():
            continue
        is_round = all(_is_power_of_ten(value, 3) for value in np.unique(y[beyond]))
        significance = POWER_OF_TEN_SIGNIFICANCE_LEVEL if is_round else SIGNIFICANCE_LEVEL
        has_tail = len(gap.inliers) >= _MIN_TAIL_SIZE
        max_ratio = MAX_GAP_RATIO if has_tail else MAX_SHORT_TAIL_GAP_RATIO
        if gap.outer > max_ratio * gap.inner or gap.compute_p_value() < significance:
            return beyond
        if has_tail and encode_rows and _has_extreme_residuals(deviations, gap, excluded, encode_rows):
            return beyond
    return np.zeros(len(deviations), bool)


def _trim_lowest(deviations: Floats) -> Floats:
    """Return `deviations` without the outliers on the negative side."""
    gap = next((gap for gap in find_gaps(-deviations, MIN_GAP_RATIO) if gap.compute_p_value() < 0.01), None)
    return deviations[deviations > -gap.outer] if gap else deviations


def _has_extreme_residuals(deviations: Floats, gap: Gap, excluded: Mask, encode_rows: EncodeRows) -> bool:
    """Return whether the rows beyond `gap` are outliers among the relative residuals of a pilot model."""
    beyond = deviations >= gap.outer
    inlier_rows = np.flatnonzero(~beyond & ~excluded)
    inlier_rows = inlier_rows[:: -(-len(inlier_rows) // PILOT_ROW_COUNT)]
    rows = np.append(inlier_rows, np.flatnonzero(beyond))
    y, is_training = deviations[rows], ~beyond[rows]
    predicted = predict_from_ranks(*encode_rows(rows), y, is_training)
    if (
        predicted is None or predicted[~is_training].max() >= predicted[is_training].max()
    ):  # it cannot extrapolate
        return False
    residuals = (y - predicted) / (np.median(gap.inliers) + np.maximum(predicted, 0))
    inliers, min_residual = select_tail(residuals[is_training]), float(residuals[~is_training].min())
    # The rows beyond the gap are the most extreme of all rows, and not only of the pilot's sample.
    threshold = SIGNIFICANCE_LEVEL * len(rows) / len(deviations)
    return (
        len(inliers) > 0 and gap._replace(outer=min_residual, inliers=inliers).compute_p_value() < threshold
    )
