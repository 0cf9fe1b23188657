"""The restricted Boltzmann machines `BernoulliRBM` and `GaussianRBM`."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from netlet.errors import InputError
from netlet.estimators.base import FLOAT_DTYPES
from netlet.estimators.energy.base import accept_single_row
from netlet.estimators.energy.rbm_base import BaseRBMStack, validate_visible
from netlet.estimators.outliers import replace_outliers
from netlet.models.energy import annealing, bernoulli_rbm
from netlet.models.energy.annealing import Estimate
from netlet.models.energy.bernoulli_rbm import BernoulliRBMModel, BernoulliTrainer
from netlet.models.energy.gaussian_rbm import GaussianRBMModel, GaussianTrainer, compute_pooled_moments
from netlet.models.energy.program import DataMatrix, compute_column_sums
from netlet.models.energy.rbm import RBMModel
from netlet.models.energy.rbm_training import RBMConfig, RBMTrainer, RBMTrainingState
from netlet.utils.config_fields import (
    copy_parameter,
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import (
    BOOLEAN_OR_BIT,
    POSITIVE_INTEGER,
)
from netlet.utils.random import derive_seed
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


@dataclass(repr=False, eq=False)
class BaseRBM(BaseRBMStack):
    """The base class of `BernoulliRBM` and `GaussianRBM`."""

    n_components: int = declare_parameter(256, POSITIVE_INTEGER, "Number of hidden units.")

    _is_binary: ClassVar[bool]
    _stored_keys: ClassVar = {
        "_seed": "_seed",
        "_step": "_step",
        "_chains": "_chains",
        "_moments": "_moments",
    }

    @abstractmethod
    def _build_model(self) -> RBMModel: ...

    @abstractmethod
    def _create_trainer(
        self, X: DataMatrix, config: RBMConfig, state: RBMTrainingState, seen_row_count: int
    ) -> RBMTrainer[Any]:
        """Return a trainer for `X`. If `seen_row_count` is 0, it trains a new model."""

    def _get_rbm_models(self) -> list[RBMModel]:
        return [self._build_model()]

    def _validate_visible(self, X: Any, *, reset: bool = False) -> DataMatrix:
        return validate_visible(self, X, self._is_binary, reset)

    def _get_model_arguments(self) -> dict[str, Any]:
        """Return the constructor arguments that both RBM models take, from the fitted attributes."""
        check_is_fitted(self, "components_")
        n_visible, n_hidden = self.n_features_in_, len(self.components_)
        return {
            "weights": self._get_fitted_array("components_", n_hidden, n_visible).T,
            "visible_bias": self._get_fitted_array("intercept_visible_", n_visible),
            "hidden_bias": self._get_fitted_array("intercept_hidden_", n_hidden),
            "mean": self._get_fitted_array("mean_", n_visible),
            "activity": self._get_fitted_array("activity_", n_hidden),
            "n_jobs": self.n_jobs,
        }

    def _set_fitted_attributes(self, model: Any, dtype: Any) -> None:
        self.components_ = model.weights.astype(dtype, copy=False).T
        self.intercept_visible_ = model.visible_bias.astype(dtype)
        self.intercept_hidden_ = model.hidden_bias.astype(dtype)
        self.mean_, self.activity_ = model.mean, model.activity

    def _check_loaded_state(self) -> None:
        super()._check_loaded_state()
        self._get_training_state()
        if check_integer("n_samples_seen_", self.n_samples_seen_) >= 2**62:
            raise ValueError(f"n_samples_seen_ must be below 2**62, got {self.n_samples_seen_}")

    def _get_training_state(self) -> RBMTrainingState:
        """Return the validated state from which `partial_fit` resumes."""
        shape = np.shape(self._chains)
        chains = self._get_fitted_array("_chains", shape[0], shape[1], len(self._build_model().hidden_bias))
        seed, step = (
            check_integer(name, getattr(self, name), minimum=0) % 2**63 for name in ("_seed", "_step")
        )
        return RBMTrainingState(seed, step % 2**62, chains, self._moments)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def h_samples_(self) -> Array:
        """The hidden states of the persistent chains."""
        return np.asarray(self._chains)[:, 0]

    def fit(self, X: Any, y: object = None) -> Self:
        """Train from scratch for `n_iter` epochs. Ctrl-C keeps the partly trained model."""
        return self._train(X, self, from_scratch=True)

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Train for one epoch on these samples, with a constant learning rate."""
        config = RBMConfig(**{field.name: getattr(self, field.name) for field in fields(RBMConfig)})
        config = replace(config, n_iter=1, schedule="constant")
        return self._train(X, config, from_scratch=not hasattr(self, "components_"))

    def _train(self, X: Any, config: RBMConfig, from_scratch: bool) -> Self:
        self._check_parameters()
        with self._roll_back_on_error("components_"):
            X = self._validate_visible(X, reset=from_scratch)
            seen_row_count = 0 if from_scratch else self.n_samples_seen_
            state = RBMTrainingState(self._derive_seed()) if from_scratch else self._get_training_state()
            trainer = self._create_trainer(X, config, state, seen_row_count)
            with self._show_progress():
                stop_reason = trainer.train()
            model, state = trainer.get_result()
            self._seed, self._step, self._chains, self._moments = vars(state).values()
            self.n_samples_seen_: int = seen_row_count + X.shape[0]
            self.n_iter_ = trainer.epoch_count
            self._set_fitted_attributes(
                model, X.dtype if self._is_binary and X.dtype in FLOAT_DTYPES else float
            )
            if from_scratch:
                self.__dict__.pop("random_state_", None)
        stop_reason.raise_if_interrupted()
        return self

    @accept_single_row
    def gibbs(self, v: Any) -> Array:
        """Run one Gibbs sampling step from each row, or from one vector. Each call draws a new seed."""
        model, X = self._build_model(), self._validate_visible(v)
        if not hasattr(self, "random_state_"):
            self.random_state_ = np.random.RandomState(divmod(self._seed, 2**32))
        visible = model.run_gibbs_step(X, derive_seed(self.random_state_))
        return visible.astype(bool) if self._is_binary else visible

    @accept_single_row
    def complete(
        self, X: Any, *, means: bool = False, n_steps: int = annealing.IMPUTATION_STEP_COUNT
    ) -> Array:
        """Return `X` with each NaN replaced by its conditional mean, from a clamped chain of `n_steps`.

        For binary units, the mean is rounded to 0 or 1 unless `means=True`.
        """
        model, step_count = self._build_model(), check_integer("n_steps", n_steps)
        imputed: Array = validate_visible(self, X, self._is_binary, reset=False, allow_nan=True).astype(float)
        is_missing = np.isnan(imputed)
        if (has_missing := is_missing.any(axis=1)).any():
            values = model.impute_means(imputed[has_missing], step_count, self._seed)[is_missing[has_missing]]
            imputed[is_missing] = values > 0.5 if self._is_binary and not means else values
        return imputed

    def free_energy(self, X: Any) -> Array:
        """Return the free energy -ln Σₕ exp(-E(v, h)) of each row: its negative log-likelihood minus ln Z."""
        return self._build_model().compute_free_energy(self._validate_visible(X))

    def log_partition(
        self,
        method: str = "auto",
        X: Any = None,
        *,
        n_chains: int | None = None,
        n_steps: int = annealing.AIS_STEP_COUNT,
    ) -> Estimate:
        """Return the log partition function ln Z, with its standard error.

        `method="exact"` enumerates a layer of binary units, and "auto" does so if one has at most 20 units.
        Otherwise "ais" uses annealed importance sampling, which tends to overestimate the likelihood.
        "reverse" anneals backward from the held-out rows `X`, and tends to underestimate it. `n_chains`
        defaults to 100, or up to 400 for a small model.
        """
        model = self._build_model()
        chain_count = None if n_chains is None else check_integer("n_chains", n_chains, minimum=2)
        step_count = check_integer("n_steps", n_steps)
        if method == "reverse" and X is None:
            raise InputError("method='reverse' starts from data: pass X")
        initial_states = self._validate_visible(X) if method == "reverse" else None
        return model.compute_log_partition(method, initial_states, chain_count, step_count, self._seed)

    def log_likelihood(self, X: Any, method: str = "auto", **annealing: int) -> Array:
        """Return the log-likelihood of each row, in nats. The other arguments go to `log_partition`."""
        return -self.free_energy(X) - self.log_partition(method, X, **annealing).value

    def score(self, X: Any, y: object = None) -> float:
        """Return the mean log-likelihood, in nats."""
        return float(self.log_likelihood(X).mean())


