"""The base class of the RBMs and the DBN: encoding, decoding and sampling."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from netlet.errors import InputError
from netlet.estimators.base import FLOAT_DTYPES
from netlet.estimators.energy.base import EnergyModel
from netlet.models.energy import annealing, dbn
from netlet.models.energy.program import DataMatrix
from netlet.models.energy.rbm import RBMModel
from netlet.models.energy.rbm_training import RBMConfig
from netlet.utils.array_validation import UNIT_RANGE_TOLERANCE, as_numeric_array, check_elements, check_range
from netlet.utils.containers import fill_masked
from netlet.utils.random import RandomState
from netlet.utils.sparse_validation import check_csr_indices
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer

_MAX_MAGNITUDE = 1e100  # of a Gaussian unit's value, so that its square cannot overflow


class BaseRBMStack(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RBMConfig, EnergyModel, ABC):  # type: ignore[misc]
    """The base class of the estimators that consist of one RBM or a stack of RBMs."""

    @abstractmethod
    def _get_rbm_models(self) -> list[RBMModel]:
        """Return the fitted RBMs, starting with the first layer."""

    @abstractmethod
    def _validate_visible(self, X: Any, *, reset: bool = False) -> DataMatrix:
        """Validate `X` as values of the visible layer."""

    def transform(self, X: Any) -> Array:
        """Return the activation probabilities of the hidden units, of shape (n_samples, n_hidden)."""
        return dbn.encode_rows(self._get_rbm_models(), self._validate_visible(X))

    def inverse_transform(self, X: Any) -> Array:
        """Return the means of the visible units, given hidden states or probabilities."""
        rbms, hidden = (
            self._get_rbm_models(),
            as_numeric_array("X", check_array(fill_masked(X), dtype=FLOAT_DTYPES), FLOAT_DTYPES[0]),
        )
        if hidden.shape[1] != self._n_features_out:
            raise InputError(
                f"X has {hidden.shape[1]} columns, but the model has {self._n_features_out} hidden units"
            )
        return dbn.decode_rows(rbms, hidden)

    def reconstruct(self, X: Any) -> Array:
        """Return the means of the visible units, given the hidden probabilities of `X`."""
        rbms = self._get_rbm_models()
        return dbn.decode_rows(rbms, dbn.encode_rows(rbms, self._validate_visible(X)))

    def sample(
        self,
        n_samples: int = 1,
        *,
        means: bool = False,
        method: str = "auto",
        n_steps: int = annealing.SAMPLING_STEP_COUNT,
        random_state: RandomState = None,
    ) -> Array:
        """Return `n_samples` independent samples from the model.

        `means=True` returns the means of the visible units instead of sampling them, which gives smoother
        images. `method` is "exact"; "gibbs", which runs a chain of `n_steps` per sample; or "auto", which is
        exact if a layer has at most 20 units.
        """
        sample_count, step_count = check_integer("n_samples", n_samples), check_integer("n_steps", n_steps)
        return dbn.sample_rows(
            self._get_rbm_models(), sample_count, method, step_count, means, self._derive_seed(random_state)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def validate_visible(
    model: EnergyModel, X: Any, is_binary: bool, reset: bool, allow_nan: bool = False
) -> DataMatrix:
    """Validate `X` for Bernoulli or Gaussian visible units.

    A sparse `X` stays sparse only for Bernoulli units without `allow_nan`.
    """
    X = model._validate_features(X, reset=reset, accept_sparse="csr")
    if sparse.issparse(X):
        check_csr_indices(X)
        X = X.astype(X.dtype if X.dtype in FLOAT_DTYPES else float, copy=not X.has_canonical_format)
        X.sum_duplicates()
        if allow_nan or not is_binary:
            X = X.toarray()
    elif is_binary and _is_in_unit_interval(X):
        return X
    if is_binary:
        expected = (
            "values in [0, 1]: divide pixels by 255, or threshold or clip them, "
            "or use GaussianRBM or DBN(visible='gaussian')"
        )
        low, high = -UNIT_RANGE_TOLERANCE, 1 + UNIT_RANGE_TOLERANCE
    else:
        expected, low, high = (
            "finite numbers below 1e100",
            np.float64(-_MAX_MAGNITUDE),
            np.float64(_MAX_MAGNITUDE),
        )
    if not sparse.issparse(X):
        check_range("X", np.where(np.isnan(X), 0, X) if allow_nan else X, low, high, expected)
    elif not (is_valid := (X.data >= low) & (X.data <= high)).all():
        row = int(np.searchsorted(X.indptr, is_valid.argmin(), "right")) - 1
        values = X[[row]].toarray()
        check_elements("X", values, (values >= low) & (values <= high), expected, row)
    return X


def _is_in_unit_interval(X: Array) -> bool:
    """Check [0, 1] in one pass: viewed as unsigned integers, negative numbers and NaN exceed 1."""
    unsigned_dtype = f"u{X.itemsize}"
    return bool(X.view(unsigned_dtype).max() <= np.ones(1, X.dtype).view(unsigned_dtype)[0])
