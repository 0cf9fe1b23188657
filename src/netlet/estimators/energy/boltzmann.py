"""`BoltzmannMachine`, a fully connected generative model of binary vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from netlet.errors import InputError
from netlet.estimators.energy.base import EnergyModel, accept_single_row
from netlet.models.energy import annealing
from netlet.models.energy.annealing import Estimate
from netlet.models.energy.boltzmann import BoltzmannModel
from netlet.models.energy.boltzmann_training import BoltzmannConfig, BoltzmannTrainer
from netlet.utils.array_validation import check_elements
from netlet.utils.config_fields import declare_parameter, document_parameters
from netlet.utils.constraints import NON_NEGATIVE_INTEGER
from netlet.utils.random import RandomState
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


@document_parameters
@dataclass(repr=False, eq=False)
class BoltzmannMachine(DensityMixin, BoltzmannConfig, EnergyModel):  # type: ignore[misc]
    """Fully connected Boltzmann machine, which models the joint distribution of tens of binary features.

    The fitted `weights_` (units, units) and `intercept_` (units,) apply to states of 0 and 1.
    """

    n_hidden: int = declare_parameter(4, NON_NEGATIVE_INTEGER, "Number of hidden units.")
    connections: Any = declare_parameter(
        None,
        None,
        "Symmetric boolean adjacency matrix of the visible units followed by the hidden units. None "
        "connects all pairs.",
        kw_only=True,
    )

    _kind = "boltzmann"
    _stored_keys: ClassVar = {"_seed": "_seed"}

    def fit(self, X: Any, y: object = None) -> Self:
        """Train from scratch on rows of 0 and 1. Ctrl-C keeps the partly trained model."""
        self._check_parameters()
        with self._roll_back_on_error("weights_"), self._show_progress():
            X, self._seed = self._validate_binary(X, reset=True), self._derive_seed()
            trainer = BoltzmannTrainer(X, self._build_connection_mask(), self, self._seed)
            stop_reason, machine = trainer.train(self.n_jobs), trainer.model
            self.weights_, self.intercept_ = machine.weights, machine.bias
        stop_reason.raise_if_interrupted()
        return self

    def _build_connection_mask(self) -> Array:
        """Return the mask of trainable parameters: the adjacency matrix, plus a last row for the biases."""
        unit_count = self.n_features_in_ + int(self.n_hidden)
        adjacency = (
            np.ones((unit_count, unit_count), bool)
            if self.connections is None
            else np.asarray(self.connections, bool)
        )
        if adjacency.shape != (unit_count, unit_count) or (adjacency != adjacency.T).any():
            raise InputError(f"connections must be a symmetric matrix of shape {(unit_count, unit_count)}")
        return np.vstack([adjacency & ~np.eye(unit_count, dtype=bool), np.ones(unit_count, bool)])

    def _validate_binary(self, X: Any, *, reset: bool = False, allow_nan: bool = False) -> Array:
        states: Array = self._validate_features(X, reset=reset)
        is_valid = (states == 0) | (states == 1) | (allow_nan and np.isnan(states))
        expected = "0 and 1, or NaN" if allow_nan else "0 and 1"
        check_elements("X", states, is_valid, f"{expected}: threshold it, as in X > 0.5")
        return states

    def _build_model(self) -> BoltzmannModel:
        check_is_fitted(self)
        unit_count = max(np.size(self.intercept_), self.n_features_in_)
        return BoltzmannModel(
            self._get_symmetric_array("weights_", unit_count),
            self._get_fitted_array("intercept_", unit_count),
            self.n_jobs,
        )

    def _check_loaded_state(self) -> None:
        super()._check_loaded_state()
        self._build_model()
        check_integer("the seed", self._seed, minimum=0)

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Any = None,
        hidden: bool = False,
        method: str = "auto",
        n_steps: int = annealing.SAMPLING_STEP_COUNT,
        random_state: RandomState = None,
    ) -> Array:
        """Return `n_samples` independent samples from the model.

        `given` is one row whose values other than NaN are clamped. `hidden=True` appends the states of the
        hidden units as columns. `method` is "exact"; "gibbs", which runs a chain of `n_steps` per sample; or
        "auto", which is exact for up to 20 free units.
        """
        machine = self._build_model()
        if given is None:
            clamped = np.empty((1, 0))
        else:
            clamped = self._validate_binary(given if np.ndim(given) > 1 else [given], allow_nan=True)
        if len(clamped) != 1:
            raise InputError(f"given must be one row, got {len(clamped)}")
        sample_count, step_count = check_integer("n_samples", n_samples), check_integer("n_steps", n_steps)
        seed = self._derive_seed(random_state)
        states = machine.sample(
            machine.append_free_hidden_units(clamped), sample_count, method, step_count, seed
        )
        return states if hidden else states[:, : self.n_features_in_].copy()

    @accept_single_row
    def complete(
        self, X: Any, *, method: str = "auto", n_steps: int = annealing.IMPUTATION_STEP_COUNT
    ) -> Array:
        """Return `X` with the NaN values of each row replaced by their jointly most probable values.

        `method` is "exact"; "gibbs", which anneals a chain and may miss the optimum; or "auto", which is
        exact for up to 14 free units.
        """
        X = self._validate_binary(X, allow_nan=True)
        return self._build_model().impute(X, method, check_integer("n_steps", n_steps), self._seed)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_chains: int = annealing.AIS_CHAIN_COUNT,
        n_steps: int = annealing.AIS_STEP_COUNT,
    ) -> Estimate:
        """Return the log partition function ln Z, with its standard error.

        `method` is "exact"; "ais", annealed importance sampling; or "auto", exact for up to 20 units.
        """
        chain_count, step_count = (
            check_integer("n_chains", n_chains, minimum=2),
            check_integer("n_steps", n_steps),
        )
        return self._build_model().compute_log_partition(method, chain_count, step_count, self._seed)

    def log_likelihood(self, X: Any, method: str = "auto", **annealing: int) -> Array:
        """Return the log-likelihood of each row, in nats. The other arguments go to `log_partition`."""
        X = self._validate_binary(X)
        log_partition = self.log_partition(method, **annealing).value
        return -log_partition - self._build_model().compute_free_energy(X, method, self._seed)

    def score_samples(self, X: Any) -> Array:
        """Return `log_likelihood(X)`."""
        return self.log_likelihood(X)

    def score(self, X: Any, y: object = None) -> float:
        """Return the mean log-likelihood, in nats."""
        return float(self.log_likelihood(X).mean())
