import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="package")
def frame():
    """Return a table with a number, a category, a class label and a regression target."""
    rng = np.random.default_rng(0)
    signal, color = rng.normal(size=240).round(3), rng.choice(["red", "green"], 240)
    return pl.DataFrame(
        {
            "signal": signal,
            "color": color,
            "label": np.where(signal > 0, "up", "down"),
            "value": (3 * signal + rng.normal(0, 0.1, 240)).round(3),
        }
    )


@pytest.fixture(scope="package")
def data_path(frame, tmp_path_factory):
    frame.write_csv(path := tmp_path_factory.mktemp("workflows") / "table.csv")
    return str(path)
