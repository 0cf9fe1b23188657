"""Encode a numeric or date column as scaled features: as a series, or one value without Polars."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.privacy import mask_private_numbers
from netlet.data.reading import ColumnType, convert_series
from netlet.data.reading.inference.zones import get_zone

Floats = NDArray[np.float64]

SAMPLE_ROW_COUNT = 20_000  # enough to estimate a quartile to about 1% of the scale
_NATIVE_NUMERIC_DTYPES = (pl.Float64, pl.Float32, pl.Int64)
_NUMBER_TYPES = frozenset({bool, int, float, *(np.dtype(code).type for code in "bBhHiIlLqQefdg")})

SECONDS_PER_DAY = 86_400.0
# The periods, in seconds, by whose phases a date is encoded.
DATE_PERIODS = (365.2425 * SECONDS_PER_DAY, 7 * SECONDS_PER_DAY, SECONDS_PER_DAY)
PERIOD_ORIGIN = 978_307_200.0  # phase 0 of every period: Monday, 2001-01-01 00:00, as a Unix timestamp


@dataclass(frozen=True)
class FeatureScaler:
    """Robust scaler: z = (x - center) / scale, in float64.

    With a `period`, x is first replaced by (x - PERIOD_ORIGIN) mod period.
    """

    center: float
    scale: float
    period: float | None = None

    def __post_init__(self) -> None:
        must_be_positive = (self.scale, 1 if self.period is None else self.period)
        if not (math.isfinite(self.center) and all(0 < x < math.inf for x in must_be_positive)):
            raise ValueError(f"center must be finite, and scale and period finite and positive, got {self}")

    def __call__[Values: (float, Floats)](self, x: Values) -> Values:
        return ((x if self.period is None else (x - PERIOD_ORIGIN) % self.period) - self.center) / self.scale

    @classmethod
    def fit(cls, values: pl.Series, period: float | None = None) -> Self | None:
        """Fit the median and the interquartile range of `values`. Return None if they are constant."""

        def sort_finite(series: pl.Series) -> Floats:
            x = as_floats(series)
            return np.sort(cls(0.0, 1.0, period)(x[np.isfinite(x)]))

        x = sort_finite(
            values[_sample_row_indices(len(values))] if len(values) > SAMPLE_ROW_COUNT else values
        )
        if len(values) > SAMPLE_ROW_COUNT and (
            len(x) < 100 or x[0] == x[-1]
        ):  # the sample may miss rare values
            x = sort_finite(values)
        if not len(x) or x[0] == x[-1]:
            return None
        lower_quartile, center, upper_quartile = np.interp(
            [0.25, 0.5, 0.75], np.linspace(0, 1, len(x)), x
        ).tolist()
        scale = upper_quartile - lower_quartile
        if not scale:  # use the median absolute deviation of the other values
            deviations = np.abs(x[x != center] - center)
            scale = _mask_identifier(float(np.median(deviations)), deviations)
        return cls(_mask_identifier(center, x), scale, period)

    def get_state(self) -> dict[str, Any]:
        """Return the scaler as JSON-serializable data, with the keys of the model file format."""
        return {"centre": self.center, "scale": self.scale, "period": self.period}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Validate and load the result of `get_state`."""
        if not set(state) <= {"centre", "scale", "period"}:
            raise ValueError("the state of a feature scaler has an unknown key")
        return cls(state["centre"], state["scale"], state.get("period"))


@dataclass(frozen=True)
class NumericEncoder:
    """Encoder of a numeric or date column.

    A number gives one feature. A date gives its Unix timestamp, and its phase in each of `DATE_PERIODS`.
    """

    name: str
    column_type: Literal["number", "date"]
    scalers: tuple[FeatureScaler, ...]

    @classmethod
    def fit(cls, series: pl.Series, column_type: Literal["number", "date"]) -> Self | None:
        """Fit the encoder to `series`, omitting constant features. Return None if all are constant."""
        values = _convert_to_type(series, column_type)
        periods = (None, *DATE_PERIODS) if column_type == "date" else (None,)
        scalers = [scaler for period in periods if (scaler := FeatureScaler.fit(values, period))]
        if not scalers:
            x = as_floats(values)
            if 0 < len(finite := x[np.isfinite(x)]) < len(x):  # missingness is still informative
                scalers = [FeatureScaler(float(finite[0]), 1.0)]
        return cls(series.name, column_type, tuple(scalers)) if scalers else None

    @property
    def cardinalities(self) -> list[int]:
        """Return 0 for each feature, which marks it as numeric."""
        return [0] * len(self.scalers)

    def convert_series(self, series: pl.Series) -> pl.Series:
        """Convert `series` to numbers, or to dates in UTC. `encode` accepts any slice of the result."""
        values = _convert_to_type(series, self.column_type)
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if get_zone(values) else values

    def encode(self, values: pl.Series) -> list[NDArray[Any]]:
        """Return one float64 array for each feature of the `values` from `convert_series`."""
        x = as_floats(values)
        return [scaler(x) for scaler in self.scalers]

    def encode_value(self, value: Any) -> list[float] | None:
        """Encode one Python value without Polars. Return None if it needs `convert_series`."""
        if value is None:
            x = math.nan
        elif self.column_type == "number" and type(value) in _NUMBER_TYPES:
            x = float(value)
        elif self.column_type == "date" and type(value) is date:
            x = (value - date(1970, 1, 1)).total_seconds()
        elif self.column_type == "date" and type(value) is datetime and value.tzinfo is None:
            x = (value - datetime(1970, 1, 1)).total_seconds()
        else:
            return None
        return [scaler(x) for scaler in self.scalers]

    def get_state(self) -> dict[str, Any]:
        """Return the encoder as JSON-serializable data, with the keys of the model file format."""
        scaler_states = tuple(scaler.get_state() for scaler in self.scalers)
        return {"name": self.name, "kind": self.column_type, "features": scaler_states}


ColumnEncoder = NumericEncoder | CategoricalEncoder


def load_column_encoder(state: dict[str, Any]) -> ColumnEncoder:
    """Validate and load the result of a column encoder's `get_state`."""
    match state:
        case {"name": str(name), "kind": "number" | "date" as column_type, "features": [_, *_] as states}:
            return NumericEncoder(name, column_type, tuple(map(FeatureScaler.from_state, states)))
        case {"kind": "text" | "boolean"}:
            return CategoricalEncoder.from_state(state)
    raise ValueError("the state of a column is invalid")


def _mask_identifier(median: float, values: Floats) -> float:
    """Return `median`, perturbed if it is a rare integer such as an ID: it is saved in full precision."""
    return median if median % 1 else float(mask_private_numbers(median, values))


def as_floats(series: pl.Series) -> Floats:
    """Convert `series` to float64, with dates as Unix timestamps and NaN for missing values."""
    if series.dtype.is_temporal():
        return as_floats(series.dt.epoch("us")) / 1e6
    return np.asarray(series.to_numpy(), np.float64)


def _convert_to_type(series: pl.Series, column_type: ColumnType) -> pl.Series:
    """Convert `series` to `column_type`, without a copy if its dtype is already usable."""
    return (
        series
        if column_type == "number" and series.dtype in _NATIVE_NUMERIC_DTYPES
        else convert_series(series, column_type)
    )


@lru_cache(maxsize=1)
def _sample_row_indices(row_count: int) -> pl.Series:
    """Return a fixed random sample of row indices, with replacement, in ascending order."""
    return pl.Series(np.sort(np.random.default_rng(0).integers(row_count, size=SAMPLE_ROW_COUNT)))
