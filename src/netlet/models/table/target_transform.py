"""The mapping between the target and the output layer of a table network."""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from netlet.models.table.defaults import MemberConfig
from netlet.utils.typing import Array

MAX_SMOOTHED_VALUE_COUNT = 2**22  # smoothed labels take row_count × class_count values of memory
_LOSSES = {"softmax": "cross_entropy", "exp": "poisson", "identity": "squared_error"}


class TargetTransform(NamedTuple):
    """The link function, the scaling and the label smoothing. A prediction is center + scale × output."""

    activation: str
    initial_bias: Array  # (output_count,) gives the baseline prediction
    center: float = 0.0
    scale: float = 1.0
    label_smoothing: float = 0.0

    @classmethod
    def fit(
        cls, y: Array, weights: Array, class_count: int, table_row_count: int, config: MemberConfig
    ) -> Self:
        """Fit the transform to the targets `y` of one member's training rows."""
        if class_count:
            counts = np.bincount(y, weights, class_count) + 0.5 * weights.mean()
            fits_in_memory = table_row_count * class_count <= MAX_SMOOTHED_VALUE_COUNT
            label_smoothing = config.label_smoothing if fits_in_memory else 0.0
            return cls("softmax", np.log(counts / counts.sum()), label_smoothing=label_smoothing)
        average = partial(np.average, weights=weights if weights.any() else None)
        mean = float(average(y))
        max_deviation = float(np.abs(y - mean).max())  # dividing by it prevents overflow of the squares
        std = max_deviation and max_deviation * math.sqrt(average(((y - mean) / max_deviation) ** 2))
        if std and y.min() >= 0 and average(((y - mean) / std) ** 3) > config.min_log_link_skewness:
            return cls("exp", np.zeros(1), scale=mean)
        return cls("identity", np.zeros(1), mean, std)

    @property
    def loss(self) -> str:
        return _LOSSES[self.activation]

    def transform_targets(self, y: Array) -> Array:
        """Return the training targets: scaled values, class indices, or smoothed one-hot rows."""
        if self.activation != "softmax":
            scaled = (y - self.center) / (self.scale or 1)
            return np.asarray(scaled.clip(0 if self.activation == "exp" else -1e30, 1e30), np.float32)
        if not self.label_smoothing:
            return y
        one_hot = np.asarray(y[:, None] == np.arange(len(self.initial_bias)), np.float32)
        class_frequencies = np.exp(self.initial_bias).astype(np.float32)
        return one_hot * (1 - self.label_smoothing) + self.label_smoothing * class_frequencies

    def invert_outputs(self, outputs: Array) -> Array:
        """Return a network's `outputs` in the units of the target. Probabilities are unchanged."""
        return outputs if self.activation == "softmax" else self.center + self.scale * outputs.astype(float)
