"""Sample weights and class weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netlet.errors import InputError
from netlet.utils.typing import Array, ClassWeight, FloatArray


def check_weights(weights: Any, name: str) -> FloatArray:
    """Return `weights` as float64. Raise `InputError` unless they are finite, non-negative and not all 0."""
    values = np.asarray(weights, np.float64)
    invalid_indices = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(invalid_indices):
        index = invalid_indices[0]
        raise InputError(f"{name} must be finite and not negative, and item {index} is {values.flat[index]}")
    if not values.any():
        raise InputError(f"every {name} is zero, but training needs at least one positive weight")
    return values


def compute_training_weights(
    y: Array, classes: Sequence[Any], class_weight: ClassWeight, sample_weight: FloatArray | None
) -> FloatArray | None:
    """Return each row's sample weight times its class weight, scaled to a mean of 1.

    `y` holds indices into `classes`. The result is None if `class_weight` and `sample_weight` are None.
    """
    weights = sample_weight
    if class_weight is not None:
        if not classes:
            raise InputError("class_weight requires classification, but the task is regression")
        if isinstance(class_weight, Mapping):
            if unknown_labels := [label for label in class_weight if label not in classes]:
                raise InputError(
                    f"class_weight names {unknown_labels[0]!r}, which is not a class of the target"
                )
            factors = check_weights([class_weight.get(label, 1) for label in classes], "class_weight")[y]
        else:
            factors = 1 / np.bincount(y, weights)[y]
        weights = factors if weights is None else weights * factors
    return None if weights is None else check_weights(weights, "weight") / weights.mean()
