"""Estimate the probability that an ordinary row matches statistics of the other rows by coincidence."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netlet.data.reading.layout.sampling import get_decimal_unit

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_SAMPLE_ROWS = 2048
_MAX_INFORMATIVE_PROBABILITY = 0.05
_MISMATCH_FACTOR = 10.0


class Evidence(NamedTuple):
    """The match between one row and the statistics that it may state."""

    probability: float  # of so close a match by coincidence, including a penalty for each mismatch
    informative_count: int  # of the independent columns that would rarely match by coincidence
    mismatch_count: int


class ColumnDistributions:
    """The location, scale and resolution of each numeric column, from a sample of the rows of data."""

    def __init__(self, values: Floats, is_data: Mask) -> None:
        stride = len(values) // _SAMPLE_ROWS + 1
        self.sample = np.asarray(values[::stride][is_data[::stride]])
        self.counts = np.maximum(np.isfinite(self.sample).sum(axis=0), 1)
        self.means = np.nansum(self.sample, axis=0) / self.counts
        deviations = np.sqrt(np.nansum((self.sample - self.means) ** 2, axis=0) / self.counts)
        heads = [column[np.isfinite(column)][:32].tolist() for column in self.sample.T]
        self.units = np.array([get_decimal_unit(head) for head in heads])
        # Round numbers, such as 10, 20 and 30, coincide more often than their last digit suggests.
        self.steps = np.array(
            [
                unit * float(math.gcd(*(round(value / unit) for value in head)) or 1)
                if len(head) > 1
                else unit
                for head, unit in zip(heads, self.units, strict=True)
            ]
        )
        self.scales = np.maximum(deviations, self.steps)
        # Columns that are linear functions of one another have the same absolute z-scores.
        scores = np.nan_to_num(np.abs(self.sample[:8] - self.means) / deviations)
        self.signatures = [column.tobytes() for column in np.round(scores, 2).T]

    def get_units(self, row: Floats) -> Floats:
        """Return the place value to which each cell of `row` may be rounded."""
        return np.array(
            [get_decimal_unit([value]) if math.isfinite(value) else 0.0 for value in row.tolist()]
        )

    def estimate_probabilities(self, row: Floats, errors: Floats) -> Floats:
        """Return the probability that an ordinary value lies within `errors` of each cell of `row`.

        It is the larger of the sample's frequency and a Cauchy estimate, whose tails allow for outliers.
        """
        is_on_grid = np.abs(row / self.steps - np.round(row / self.steps)) < 1e-6
        widths = np.maximum(2 * errors, np.where(is_on_grid, self.steps, self.get_units(row)))
        densities = 1 / (np.pi * self.scales * (1 + ((row - self.means) / self.scales) ** 2))
        frequencies = (np.abs(self.sample - row) <= widths / 2).sum(axis=0) / self.counts
        return np.where(row == 0, 1.0, np.clip(np.maximum(widths * densities, frequencies), 1e-12, 1.0))

    def combine_probabilities(self, probabilities: Floats, is_mismatch: Mask) -> Evidence:
        """Multiply the informative `probabilities`, counting linearly dependent columns only once."""
        pairs = sorted(zip(self.signatures, probabilities.tolist(), strict=True))
        independent = {signature: value for signature, value in pairs if value < _MAX_INFORMATIVE_PROBABILITY}
        probability = math.prod(independent.values()) if independent else float(probabilities.min())
        mismatch_count = int(is_mismatch.sum())
        return Evidence(probability * _MISMATCH_FACTOR**mismatch_count, len(independent), mismatch_count)
