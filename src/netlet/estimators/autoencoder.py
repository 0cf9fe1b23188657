"""`Autoencoder`, a scikit-learn transformer that learns a latent representation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from netlet.errors import InputError, InterruptWarning, emit_warning
from netlet.estimators.base import FLOAT_DTYPES, Estimator
from netlet.estimators.outliers import replace_outliers
from netlet.models.autoencoder.config import AutoencoderConfig
from netlet.models.autoencoder.model import AutoencoderModel
from netlet.store.codec import Arrays
from netlet.training.trainer import StopReason
from netlet.utils.array_validation import as_numeric_array
from netlet.utils.config_fields import (
    document_parameters,
)
from netlet.utils.containers import fill_masked
from netlet.utils.formatting import INTERRUPTED_MESSAGE
from netlet.utils.random import RandomState, derive_seed
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


@document_parameters
@dataclass(repr=False, eq=False)
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, AutoencoderConfig, Estimator):  # type: ignore[misc]
    """Autoencoder, optionally denoising or sparse, which reconstructs its input from a latent representation.

    Fitted attributes: `coefs_`, `intercepts_`, `loss_curve_`, `loss_`, `n_iter_`, `out_activation_`,
    `n_features_in_` and `feature_names_in_`.
    """

    _kind = "autoencoder"

    def fit(self, X: Any, y: object = None, *, pause_after: int | None = None) -> Self:
        """Train from scratch. An error changes nothing, and Ctrl-C keeps the partly trained model.

        `pause_after` stops training after that many epochs, so that `resume` can continue it.
        """
        self._check_parameters()
        with self._roll_back_on_error("_model"):
            X = self._replace_outliers(self._validate_features(X, reset=True))
            self._train(AutoencoderModel.initialize(X, self, derive_seed(self.random_state)), X, pause_after)
        return self

    def resume(self, X: Any, *, pause_after: int | None = None) -> Self:
        """Train for the remaining epochs of `max_iter`. After a pause, the result equals that of one fit."""
        self._check_parameters()
        self._train(self._get_model(), self._replace_outliers(self._validate_features(X)), pause_after)
        return self

    def _replace_outliers(self, X: Array) -> Array:
        """Replace the outliers of `X`, except for cross-entropy, which rejects values outside [0, 1]."""
        return X if self.loss == "cross_entropy" else replace_outliers(X)

    def _train(self, model: AutoencoderModel, X: Array, pause_after: int | None) -> None:
        stop_reason = model.train(
            X, self, None if pause_after is None else check_integer("pause_after", pause_after)
        )
        if stop_reason is StopReason.INTERRUPTED:
            if not model.network.steps:
                raise KeyboardInterrupt
            emit_warning(INTERRUPTED_MESSAGE, InterruptWarning)
        self._set_fitted_attributes(model)

    def _set_fitted_attributes(self, model: AutoencoderModel) -> None:
        self._model, self.loss_curve_, self.n_iter_ = model, list(model.losses), len(model.losses)
        self.loss_ = model.losses[-1] if model.losses else None
        self.out_activation_ = "sigmoid" if model.scaler.is_bounded else "identity"
        self._n_features_out = model.architecture.layer_sizes[-1]

    def _get_model(self) -> AutoencoderModel:
        if "_model" not in vars(self):
            check_is_fitted(self, "_model")
        return self._model

    def _validate_features(self, X: Any, reset: bool = False) -> Array:
        """Return `X` as an array that kernels can read. The kernels detect NaN and infinity."""
        X = self._validate_matrix(X, reset=reset, finite=False)
        if not reset and X.shape[1] != (input_count := self._get_model().architecture.layer_sizes[0]):
            raise InputError(f"X has {X.shape[1]} columns, but the network has {input_count} inputs")
        return as_numeric_array("X", X, X.dtype)

    def transform(self, X: Any) -> Array:
        """Return the latent representation of `X`, of shape (n_samples, latent_size)."""
        return self._get_model().encode(self._validate_features(X), self.n_jobs)

    def inverse_transform(self, X: Any) -> Array:
        """Decode latent vectors to the shape (n_samples, n_features), in the original units of the data."""
        model, latent = (
            self._get_model(),
            check_array(fill_masked(X), dtype=FLOAT_DTYPES, ensure_all_finite=False),
        )
        if latent.shape[1] != (latent_size := model.architecture.layer_sizes[-1]):
            raise InputError(f"X has {latent.shape[1]} columns, but the latent layer has {latent_size} units")
        return model.decode(as_numeric_array("X", latent, latent.dtype), self.n_jobs)

    def reconstruct(self, X: Any) -> Array:
        """Encode and then decode `X`, and return the reconstruction, of the same shape."""
        return self._get_model().reconstruct(self._validate_features(X), self.n_jobs)

    def complete(self, X: Any) -> Array:
        """Return `X` with each NaN imputed from the rest of its row. The other methods reject NaN."""
        return self._get_model().impute(self._validate_features(X), self.n_jobs)

    def corrupt(self, X: Any, random_state: RandomState = None) -> Array:
        """Return a copy of `X` with the input noise that training applies."""
        return self._get_model().add_noise(self._validate_features(X), derive_seed(random_state))

    def score_samples(self, X: Any) -> Array:
        """Return each sample's negative squared reconstruction error, in scaled units. Outliers score low."""
        return -self._get_model().compute_squared_errors(
            self._validate_features(X), self.n_jobs, sums_rows=True
        )[:, 0]

    def score_shares(self, X: Any) -> Array:
        """Return each feature's fraction of its sample's score, in the shape of `X`. Each row sums to 1."""
        errors = self._get_model().compute_squared_errors(
            self._validate_features(X), self.n_jobs, sums_rows=False
        )
        row_sums = errors.sum(axis=1, keepdims=True, dtype=float)
        fractions: Array = np.divide(
            errors, row_sums, out=np.full_like(errors, 1 / errors.shape[1]), where=row_sums != 0
        )
        return fractions

    def score(self, X: Any, y: object = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=float))

    @property
    def coefs_(self) -> tuple[Array, ...]:
        """The read-only weight matrices (n_inputs, n_units), encoder first. They apply to unscaled inputs."""
        return _make_read_only(self._get_model().compute_unscaled_weights()[0])

    @property
    def intercepts_(self) -> tuple[Array, ...]:
        """The read-only bias vector of each layer."""
        return _make_read_only(self._get_model().compute_unscaled_weights()[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @classmethod
    def _is_saved(cls, name: str) -> bool:
        """Return whether files store the attribute `name`. The others are derived from the model."""
        return name == "feature_names_in_"

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        model_settings, model_arrays = self._get_model().get_state()
        settings, arrays = super().get_state()
        return settings | {"model": model_settings}, arrays | model_arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        estimator, model = (
            super().from_state(settings, arrays),
            AutoencoderModel.from_state(settings["model"], arrays),
        )
        estimator._set_fitted_attributes(model)
        estimator.n_features_in_ = input_count = model.architecture.layer_sizes[0]
        if len(vars(estimator).get("feature_names_in_", range(input_count))) != input_count:
            raise ValueError("feature_names_in_ does not match the network's input size")
        return estimator

    def _check_loaded_state(self) -> None:
        """Do nothing: `from_state` validates the attributes after it has loaded the model."""


def _make_read_only(arrays: list[Array]) -> tuple[Array, ...]:
    for array in arrays:
        array.flags.writeable = False
    return tuple(arrays)