@document_parameters
@dataclass(repr=False, eq=False)
class BernoulliRBM(BaseRBM):
    """Restricted Boltzmann machine with binary units, for values in [0, 1].

    P(h = 1 | v) = σ(v @ components_.T + intercept_hidden_), and
    P(v = 1 | h) = σ(h @ components_ + intercept_visible_).

    Fitted attributes: `components_`, `intercept_hidden_` and `intercept_visible_`, which may be assigned;
    `h_samples_`, `n_iter_`, `n_features_in_` and `feature_names_in_`.
    """

    learning_rate: float | None = copy_parameter(
        RBMConfig, "learning_rate", bernoulli_rbm.DEFAULT_LEARNING_RATE
    )
    n_iter: int | None = copy_parameter(RBMConfig, "n_iter", bernoulli_rbm.DEFAULT_EPOCH_COUNT)
    centering: bool = declare_parameter(
        True,
        BOOLEAN_OR_BIT,
        "Whether to use the centered gradient (Melchior, Fischer and Wiskott, 2016).",
        kw_only=True,
    )

    _kind = "bernoulli-rbm"
    _is_binary = True

    def _build_model(self) -> BernoulliRBMModel:
        return BernoulliRBMModel(**self._get_model_arguments())

    def _create_trainer(
        self, X: DataMatrix, config: RBMConfig, state: RBMTrainingState, seen_row_count: int
    ) -> BernoulliTrainer:
        row_count, feature_sums = X.shape[0], compute_column_sums(X)
        if seen_row_count:
            model = self._build_model()
            model.mean = (model.mean * seen_row_count + feature_sums) / (seen_row_count + row_count)
        else:
            model = BernoulliRBMModel.initialize(
                feature_sums / row_count, row_count, self.n_components, state.seed, self.n_jobs
            )
        return BernoulliTrainer(model, state, X, config, bool(self.centering))

    def score_samples(self, X: Any) -> Array:
        """Return each row's pseudo-log-likelihood, Σᵢ ln p(vᵢ | the other features).

        It is exact for up to 16 features, and otherwise estimated from 16 of them.
        """
        return self._build_model().compute_pseudo_likelihood(self._validate_visible(X))


