"""The base class of the energy-based estimators: progress bars, seeds, and validation of arrays."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from tqdm.auto import tqdm

from netlet.errors import InputError
from netlet.estimators.base import FLOAT_DTYPES, Estimator
from netlet.training.progress import (
    use_progress_listener,
)
from netlet.utils.array_validation import as_numeric_array
from netlet.utils.config_fields import (
    declare_n_jobs,
    declare_parameter,
    declare_random_state,
)
from netlet.utils.constraints import (
    VERBOSITY,
)
from netlet.utils.containers import get_column_names, is_record
from netlet.utils.random import RandomState, derive_seed

_BYTE_DTYPES = (np.dtype("uint8"), np.dtype(bool))


@dataclass(kw_only=True, repr=False, eq=False)
class EnergyModel(Estimator):
    """The base class of the energy-based estimators."""

    verbose: int = declare_parameter(0, VERBOSITY, "Whether to show a progress bar.")
    random_state: RandomState = declare_random_state()
    n_jobs: int | None = declare_n_jobs()

    @contextmanager
    def _show_progress(self) -> Iterator[None]:
        """Show a progress bar for the training inside the `with` block, if `verbose` is set."""
        if not self.verbose:
            yield
            return
        bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(desc=type(self).__name__, total=1000, bar_format=bar_format) as bar:

            def update_bar(fraction_done: float | None, loss: float | None) -> None:
                bar.update(int(1000 * (fraction_done or 0)) - bar.n)

            with use_progress_listener(update_bar):
                yield

    def _derive_seed(self, random_state: RandomState = None) -> int:
        return derive_seed(self.random_state if random_state is None else random_state)

    def _validate_features(self, X: Any, *, reset: bool = False, **options: Any) -> Any:
        """Return `X` as kernels read it, without a check for NaN. Bytes and booleans are not widened."""
        if isinstance(getattr(X, "dtype", None), np.dtype) and X.dtype in _BYTE_DTYPES:
            options["dtype"] = (*FLOAT_DTYPES, *_BYTE_DTYPES)
        X = self._validate_matrix(X, reset=reset, finite=False, **options)
        return as_numeric_array("X", X, FLOAT_DTYPES[0]) if isinstance(X, np.ndarray) else X

    def _get_fitted_array(self, name: str, *shape: int) -> NDArray[Any]:
        """Return the fitted attribute `name`, after checking its `shape`.

        A user or a model file may have replaced the attribute, and kernels do not check shapes.
        """
        array = np.asarray(getattr(self, name))
        if array.shape != shape or not array.size or array.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must be a numeric array of shape {shape}, got {array.dtype} of shape {array.shape}"
            )
        return array if array.dtype in FLOAT_DTYPES else array.astype(float)

    def _get_symmetric_array(self, name: str, size: int) -> NDArray[Any]:
        array = self._get_fitted_array(name, size, size)
        if array.diagonal().any() or not np.array_equal(array, array.T):
            raise InputError(f"{name} must be symmetric, with zeros on its diagonal")
        return array.astype(float, copy=False)

    def _check_loaded_state(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and not np.isfinite(value).all():
                raise ValueError(f"{name} contains NaN or infinity")


def _is_vector(X: Any) -> bool:
    is_table = issparse(X) or hasattr(type(X), "schema") or get_column_names(X) is not None
    return not is_table and len(np.shape(X)) == 1


def accept_single_row[Method: Callable[..., Any]](method: Method) -> Method:
    """Let a method that takes a matrix also take one vector, and then return the result for that row."""
    parameter_name = list(inspect.signature(method).parameters)[1]

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        if parameter_name in options and not arguments:
            arguments = (options.pop(parameter_name),)
        if arguments and is_record(arguments[0]):
            return method(self, *arguments, **options)[0]
        if arguments and _is_vector(arguments[0]):
            return method(self, np.asanyarray(arguments[0])[None], *arguments[1:], **options)[0]
        return method(self, *arguments, **options)

    return cast(Method, wrapper)
