"""The base class of `MLPClassifier` and `MLPRegressor`: input validation, training and serialization."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from netlet.distributed.context import IN_MEMORY, DataSource, open_data_source
from netlet.errors import InputError, InterruptWarning, emit_warning
from netlet.estimators.base import FLOAT_DTYPES, Estimator
from netlet.estimators.feature_names import get_fitted_names
from netlet.estimators.mlp.editable_weights import EditableWeights
from netlet.estimators.mlp.validation_split import split_validation_rows
from netlet.estimators.sklearn_compat import ConvergenceWarning
from netlet.models.mlp.config import MLPConfig
from netlet.models.mlp.data import MLPData
from netlet.models.mlp.model import MLPArchitecture, MLPModel
from netlet.models.mlp.outliers import check_outliers
from netlet.models.mlp.training import PretrainFunction, train_mlp
from netlet.models.mlp.weight_rescaling import (
    compute_unscaled_weights,
    infer_layer_sizes,
    set_unscaled_weights,
)
from netlet.store.codec import Arrays
from netlet.training.trainer import StopReason
from netlet.utils.array_validation import as_numeric_array, check_range
from netlet.utils.atomic_write import StrPath
from netlet.utils.containers import check_targets
from netlet.utils.formatting import INTERRUPTED_MESSAGE
from netlet.utils.private_api import check_sample_weight
from netlet.utils.random import derive_seed
from netlet.utils.typing import Array
from netlet.utils.validation import check_layer_sizes

FITTED_ATTRIBUTES_DOC = """Fitted attributes: `coefs_` and `intercepts_`, which apply to unscaled inputs and
may be edited; `loss_`, `n_iter_`, `t_`, `n_layers_`, `n_outputs_`, `out_activation_`, `n_features_in_` and
`feature_names_in_`. Minibatch solvers also set `loss_curve_`, `best_loss_`, `validation_scores_`,
`best_validation_score_` and `validation_loss_curve_`."""
_CURVE_ATTRIBUTES = (
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "validation_loss_curve_",
)


def _create_weights_property(attribute_name: str, doc: str) -> Any:
    """Return a property that exposes the attribute `attribute_name` of an MLP's `EditableWeights`."""

    def get_arrays(self: BaseMLP) -> Any:
        has_weights = self._model is not None or self._editable_weights is not None
        arrays = getattr(self._get_editable_weights(), attribute_name) if has_weights else None
        if arrays is None:
            raise NotFittedError(f"This {type(self).__name__} has no weights before it is fitted")
        return arrays

    def set_arrays(self: BaseMLP, arrays: Any) -> None:
        weights = self._get_editable_weights()
        setattr(weights, attribute_name, arrays)
        weights.synchronized_bytes = None

    return property(get_arrays, set_arrays, doc=doc)


def check_stochastic_solver(estimator: MLPConfig) -> bool:
    """Return True if the solver supports `partial_fit`, or raise `AttributeError` for `available_if`."""
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit requires a minibatch solver, such as solver='adam', got 'lbfgs'")
    return True


