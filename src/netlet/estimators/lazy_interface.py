"""Give a trained model the interface of its estimator, and import scikit-learn only when that is used."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from netlet.errors import InputError
from netlet.store.codec import decode_value, encode_value

PARAMETERS_KEY = "parameters"  # in the settings of a model file


def pack_parameters(model: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the file settings for the attributes of `model` that differ from `defaults`; none if all match.

    A random generator is saved as None.
    """
    parameters = {}
    for name, default in defaults.items():
        if (value := getattr(model, name)) != default:
            is_generator = isinstance(value, np.random.Generator | np.random.RandomState)
            parameters[name] = None if is_generator else encode_value(value, name, {})
    return {PARAMETERS_KEY: parameters} if parameters else {}


def unpack_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that `pack_parameters` stored in `settings`."""
    return {name: decode_value(value, {}) for name, value in settings.get(PARAMETERS_KEY, {}).items()}


class LazyEstimatorMixin:
    """Delegate the scikit-learn interface of a model dataclass to an estimator that is built on first use.

    The model's own methods, such as `predict`, are not delegated. The estimator's parameters and fitted
    attributes are plain attributes of the model.
    """

    saved_defaults: ClassVar[Mapping[str, Any]]
    """The parameters that a file stores if they differ from these values, the command line's defaults."""

    def _create_estimator(self) -> Any:
        """Return an estimator with default parameters whose fitted `model_` shares this model's weights."""
        raise NotImplementedError

    def _set_saved_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Set the attributes in `saved_defaults` from `parameters`, which may come from an untrusted file."""
        if unknown_names := dict(parameters).keys() - self.saved_defaults.keys():
            raise ValueError(f"unknown parameters {sorted(unknown_names)}")
        vars(self).update({**self.saved_defaults, **parameters})

    @cached_property
    def _cached_estimator(self) -> tuple[Any, list[str]]:
        estimator = self._create_estimator()
        return estimator, list(estimator.get_params())

    def _get_estimator(self) -> Any:
        """Return the estimator, with the current values of this model's parameters."""
        (estimator, parameter_names), attributes = self._cached_estimator, vars(self)
        vars(estimator).update({name: attributes[name] for name in parameter_names if name in attributes})
        return estimator

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(estimator := self._get_estimator(), name):
            return getattr(estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters that `fit` uses."""
        return dict(self._get_estimator().get_params(deep))

    def set_params(self, **parameters: Any) -> Self:
        """Set the parameters that `fit` uses."""
        if unknown_names := parameters.keys() - (valid_names := self.get_params().keys()):
            raise InputError(f"invalid parameters {sorted(unknown_names)}; expected {sorted(valid_names)}")
        vars(self).update(parameters)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """Train from scratch, with the arguments of the estimator's `fit`, and replace this model's state."""
        estimator = self._get_estimator()
        previous_model = estimator.model_
        try:
            estimator.fit(X, y, sample_weight, **options)
        finally:  # after Ctrl-C the estimator holds a partly trained model
            if estimator.model_ is not previous_model:
                attributes = vars(self)
                attributes.pop("feature_names_in_", None)
                attributes.update(vars(estimator.model_))
                attributes.update({k: v for k, v in vars(estimator).items() if k.endswith("_")})
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor."""
        return float(self._get_estimator().score(X, y, sample_weight))

    def __sklearn_clone__(self) -> Any:
        """Return an unfitted estimator with the same parameters."""
        return self._get_estimator().__sklearn_clone__()

    def __sklearn_tags__(self) -> Any:
        return self._get_estimator().__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model's state, and the parameters and fitted attributes that a model file omits."""
        model: Any = super()
        restore, arguments, attributes = model.__reduce__()
        excluded_names = {"_cached_estimator", "model_", *(field.name for field in fields(self))}  # type: ignore[arg-type]
        return (
            restore,
            arguments,
            attributes | {k: v for k, v in vars(self).items() if k not in excluded_names},
        )

    def __repr__(self) -> str:
        parameters = {name: getattr(self, name) for name in self.saved_defaults}
        arguments = (f"{k}={v!r}" for k, v in parameters.items() if v != self.saved_defaults[k])
        return f"{type(self).__name__}({', '.join(arguments)})"
