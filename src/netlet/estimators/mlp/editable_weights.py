"""The copy of an MLP's weights that `coefs_` and `intercepts_` expose."""

from typing import Any

import numpy as np

from netlet.utils.typing import Array


class EditableWeights:
    """Lists of weight matrices and bias vectors that the user may replace or edit in place at any time.

    In-place edits cannot be intercepted, so they are detected by comparing `to_bytes()` with
    `synchronized_bytes`, its value when the model last matched these arrays. None marks them as edited.
    """

    def __init__(self, coefs: Any = None, intercepts: Any = None) -> None:
        self.coefs, self.intercepts = coefs, intercepts
        self.synchronized_bytes = None if coefs is None else self.to_bytes()

    @property
    def is_complete(self) -> bool:
        """Whether both lists are set. The user of an unfitted estimator assigns them one at a time."""
        return self.coefs is not None and self.intercepts is not None

    def to_bytes(self) -> list[bytes]:
        """Return the current contents of every array."""
        return [np.asarray(array).tobytes() for array in (*self.coefs, *self.intercepts)]

    def to_float_arrays(self) -> tuple[list[Array], list[Array]]:
        """Return the weight matrices and the bias vectors as float64 arrays."""
        matrices = [np.asarray(matrix, float) for matrix in self.coefs]
        return matrices, [np.asarray(bias, float) for bias in self.intercepts]