@document_parameters
class GaussianRBM(BaseRBM):
    """Restricted Boltzmann machine with Gaussian visible units, for real values of any scale.

    P(h = 1 | v) = σ(v @ components_.T + intercept_hidden_), and
    v | h is normal with mean intercept_visible_ + variances_ * (h @ components_) and variance `variances_`.

    Fitted attributes: `components_`, `intercept_hidden_` and `intercept_visible_`, which may be assigned;
    `h_samples_`, `n_iter_`, `n_features_in_` and `feature_names_in_`.
    """

    _kind = "gaussian-rbm"
    _is_binary = False

    def _build_model(self) -> GaussianRBMModel:
        parameters, feature_count = self._get_model_arguments(), self.n_features_in_
        variances, data_variances = (
            self._get_fitted_array("variances_", feature_count),
            self._get_fitted_array("var_", feature_count),
        )
        if variances.min() <= 0 or data_variances.min() < 0:
            raise InputError("variances_ must be positive, and var_ must not be negative")
        return GaussianRBMModel(**parameters, variances=variances, data_variances=data_variances)

    def _get_training_state(self) -> RBMTrainingState:
        state, (n_hidden, n_visible) = super()._get_training_state(), np.shape(self.components_)
        expected_shapes = [(n_visible, n_hidden), (2, n_visible), (1, n_hidden)] * 2
        if [moment.shape for moment in state.moments if np.isfinite(moment).all()] != expected_shapes:
            raise InputError("the optimizer's moments do not match components_: call fit")
        return state

    def _set_fitted_attributes(self, model: GaussianRBMModel, dtype: Any) -> None:
        self.variances_, self.var_ = model.variances, model.data_variances
        super()._set_fitted_attributes(model, dtype)

    def _create_trainer(
        self, X: DataMatrix, config: RBMConfig, state: RBMTrainingState, seen_row_count: int
    ) -> GaussianTrainer:
        X = replace_outliers(X)
        if seen_row_count:
            model = self._build_model().copy_with_pooled_moments(X, seen_row_count)
        else:
            model = GaussianRBMModel.initialize(
                *compute_pooled_moments(X), self.n_components, state.seed, self.n_jobs
            )
        return GaussianTrainer(model, state, X, config)

    def score_samples(self, X: Any) -> Array:
        """Return `log_likelihood(X)`."""
        return self.log_likelihood(X)
