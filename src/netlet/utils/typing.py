"""Type aliases that several packages share."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

Task = Literal["classification", "regression"]
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
