"""The base class of every estimator: parameter validation, metadata routing and pickling."""

from typing import Any

from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import AutoRequestMixin

from netlet.errors import NetletWarning
from netlet.estimators.html_repr import HTMLReprMixin
from netlet.store.pickling import reduce_estimator
from netlet.utils.config_fields import validate_parameters


class ConvergenceWarning(NetletWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Training reached its iteration limit. Filters for scikit-learn's class of this name match it too."""


class NetletEstimator(HTMLReprMixin, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """The base class of every estimator. Its parameters are fields from `declare_parameter`."""

    def _check_parameters(self) -> None:
        """Raise `InputError` for an invalid parameter. A subclass adds checks that involve several."""
        validate_parameters(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_estimator(self, getattr(self, "_kind", None))
