"""Decide which training values are too rare to be stored, exported or shown (docs/guides/privacy.md)."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MIN_COMMON_COUNT = 5  # a value in fewer rows is rare
MAX_PUBLIC_VALUES = 50  # a column with more distinct values keeps its rare ones private
MIN_PRIVATE_VALUES = 20  # so does a column with this many rare values
MAX_HASHED_FRACTION = 0.8  # of the rows; if more have rare values, the column identifies its rows
_PERSONAL_PATTERN = re.compile(r"@|(\d\D?){3}")  # an email address, an ID or a phone number
POOLED_MARGIN = 0.05  # the pooled fraction may exceed its expected value by this much without a warning
POOLED_SIGNIFICANCE_LEVEL = 1e-3


def find_private_values(counts: ArrayLike) -> NDArray[np.bool_]:
    """Given the row count of each distinct value of a column, flag the values that must not be stored."""
    is_rare = np.asarray(counts) < MIN_COMMON_COUNT
    return is_rare & bool(len(is_rare) > MAX_PUBLIC_VALUES or is_rare.sum() >= MIN_PRIVATE_VALUES)


def is_personal_data(rare_values: Sequence[str], rare_fraction: float) -> bool:
    """Return whether `rare_values`, a `rare_fraction` of the rows, must not be stored even as hashes.

    A hash does not protect a value from someone who can guess it, or enumerate its format.
    """
    match_count = sum(bool(_PERSONAL_PATTERN.search(value)) for value in rare_values)
    return rare_fraction > MAX_HASHED_FRACTION or match_count > len(rare_values) / 10


def exceeds_pooled_fraction(pooled_count: int, row_count: int, expected_fraction: float) -> bool:
    """Return whether `pooled_count` significantly exceeds `expected_fraction`, by the Chernoff bound."""
    observed, limit = pooled_count / row_count, expected_fraction + POOLED_MARGIN
    if observed <= limit:
        return False
    divergence = sum(p * math.log(p / q) for p, q in ((observed, limit), (1 - observed, 1 - limit)) if p)
    return math.exp(-row_count * divergence) < POOLED_SIGNIFICANCE_LEVEL


def mask_private_numbers(statistics: ArrayLike, values: NDArray[Any]) -> NDArray[Any]:
    """Move each of `statistics` that equals a private one of `values` about halfway to the next value.

    The midpoint is rounded, or else consecutive midpoints could be solved for the values.
    """
    distinct, counts = np.unique(values, return_counts=True)
    indices = distinct.searchsorted(statistics).clip(max=len(distinct) - 1)
    is_private = find_private_values(counts)[indices] & (distinct[indices] == statistics)
    if not is_private.any():
        return np.asarray(statistics)
    matches = distinct[indices]
    neighbors = distinct[np.where(indices + 1 < len(distinct), indices + 1, indices - 1)]
    exponents = np.frexp(neighbors / 2 - matches / 2)[1] - 1
    midpoints = np.ldexp(np.round(np.ldexp(matches / 2 + neighbors / 2, -exponents)), exponents)
    return np.where(is_private, midpoints, statistics)