@dataclass(repr=False, eq=False)
class BaseMLP(MLPConfig, Estimator, ABC):
    """The base class of `MLPClassifier` and `MLPRegressor`."""

    _model = cast("MLPModel | None", None)  # an annotation would make it a parameter
    _editable_weights = cast("EditableWeights | None", None)

    coefs_ = _create_weights_property(
        "coefs", "The weight matrix of each layer, of shape (n_inputs, n_units)."
    )
    intercepts_ = _create_weights_property("intercepts", "The bias vector of each layer.")

    @abstractmethod
    def _encode_targets(self, y: Any, reset: bool, require_all_classes: bool) -> Array:
        """Return `y` as a target matrix.

        With `reset`, take the classes from `y`. With `require_all_classes`, every class must occur in `y`.
        """

    @abstractmethod
    def _get_output_layer(self, T: Array | None) -> tuple[str, int | None]:
        """Return the output activation, and the output count if it is known. `T` is the target matrix."""

    def _compute_class_weights(self, data: MLPData, training_data: MLPData) -> Array | None:
        """Return the class weight of each row of `data`, or None. `training_data` gives the frequencies."""
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        client: Any = None,
        scratch: StrPath | None = None,
    ) -> Self:
        """Train from scratch, or with `warm_start` from the current weights.

        An error leaves the estimator unchanged, and Ctrl-C keeps the partly trained model. `X_val` and
        `y_val` are scored after each epoch, and with `early_stopping` they are the validation set. With a
        Dask `client`, the workers train on shards that are written to the shared directory `scratch`.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise InputError("a validation set requires both X_val and y_val")
        if X_val is not None and self.solver == "lbfgs":
            raise InputError("X_val requires a minibatch solver, such as solver='adam', got 'lbfgs'")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        with open_data_source(client, scratch) as source:
            return self._train(X, y, sample_weight, validation, source=source)

    def _train(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Any = None,
        is_partial_fit: bool = False,
        classes: Any = None,
        source: DataSource = IN_MEMORY,
    ) -> Self:
        """Run `fit`, or with `partial` one epoch of `partial_fit`.

        `validation` is (X_val, y_val, sample_weight_val). `classes` lists all labels of a streamed dataset,
        some of which `y` may lack.
        """
        self._check_parameters()
        if self.solver == "lbfgs" and not source.is_in_memory:
            raise InputError("solver='lbfgs' is full-batch, so it supports neither shards nor a cluster")
        if is_partial_fit and self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True")
        from_scratch = not ((is_partial_fit or self.warm_start) and self.__sklearn_is_fitted__())
        if not from_scratch and self._model is not None:
            self._get_synchronized_model()  # apply the user's weight edits now, so that a rollback keeps them
        with self._roll_back_on_error("_model"):
            is_new_model = from_scratch or self._model is None
            if from_scratch:
                self.__dict__.pop("classes_", None)
            X = self._validate_features(X, reset=is_new_model)
            if is_partial_fit:
                self._declare_classes(y, is_new_model, classes)
            elif classes is not None:
                self._set_classes(classes)
            has_all_classes = not is_partial_fit and classes is None
            data = self._build_data(X, y, sample_weight, is_new_model and has_all_classes, has_all_classes)
            data = data._replace(class_weights=self._compute_class_weights(data, data))
            if validation is not None:
                X, y, sample_weight = validation
                validation = self._build_data(
                    self._validate_features(X), y, sample_weight, reset=False, require_all_classes=False
                )
                validation = validation._replace(class_weights=self._compute_class_weights(validation, data))
            if self.input_dropout and (issparse(data.X) or self.solver == "lbfgs"):
                raise InputError(
                    "input_dropout requires a dense X and a minibatch solver, such as solver='adam'"
                )
            hidden_sizes, pretraining = self._resolve_hidden_layers()
            model = self._prepare_model(data, hidden_sizes, from_scratch)
            if from_scratch and source.shards is None:
                is_regression = model.architecture.output_activation in ("identity", "exp")
                model.input_limits = check_outliers(data, is_regression, bool(self.standardize))
            if model.input_limits:
                data = data._replace(X=model.apply_input_limits(data.X))
                validation = validation and validation._replace(X=model.apply_input_limits(validation.X))
            result = train_mlp(
                model,
                self,
                data,
                validation,
                from_scratch,
                is_partial_fit,
                split_validation_rows,
                pretraining,
                source,
            )
            self._model, self._editable_weights = model, None
            self._set_fitted_attributes(model, self.solver != "lbfgs")
        if result.reason is StopReason.INTERRUPTED:
            emit_warning(INTERRUPTED_MESSAGE, InterruptWarning)
        elif result.convergence_failure:
            emit_warning(result.convergence_failure, ConvergenceWarning)
        return self

    def _declare_classes(self, y: Any, is_new_model: bool, classes: Any) -> None:
        """Record or check the `classes` argument of `partial_fit`. A regressor does nothing."""

    def _set_classes(self, y: Any) -> None:
        """Set `classes_` from the labels `y`. A regressor does nothing."""

    def _validate_features(self, X: Any, reset: bool = False) -> Any:
        """Return `X` as an array that kernels can read, or a CSR matrix. Kernels detect NaN and infinity."""
        if type(X) is not np.ndarray and not reset and issparse(X) and "feature_names_in_" not in vars(self):
            row_count = X.shape[0]
            if (
                row_count
                and X.shape == (row_count, self.n_features_in_)
                and X.format == "csr"
                and X.dtype in FLOAT_DTYPES
            ):
                return X
        X = self._validate_matrix(X, reset=reset, finite=False, accept_sparse="csr")
        return as_numeric_array("X", X, X.dtype) if isinstance(X, np.ndarray) else X

    def _build_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool, require_all_classes: bool
    ) -> MLPData:
        """Validate `y` and `sample_weight` against the validated `X`, and return all three."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = check_targets(y, sample_weight)
        is_array = type(y) is np.ndarray and y.ndim in (1, 2) and y.size
        if not (is_array and (y.dtype.kind in "biuU" or (y.dtype.kind == "f" and np.isfinite(y).all()))):
            y = check_array(
                y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y", estimator=self
            )
        if y.shape[1:] == (1,):
            y = column_or_1d(y.toarray() if issparse(y) else y, warn=True)
        if y.shape[0] != X.shape[0]:
            raise InputError(f"inconsistent numbers of samples: X has {X.shape[0]:,}, and y {y.shape[0]:,}")
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, X, dtype=np.float64)
            check_range("sample_weight", sample_weight[:, None], 0, np.inf, "numbers >= 0")
        return MLPData(X, self._encode_targets(y, reset, require_all_classes), sample_weight)

    def _build_architecture(self, sizes: tuple[int, ...], output: str, dtype: Any) -> MLPArchitecture:
        return MLPArchitecture(
            sizes,
            self.activation,
            output,
            float(self.dropout),
            bool(self.batch_norm),
            dtype,
            float(self.input_dropout),
        )

    def _resolve_hidden_layers(self) -> tuple[list[int], PretrainFunction | None]:
        """Return the hidden layer sizes, and the function that pretrains a new model, if there is one."""
        hidden_sizes = check_layer_sizes(self.hidden_layer_sizes)
        if self.pretrain is None:
            return hidden_sizes, None
        from netlet.estimators.mlp import pretraining  # deferred: it imports the autoencoder and the RBMs

        layers = []
        if self.pretrain not in ("rbm", "autoencoder"):
            layers = pretraining.extract_layers(self.pretrain, get_fitted_names(self), self.n_features_in_)
        return pretraining.resolve_hidden_sizes(layers, hidden_sizes), functools.partial(
            pretraining.initialize_layers, self, layers
        )

    def _prepare_model(self, data: MLPData, hidden_sizes: list[int], from_scratch: bool) -> MLPModel:
        """Return a new model for `data`, or the current one with the current hyperparameters."""
        output_activation, output_count = self._get_output_layer(data.T)
        sizes = data.X.shape[1], *hidden_sizes, output_count or 0
        if from_scratch:
            # L-BFGS requires double precision.
            dtype = "float64" if self.solver == "lbfgs" or data.X.dtype == float else "float32"
            return self._create_model(self._build_architecture(sizes, output_activation, dtype))
        model = self._get_synchronized_model()
        current = model.architecture
        requested = self._build_architecture(sizes, output_activation, current.dtype)
        for label, current_value, requested_value in (
            ("layer sizes", current.layer_sizes, requested.layer_sizes),
            ("output activation", current.output_activation, requested.output_activation),
            ("batch_norm", current.batch_norm, requested.batch_norm),
        ):
            if current_value != requested_value:
                raise InputError(
                    f"cannot resume training with the {label} {requested_value!r}, because the network "
                    f"has {current_value!r}: call fit with warm_start=False"
                )
        return model if current == requested else model.copy_with_architecture(requested)

    def _create_model(self, architecture: MLPArchitecture) -> MLPModel:
        return MLPModel(architecture, derive_seed(self.random_state, bit_count=32))

    def _set_fitted_attributes(self, model: MLPModel, has_curves: bool) -> None:
        """Copy the training state of `model` to scikit-learn's fitted attributes."""
        state, sizes = model.training_state, model.architecture.layer_sizes
        self.n_features_in_, self.n_outputs_, self.n_layers_ = sizes[0], sizes[-1], len(sizes)
        self.n_iter_, self.t_, self.loss_ = state.iteration_count, state.processed_row_count, state.loss
        self.out_activation_ = model.architecture.output_activation
        if has_curves:
            has_best_score, has_validation = state.best_score > -np.inf, bool(state.validation_scores)
            self.loss_curve_, self.best_loss_ = state.losses, None if has_best_score else state.best_loss
            self.validation_scores_ = state.validation_scores if has_validation else None
            self.validation_loss_curve_ = state.validation_losses if has_validation else None
            self.best_validation_score_ = state.best_score if has_best_score else None
        else:
            for name in _CURVE_ATTRIBUTES:
                self.__dict__.pop(name, None)

    def _get_editable_weights(self) -> EditableWeights:
        """Return the user's copy of the weights, which is created on first access."""
        if self._editable_weights is None:
            arrays = () if self._model is None else compute_unscaled_weights(self._model)
            self._editable_weights = EditableWeights(*arrays)
        return self._editable_weights

    def _get_synchronized_model(self) -> MLPModel:
        """Return the model, after applying the user's edits to `coefs_` and `intercepts_`."""
        if self._model is None:
            check_is_fitted(self)
        if (weights := self._editable_weights) is not None:
            weight_bytes = weights.to_bytes()
            if weight_bytes != weights.synchronized_bytes or self._model is None:
                self._load_weights(*weights.to_float_arrays())
                weights.synchronized_bytes = weight_bytes
        assert self._model is not None
        return self._model

    def _load_weights(self, matrices: list[Array], biases: list[Array]) -> None:
        """Write the weights to the model. The hidden layer sizes may change; the outer sizes may not."""
        model, sizes = self._model, infer_layer_sizes(matrices, biases)
        if model is None:  # the user assigned weights to an unfitted estimator
            output_activation, output_count = self._get_output_layer(None)
            input_size, output_size = vars(self).get("n_features_in_", sizes[0]), output_count or sizes[-1]
            model = self._create_model(self._build_architecture(sizes, output_activation, "float64"))
        else:
            input_size, output_size = model.architecture.layer_sizes[0], model.architecture.layer_sizes[-1]
        if (sizes[0], sizes[-1]) != (input_size, output_size):
            raise InputError(
                f"coefs_ must map {input_size} inputs to {output_size} outputs, got the layer sizes {sizes}"
            )
        if sizes != model.architecture.layer_sizes:
            model = model.copy_with_architecture(model.architecture._replace(layer_sizes=sizes))
        set_unscaled_weights(model, matrices, biases)
        self._model = model
        self._set_fitted_attributes(model, "loss_curve_" in vars(self))

    def _compute_outputs(self, X: Any) -> Array:
        return self._get_synchronized_model().predict(self._validate_features(X), self.n_jobs)

    def hidden_features(self, X: Any, layer: int = -1) -> Array:
        """Return the activations (n_samples, n_units) of the hidden layer at index `layer`."""
        model = self._get_synchronized_model()
        depths = range(1, len(model.architecture.layer_sizes) - 1)
        if not (isinstance(layer, Integral) and -len(depths) <= layer < len(depths)):
            raise InputError(f"layer must index one of the {len(depths)} hidden layers, got {layer!r}")
        return model.predict(self._validate_features(X), self.n_jobs, depths[layer])

    def __sklearn_clone__(self) -> Self:
        """Clone without resetting a fitted `pretrain`, so that searches and cross-validation can use it."""
        cloned: Self = super().__sklearn_clone__()
        cloned.pretrain = self.pretrain
        return cloned

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None or (
            self._editable_weights is not None and self._editable_weights.is_complete
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if self._model is None:
            return dict(super().__getstate__())
        self._get_synchronized_model()
        return {name: value for name, value in super().__getstate__().items() if name != "_editable_weights"}

    @classmethod
    def _is_saved(cls, name: str) -> bool:
        """Return whether files store the attribute `name`. The others are derived from the model."""
        return name in ("feature_names_in_", *cls._stored_keys)

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        model_settings, model_arrays = self._get_synchronized_model().get_state()
        settings, arrays = super().get_state()
        return settings | {
            "model": model_settings,
            "curves": "loss_curve_" in vars(self),
        }, arrays | model_arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        estimator, model = (
            super().from_state(settings, arrays),
            MLPModel.from_state(settings["model"], arrays),
        )
        estimator._model = model
        estimator._set_fitted_attributes(model, settings["curves"])
        input_count, *_, output_count = model.architecture.layer_sizes
        if len(vars(estimator).get("feature_names_in_", range(input_count))) != input_count:
            raise ValueError("feature_names_in_ does not match the network's input size")
        estimator._check_output_layer(model.architecture.output_activation, output_count)
        return estimator

    def _check_loaded_state(self) -> None:
        """Do nothing: `from_state` validates the attributes after it has loaded the model."""

    @abstractmethod
    def _check_output_layer(self, activation: str, unit_count: int) -> None:
        """Raise `ValueError` if the output layer of a loaded network does not match the estimator."""
