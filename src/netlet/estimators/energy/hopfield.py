"""`Hopfield`, an associative memory for binary patterns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from netlet.estimators.energy.base import EnergyModel, accept_single_row
from netlet.models.energy import hopfield
from netlet.utils.array_validation import check_elements
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
)
from netlet.utils.constraints import (
    require_choice,
)
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


@document_parameters
@dataclass(repr=False, eq=False)
class Hopfield(EnergyModel):
    """Hopfield network, which stores binary patterns and recalls them from noisy or incomplete probes.

    Patterns and probes hold 0 and 1, or -1 and 1. A probe is a row of X, or one vector. The fitted `weights_`
    (units, units) apply to states of -1 and 1. The seed determines the update order of the units.
    """

    rule: str = declare_parameter(
        "hebb",
        require_choice(*hopfield.LEARNING_RULES),
        "Learning rule. 'hebb' stores about 0.14 patterns per unit, with some errors; 'storkey' stores "
        "more; and 'projection' stores any linearly independent patterns, even correlated ones.",
    )

    _kind = "hopfield"
    _stored_keys: ClassVar = {"_seed": "_seed", "_off": "_off"}

    def fit(self, X: Any, y: object = None) -> Self:
        """Store each row of `X` as a pattern."""
        self._check_parameters()
        with self._roll_back_on_error("weights_"), self._show_progress():
            patterns, self._off = self._validate_states(X, reset=True)
            self._seed = self._derive_seed()
            self.weights_ = hopfield.store_patterns(patterns == 1, self.rule)
        return self

    def _validate_states(self, X: Any, reset: bool = False) -> tuple[Array, int]:
        """Return the validated `X`, and its value for an inactive unit: 0 or -1.

        If `X` has no inactive unit, that value is the one from `fit`.
        """
        X = self._validate_features(X, reset=reset)
        one_count, zero_count = np.count_nonzero(X == 1), np.count_nonzero(X == 0)
        inactive_value = 0 if reset or zero_count else self._off
        if one_count + zero_count == X.size:
            return X, inactive_value
        if (X == -1).any():
            inactive_value = -1
        is_valid = (X == 1) | (inactive_value == X)
        expected = "0 and 1, or else -1 and 1"
        if not reset:
            is_valid |= np.isnan(X)
            expected += ", with NaN for missing values"
        check_elements("X", X, is_valid, f"{expected}: threshold it, as in X > 0.5")
        return X, inactive_value

    @accept_single_row
    def recall(self, X: Any, max_sweeps: int | None = None) -> Array:
        """Return the fixed point that each probe converges to, in the same encoding. NaN means missing.

        `max_sweeps` limits the number of updates of each unit. With 0, only missing values are filled.
        """
        probes, inactive_value = self._validate_states(X)
        sweep_limit = None if max_sweeps is None else check_integer("max_sweeps", max_sweeps, minimum=0)
        states = hopfield.recall_patterns(probes, self._get_weights(), sweep_limit, self._seed, self.n_jobs)
        return np.maximum(states, inactive_value, out=states)

    @accept_single_row
    def energy(self, X: Any) -> Array:
        """Return the energy -s W s / 2 of each row s, encoded as -1 and 1. A missing value counts as 0."""
        return hopfield.compute_energy(self._validate_states(X)[0], self._get_weights(), self.n_jobs)

    def _get_weights(self) -> Array:
        return self._get_fitted_array("weights_", self.n_features_in_, self.n_features_in_)

    def _check_loaded_state(self) -> None:
        super()._check_loaded_state()
        self._get_symmetric_array("weights_", self.n_features_in_)
        check_integer("the seed", self._seed, minimum=0)
        if self._off not in (-1, 0):
            raise ValueError(f"the value of an inactive unit must be -1 or 0, got {self._off!r}")
