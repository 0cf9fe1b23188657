"""The scaling of an autoencoder's inputs, which also sets the units of its reconstruction error."""

from typing import Any, Self

import numpy as np

from netlet.kernels.mlp.scaling import CENTER, FACTOR
from netlet.models.mlp.scaler import MIN_NONZERO_FRACTION, RELATIVE_ROUNDING_ERROR, RunningScaler
from netlet.network.state import copy_padded
from netlet.utils.array_validation import UNIT_RANGE_TOLERANCE, check_range
from netlet.utils.typing import Array

MAX_STD_RATIO = 10  # columns whose standard deviations are within this ratio share one scale factor
_MASK_VALUE = 2  # the row of the table after CENTER and FACTOR


class AutoencoderScaler:
    """The encoder reads (x - center) * factor. A linear output has the same scale; a sigmoid predicts x."""

    def __init__(self, table: Array, is_bounded: bool) -> None:
        """`table` is (3, columns): centers, factors and mask values. `is_bounded` means a sigmoid output."""
        if table.ndim != 2 or len(table) != 3 or not np.isfinite(table).all() or table[FACTOR].min() <= 0:
            raise ValueError("the scaling table must have 3 rows, finite values and positive factors")
        self.table, self.is_bounded = copy_padded(table, float), is_bounded
        self.center, self.factor, self.mask_value = (self.table[row] for row in (CENTER, FACTOR, _MASK_VALUE))

    @classmethod
    def from_data(cls, X: Array, loss: str, standardize: Any, has_sigmoid_first_layer: bool = False) -> Self:
        """Fit the scaling to `X`. Values in [0, 1] are not enlarged for a sigmoid, which would saturate."""
        running_scaler = RunningScaler(X.shape[1], is_target=False)
        running_scaler.update_statistics(X, np.arange(len(X)))
        mean, std, magnitude, nonzero_fraction = running_scaler.compute_statistics()
        is_bounded = loss == "cross_entropy"
        if is_bounded:
            require_unit_interval(X)
        elif loss == "auto" and magnitude.max() <= 1 + UNIT_RANGE_TOLERANCE:
            min_value, max_value = float(X.min()), float(X.max())
            is_bounded = (
                min_value >= -UNIT_RANGE_TOLERANCE
                and min_value + 0.5 <= max_value <= 1 + UNIT_RANGE_TOLERANCE
            )
        is_varying = std > RELATIVE_ROUNDING_ERROR * magnitude
        nonzero_std = std / np.sqrt(nonzero_fraction)  # so that a column of mostly zeros is not enlarged
        if standardize == "auto":
            dense_stds = nonzero_std[is_varying & (nonzero_fraction >= MIN_NONZERO_FRACTION)]
            has_mixed_scales = dense_stds.size and dense_stds.max() > MAX_STD_RATIO * dense_stds.min()
            standardize = not is_bounded and has_mixed_scales
        if standardize or not is_varying.any():
            scale = np.where(is_varying, nonzero_std, np.where(magnitude > 0, magnitude, 1))
        else:
            scale = np.full_like(
                mean, 1 if is_bounded and has_sigmoid_first_layer else np.sqrt(np.mean(std**2))
            )
        mask_value = np.where(is_bounded | (nonzero_fraction < 1), 0, mean)
        return cls(np.array([mean, 1 / scale, mask_value]), is_bounded)

    @property
    def noise_scale(self) -> Array:
        """The standard deviation of Gaussian noise with `noise=1`, in each column's units."""
        return np.where(self.is_bounded, 1.0, 1 / self.factor)

    @property
    def output_table(self) -> Array:
        """The scaling table of the decoder's outputs. It has no rows if they are unscaled."""
        return self.table[: 0 if self.is_bounded else _MASK_VALUE]

    def needs_float64(self) -> bool:
        """Return whether reconstructions in float32 would lose significant precision, or be out of range."""
        max_offset, factor = np.abs(self.center * self.factor).max(), self.factor
        return not self.is_bounded and bool(max_offset > 100 or factor.min() < 1e-30 or factor.max() > 1e30)


def require_unit_interval(X: Array) -> None:
    """Raise `InputError` unless all values of `X` are in [0, 1], up to rounding error."""
    check_range(
        "X",
        X,
        -UNIT_RANGE_TOLERANCE,
        1 + UNIT_RANGE_TOLERANCE,
        "values from 0 to 1, for the loss 'cross_entropy'",
    )
