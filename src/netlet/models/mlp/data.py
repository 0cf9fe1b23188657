"""The training data of an MLP, and the scaling of its targets."""

from typing import Any, NamedTuple

import numpy as np

from netlet.models.mlp.model import MLPModel
from netlet.network.dataset import ArrayDataset
from netlet.utils.typing import Array


class MLPData(NamedTuple):
    """Validated, unscaled inputs with their targets and weights."""

    X: Any  # an array or a CSR matrix of floats
    T: Array  # (rows, outputs) in the target's units, or (rows, 1) of class indices
    sample_weights: Array | None = None  # (rows,) from `sample_weight`
    class_weights: Array | None = None  # (rows,) from `class_weight`

    def combine_weights(self) -> Array | None:
        """Return the product of the sample weights and the class weights, or None if both are absent."""
        if self.sample_weights is None:
            return self.class_weights
        if self.class_weights is None:
            return self.sample_weights
        product: Array = self.sample_weights * self.class_weights
        return product


def attach_targets(model: MLPModel, dataset: ArrayDataset, T: Array) -> ArrayDataset:
    """Return `dataset` with the targets `T`, scaled and converted to the model's dtype."""
    if model.target_scaler.is_active:
        T = (T - model.target_scaler.center) * model.target_scaler.factor
    with np.errstate(over="ignore"):
        T = np.require(T, model.dtype, ["C", "A"])
    return dataset._replace(
        T=T, has_labels=model.architecture.output_activation == "softmax", names=("X", "y")
    )
