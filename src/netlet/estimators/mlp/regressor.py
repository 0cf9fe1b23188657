"""`MLPRegressor`, a multi-layer perceptron for regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from netlet.estimators.mlp.base import FITTED_ATTRIBUTES_DOC, BaseMLP, check_stochastic_solver
from netlet.utils.array_validation import check_range
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import (
    require_choice,
)
from netlet.utils.typing import Array

_OUTPUT_ACTIVATIONS = {"squared_error": "identity", "poisson": "exp"}


@dataclass(repr=False, eq=False)
class _LossParameter:
    """Declares `loss`. As the last base class, it makes `loss` the first parameter, as in scikit-learn."""

    loss: str = declare_parameter(
        "squared_error",
        require_choice(*_OUTPUT_ACTIVATIONS),
        "Loss function. 'poisson' is for counts and rates, and uses a log link.",
    )


@document_parameters
@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, BaseMLP, _LossParameter):  # type: ignore[misc]
    __doc__ = (
        "Multi-layer perceptron for regression on one or more targets, a drop-in replacement for "
        f"scikit-learn's.\n\n{FITTED_ATTRIBUTES_DOC}"
    )

    _kind = "mlp-regressor"

    @available_if(check_stochastic_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these samples."""
        return self._train(X, y, sample_weight, is_partial_fit=True)

    def predict(self, X: Any) -> Array:
        """Return predictions of shape (n_samples,), or (n_samples, n_outputs) for multiple targets."""
        outputs = self._compute_outputs(X)
        return outputs.ravel() if outputs.shape[1] == 1 else outputs

    def _encode_targets(self, y: Any, reset: bool, require_all_classes: bool) -> Array:
        targets = np.require(y.toarray() if issparse(y) else y, float, ["C", "A"]).reshape(y.shape[0], -1)
        if self.loss == "poisson":
            check_range("y", targets, 0, np.finfo(float).max, "counts or rates >= 0")
        return targets

    def _get_output_layer(self, T: Array | None) -> tuple[str, int | None]:
        return _OUTPUT_ACTIVATIONS[self.loss], None if T is None else T.shape[1]

    def _check_output_layer(self, activation: str, unit_count: int) -> None:
        if activation not in _OUTPUT_ACTIVATIONS.values():
            raise ValueError(f"the output activation {activation!r} is not valid for regression")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
