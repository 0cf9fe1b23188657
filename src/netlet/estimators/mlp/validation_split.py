"""The validation split for early stopping. The same seed selects the same rows as in scikit-learn."""

import numpy as np
from sklearn.model_selection import train_test_split

from netlet.errors import InputError
from netlet.utils.typing import Array


def split_validation_rows(
    row_indices: Array, fraction: float, T: Array | None, generator: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the training and validation indices. `T` is a column of class indices, or None."""
    validation_count = int(np.ceil(fraction * len(row_indices)))
    classes = np.zeros(len(row_indices), int) if T is None else T[:, 0].astype(int)
    class_counts = np.bincount(classes)
    if 2 <= validation_count < len(row_indices):
        is_stratified = (
            T is not None
            and len(class_counts) <= 2
            and 1 not in class_counts
            and len(row_indices) - validation_count >= 2
        )
        train_indices, validation_indices = train_test_split(
            row_indices,
            test_size=fraction,
            random_state=generator,
            stratify=classes if is_stratified else None,
        )
        lacks_training_rows = (
            np.bincount(classes[train_indices], minlength=len(class_counts))[classes[validation_indices]] == 0
        )
        if not lacks_training_rows.all():  # a class without training rows could not be learned
            return np.concatenate(
                [train_indices, validation_indices[lacks_training_rows]]
            ), validation_indices[~lacks_training_rows]
    raise InputError(
        f"The validation set is too small or too large: validation_fraction={fraction} holds out "
        f"{validation_count} of {len(row_indices)} rows. Change it, or pass X_val and y_val"
    )
