"""Partial dependence on a column of the raw table, in the units of that column."""

from collections.abc import Callable

import numpy as np

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.encoder import Encoder
from netlet.data.encoding.numeric import DATE_PERIODS, SECONDS_PER_DAY
from netlet.errors import InputError
from netlet.inspection.partial_dependence import PartialDependence, evaluate_grid, make_quantile_grid
from netlet.utils.typing import Array

MAX_CATEGORY_COUNT = 10
_CYCLE_UNITS = dict(
    zip(
        DATE_PERIODS,
        [
            ("day of the year", SECONDS_PER_DAY),
            ("days after Monday", SECONDS_PER_DAY),
            ("hour", SECONDS_PER_DAY / 24),
        ],
        strict=True,
    )
)


def compute_column_dependence(
    predict: Callable[[Array], Array], X: Array, row_count: int, encoder: Encoder, name: str
) -> PartialDependence:
    """Return the partial dependence on the column `name`, averaged over the first `row_count` rows of `X`.

    The grid comes from all rows of the encoded `X`. A categorical column uses its most frequent categories.
    A date uses the feature with the largest effect: the timestamp, or its phase in the year, week or day.
    """
    column = next(column for column in encoder.columns if column.name == name)
    first_feature = encoder.source_columns.index(name)
    is_present = np.isfinite(X[:, first_feature])
    if not is_present.any():
        raise InputError(f"column {name!r} has only missing values or unseen categories")
    if isinstance(column, CategoricalEncoder):
        # All hashed values have the same label, so the first hash bucket represents them.
        counts = np.bincount(X[is_present, first_feature].astype(np.intp).clip(max=len(column.categories)))
        codes = np.argsort(-counts, kind="stable")[: min(MAX_CATEGORY_COUNT, np.count_nonzero(counts))]
        labels = np.array([column.get_label(code) for code in codes], object)
        return PartialDependence(name, labels, evaluate_grid(predict, X[:row_count], first_feature, codes))

    candidates = []
    for index, feature in enumerate(column.scalers, first_feature):
        grid = make_quantile_grid(X[:, index])
        label, values = name, grid.astype(float) * feature.scale + feature.center
        if feature.period in _CYCLE_UNITS:
            unit, seconds = _CYCLE_UNITS[feature.period]
            label, values = f"{name}: {unit}", values / seconds
        elif column.column_type == "date":
            values = values.round().astype("datetime64[s]")
        candidates.append(
            PartialDependence(label, values, evaluate_grid(predict, X[:row_count], index, grid))
        )
    return max(candidates, key=lambda dependence: np.ptp(dependence.means, axis=0).max())
