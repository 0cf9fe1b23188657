import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def headless_backend():
    """Use the non-interactive Agg backend, and close all figures after the test."""
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")
