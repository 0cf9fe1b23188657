"""`DBN`, a deep belief network."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from netlet.errors import InputError
from netlet.estimators.energy.rbm import BaseRBM, BernoulliRBM, GaussianRBM
from netlet.estimators.energy.rbm_base import BaseRBMStack, validate_visible
from netlet.models.energy.program import FLOAT32, DataMatrix
from netlet.models.energy.rbm import RBMModel
from netlet.models.energy.rbm_training import GIBBS_STEP_COUNT, RBMConfig
from netlet.training.progress import (
    use_progress_stage,
)
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import (
    NONE,
    require_choice,
    require_layer_sizes,
)
from netlet.utils.typing import Array
from netlet.utils.validation import check_layer_sizes

_TOP_GIBBS_STEP_COUNT = 5
_FIRST_LAYER_CLASSES = {"bernoulli": BernoulliRBM, "gaussian": GaussianRBM}


@document_parameters
@dataclass(repr=False, eq=False)
class DBN(BaseRBMStack):
    """Deep belief network: a stack of RBMs, each trained on the hidden activations of the previous one.

    The training hyperparameters apply to every RBM. `rbms_` holds the fitted estimators, and `coefs_` and
    `intercepts_` define the sigmoid network that `transform` computes.
    """

    hidden_layer_sizes: Sequence[int] = declare_parameter(
        (256, 256),
        require_layer_sizes(min_layer_count=1),
        "Number of hidden units of each RBM, starting with the first layer.",
    )
    visible: str = declare_parameter(
        "bernoulli",
        require_choice(*_FIRST_LAYER_CLASSES),
        "Distribution of the visible units: 'bernoulli' for values in [0, 1], or 'gaussian' for real values.",
        kw_only=True,
    )
    n_gibbs_steps: int | None = declare_parameter(
        None,
        GIBBS_STEP_COUNT | NONE,
        "Number of Gibbs steps for each update. None is 1, except 5 for the top RBM, which determines the "
        "distribution of samples.",
        kw_only=True,
    )  # type: ignore[assignment]

    _kind = "dbn"

    def fit(self, X: Any, y: object = None) -> Self:
        """Train the RBMs greedily, starting with the first layer. Ctrl-C keeps the layers trained so far."""
        self._check_parameters()
        sizes, rbm_class = check_layer_sizes(self.hidden_layer_sizes), _FIRST_LAYER_CLASSES[self.visible]
        parameter_names = [*(field.name for field in fields(RBMConfig)), "verbose", "n_jobs"]
        rbm_parameters = {
            name: value for name in parameter_names if (value := getattr(self, name)) is not None
        }
        with self._roll_back_on_error("rbms_"):
            X = validate_visible(self, X, rbm_class._is_binary, reset=True)
            rbms: list[BaseRBM] = []
            rng = np.random.default_rng(self._derive_seed())
            for size in sizes:
                if rbms:  # single precision suffices for probabilities, but not for unscaled real values
                    X = rbms[-1].transform(X.astype(FLOAT32, copy=False) if rbm_class._is_binary else X)
                    rbm_class = BernoulliRBM
                if len(rbms) == len(sizes) - 1:
                    rbm_parameters.setdefault("n_gibbs_steps", _TOP_GIBBS_STEP_COUNT)
                rbm = rbm_class(size, random_state=int(rng.integers(2**63)), **rbm_parameters)
                rbm.set_output(transform="default")
                try:
                    with use_progress_stage(len(rbms), len(sizes)):
                        rbm.fit(X)
                finally:
                    if hasattr(rbm, "components_"):
                        self.rbms_ = rbms = [*rbms, rbm]
        return self

    @property
    def coefs_(self) -> list[Array]:
        """The weight matrix of each layer, of shape (n_inputs, n_units)."""
        return [rbm.components_.T for rbm in self.rbms_]

    @property
    def intercepts_(self) -> list[Array]:
        """The hidden bias vector of each layer."""
        return [rbm.intercept_hidden_ for rbm in self.rbms_]

    @property
    def _n_features_out(self) -> int:
        return len(self.rbms_[-1].components_)

    def _get_rbm_models(self) -> list[RBMModel]:
        check_is_fitted(self, "rbms_")
        models, input_count = [rbm._build_model() for rbm in self.rbms_], self.n_features_in_
        for rbm in models:
            if len(rbm.weights) != input_count:
                raise InputError(
                    f"in rbms_, an RBM has {len(rbm.weights)} visible units, expected {input_count}"
                )
            rbm.n_jobs, input_count = self.n_jobs, len(rbm.hidden_bias)
        return models

    def _validate_visible(self, X: Any, *, reset: bool = False) -> DataMatrix:
        return validate_visible(self, X, self.rbms_[0]._is_binary, reset)

    def _check_loaded_state(self) -> None:
        if not self._get_rbm_models() or not all(rbm._is_binary for rbm in self.rbms_[1:]):
            raise ValueError("rbms_ must be non-empty, and every RBM after the first must be a BernoulliRBM")
