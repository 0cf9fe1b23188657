"""The base class of the estimators that take numeric arrays: serialization and fast input validation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from netlet import store
from netlet.estimators.feature_names import LABELS_ATTRIBUTE, prepare_input
from netlet.estimators.sklearn_compat import NetletEstimator
from netlet.store.codec import Arrays, decode_value, encode_value
from netlet.utils.atomic_write import StrPath
from netlet.utils.containers import check_saved_names, fill_masked

FLOAT_DTYPES = (np.dtype("float64"), np.dtype("float32"))  # any other input dtype is converted to the first
# A larger array is checked for NaN by scikit-learn, whose check allocates no temporary array.
_MAX_FAST_CHECK_SIZE = 2**20
_TABLE_METADATA_KEYS = ("profile", "style")  # in the settings of a model file


class Estimator(NetletEstimator):
    """The base class of the estimators that take numeric arrays.

    A subclass registers its `_kind` in store/registry.py, and overrides `_check_loaded_state`.
    Its model file holds the parameters, the public attributes whose names end in "_", and the attributes in
    `_stored_keys`. `@dataclass(repr=False, eq=False)` generates a constructor that scikit-learn can inspect.
    """

    _kind: ClassVar[str]
    # From an attribute's name to its key in model files. Renaming the attribute must not change the key.
    _stored_keys: ClassVar[Mapping[str, str]] = {}
    # The locale and the feature profile of the table that `netlet train` read. `fit` discards them.
    table_metadata: Mapping[str, Any] = MappingProxyType({})

    def _validate_matrix(self, X: Any, *, reset: bool = False, finite: bool = True, **options: Any) -> Any:
        """Return `X` as a float matrix. With `reset`, as in `fit`, record its feature count and names.

        A valid dense array bypasses scikit-learn's checks, which take as long as many small predictions.
        `finite=False` accepts NaN and infinity. `options` are passed to `check_array`.
        """
        attributes = self.__dict__
        if not reset and "n_features_in_" not in attributes:
            check_is_fitted(self, "n_features_in_")
        if reset:
            attributes.pop("table_metadata", None)
            X = prepare_input(self, X, reset)
        array = X if reset else self._extract_matching_values(X)
        if type(array) is list:
            with suppress(ValueError):
                array = np.array(fill_masked(array))
        if type(array) is np.ndarray and options.keys() <= {"accept_sparse"}:
            if array.dtype.kind in "biu":
                array = array.astype(FLOAT_DTYPES[0])
            if (
                array.ndim == 2
                and array.dtype in FLOAT_DTYPES
                and array.size
                and (reset or array.shape[1] == attributes["n_features_in_"])
                and array.flags.aligned
                and (not finite or (array.size <= _MAX_FAST_CHECK_SIZE and np.isfinite(array).all()))
            ):
                if reset:
                    attributes.pop("feature_names_in_", None)
                    self.n_features_in_ = array.shape[1]
                return array
        if not reset:
            X = prepare_input(self, X, reset)
        options = {"dtype": FLOAT_DTYPES, "ensure_all_finite": finite} | options
        return validate_data(self, X, reset=reset, **options)

    def _extract_matching_values(self, X: Any) -> Any:
        """Return the values of `X` if its column names, or their absence, match `fit`; else None."""
        fitted_names = vars(self).get("feature_names_in_")
        if not hasattr(X, "to_numpy") or (columns := getattr(X, "columns", None)) is None:
            return X if fitted_names is None else None
        actual = columns if isinstance(columns, list) else getattr(columns, "tolist", list)()
        if fitted_names is None:
            expected = vars(self).get(LABELS_ATTRIBUTE, list(range(len(actual))))
        else:
            expected = fitted_names.tolist()
        if actual == expected or (fitted_names is None and list(map(str, actual)) == expected):
            with suppress(TypeError, ValueError):
                values = X.to_numpy()  # a mix of boolean and numeric columns has the dtype object
                return values.astype(FLOAT_DTYPES[0]) if values.dtype == object else values
        return None

    @contextmanager
    def _roll_back_on_error(self, weights_attribute: str) -> Iterator[None]:
        """Restore the estimator's attributes if the `with` block raises.

        After Ctrl-C the new state is kept if the attribute `weights_attribute` has already been replaced.
        """
        previous_state = dict(vars(self))
        try:
            yield
        except BaseException as error:
            if isinstance(error, Exception) or vars(self).get(weights_attribute) is previous_state.get(
                weights_attribute
            ):
                self.__dict__ = previous_state
            raise

    @classmethod
    def _is_saved(cls, name: str) -> bool:
        """Return whether model files store the attribute `name`."""
        return name in cls._stored_keys or (name.endswith("_") and not name.startswith("_"))

    def get_state(self) -> tuple[dict[str, Any], Arrays]:
        """Return the JSON-serializable settings and the named arrays that `from_state` takes."""
        check_is_fitted(self)
        arrays: Arrays = {}
        stored = {
            self._stored_keys.get(name, name): value
            for name, value in vars(self).items()
            if self._is_saved(name) or name == LABELS_ATTRIBUTE
        }
        fitted = dict(sorted(stored.items()))
        return {
            section: {name: encode_value(value, name, arrays) for name, value in values.items()}
            for section, values in {"parameters": self.get_params(deep=False), "fitted": fitted}.items()
        } | dict(self.table_metadata), arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the fitted estimator that `get_state` serialized."""
        estimator = cls(
            **{name: decode_value(value, arrays) for name, value in settings["parameters"].items()}
        )
        attribute_names = {key: name for name, key in cls._stored_keys.items()}
        for key, value in settings["fitted"].items():
            name = attribute_names.get(key, key)
            if name == LABELS_ATTRIBUTE:
                check_saved_names(value)
            elif not cls._is_saved(name):
                raise ValueError(f"{name!r} is not a fitted attribute")
            setattr(estimator, name, decode_value(value, arrays))
        if table_metadata := {key: settings[key] for key in _TABLE_METADATA_KEYS if key in settings}:
            estimator.table_metadata = table_metadata
        estimator._check_loaded_state()
        return estimator

    def _check_loaded_state(self) -> None:
        """Raise `ValueError` if the loaded attributes are inconsistent. Kernels do not check shapes."""
        check_is_fitted(self)

    def save(self, path: StrPath) -> None:
        """Save the fitted estimator to one file, which `netlet.load` opens."""
        settings, arrays = self.get_state()
        table_metadata = {key: settings.pop(key) for key in self.table_metadata}  # these keys come last
        store.write(path, self._kind, settings | table_metadata, arrays)
