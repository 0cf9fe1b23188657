import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning


@pytest.fixture(autouse=True)
def raise_on_unexpected_warnings():
    """Turn warnings into errors, except `ConvergenceWarning`, because most fits here are short."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
