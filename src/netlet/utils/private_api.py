"""The private names of SciPy and scikit-learn that netlet needs, because no public name does their job.

Each is imported on first use, so the engine never loads scikit-learn. test_private_api.py checks the
behavior that netlet relies on, which shows at once when a new release moves or changes one.
"""

from pkgutil import resolve_name
from typing import Any

LOCATIONS = {
    # L-BFGS-B's own line search. `scipy.optimize.line_search` takes other steps, so `solver="lbfgs"` would
    # not reproduce scikit-learn's weights, and `scipy.optimize.minimize` costs several times as much a step.
    "DCSRCH": "scipy.optimize._dcsrch:DCSRCH",
    # The drop-in estimators must raise scikit-learn's exception types and messages for invalid weights.
    "check_sample_weight": "sklearn.utils.validation:_check_sample_weight",
}


def __getattr__(name: str) -> Any:
    if name not in LOCATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = resolve_name(LOCATIONS[name])
    return globals()[name]
