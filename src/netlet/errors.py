"""The exceptions and warnings that netlet raises. Each message names its cause in one line."""

import os
import sys
import warnings
from textwrap import shorten

MAX_WARNING_LENGTH = 299
# A warning is never attributed to netlet, nor to the standard library's decorators that wrap its functions.
_INTERNAL_PREFIXES = (
    os.path.dirname(__file__) + os.sep,
    *(os.path.join(os.path.dirname(warnings.__file__), name) for name in ("contextlib", "functools")),
)
# Packages that call estimators on the user's behalf, as a Pipeline or a grid search does.
_CALLER_PACKAGES = ("sklearn", "joblib")


class NetletError(Exception):
    """An error that the user can correct. The command line prints it without a traceback."""


class InputError(NetletError, ValueError):
    """Invalid data or an invalid parameter value."""


class InvalidParameterError(InputError, TypeError):
    """A parameter value that violates its constraint. Like scikit-learn's, it is also a `TypeError`."""


class ModelFileError(InputError):
    """A model file that is unreadable, corrupt, or of an unsupported format version."""


class DivergenceError(NetletError, FloatingPointError):
    """Training diverged on valid input."""


class MissingExtraError(NetletError, ImportError):
    """A feature whose optional packages are not installed."""


class ClusterError(NetletError):
    """A Dask cluster that cannot be reached, or cannot run the training tasks."""


class NetletWarning(UserWarning):
    """The base class of every warning that netlet issues.

    A warning about convergence is also an instance of scikit-learn's `ConvergenceWarning`.
    """


class DataWarning(NetletWarning):
    """The input was read or used in a way that the caller should check, such as a dropped column."""


class DataShiftWarning(DataWarning):
    """The rows given for prediction differ from the training rows, so predictions may be unreliable."""


class OutlierWarning(DataWarning):
    """The training data holds an extreme feature or target value."""


class ParameterWarning(NetletWarning):
    """A parameter value was adjusted, or probably does not mean what the caller intended."""


class InterruptWarning(NetletWarning):
    """Training was interrupted, and the model keeps the weights that it had reached."""


def emit_warning(message: str, category: type[NetletWarning] = DataWarning) -> None:
    """Issue a warning of at most `MAX_WARNING_LENGTH` characters, attributed to the user's calling line."""
    if len(message) > MAX_WARNING_LENGTH:
        message = shorten(message, MAX_WARNING_LENGTH, placeholder=" ...")
    callers = (sys.modules[name].__path__[0] + os.sep for name in _CALLER_PACKAGES if name in sys.modules)
    warnings.warn(message, category, skip_file_prefixes=(*_INTERNAL_PREFIXES, *callers))
