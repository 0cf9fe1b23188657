"""The validation split and each epoch's row order. For the same seed, both equal scikit-learn's."""

from collections.abc import Callable, Hashable

import numpy as np

from netlet.utils.typing import Array

# (rows, validation fraction, class indices or None, generator) -> (training rows, validation rows)
type SplitFunction = Callable[[Array, float, Array | None, np.random.RandomState], tuple[Array, Array]]


class EpochSampler:
    """Splits the rows once, and shuffles the training rows for each epoch."""

    def __init__(
        self,
        cache_key: Hashable,
        rng: np.random.RandomState,
        row_count: int,
        validation_fraction: float | None,
        class_indices: Array | None,
        split_rows: SplitFunction,
    ) -> None:
        """Hold out `validation_fraction` of the rows, if set, stratified by `class_indices` (rows, 1)."""
        self.cache_key, self.rng, self.shuffle_count = cache_key, rng, 0
        self.train_rows, self.validation_rows = np.arange(row_count), None
        if validation_fraction is not None:
            self.train_rows, self.validation_rows = split_rows(
                self.train_rows, validation_fraction, class_indices, rng
            )
        self.row_order = self.train_rows.copy()

    def shuffle_to(self, shuffle_count: int) -> None:
        """Shuffle `row_order` in place until it has been shuffled `shuffle_count` times in total."""
        while self.shuffle_count < shuffle_count:
            self.rng.shuffle(self.row_order)
            self.shuffle_count += 1
