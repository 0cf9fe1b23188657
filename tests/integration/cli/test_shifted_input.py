"""Every model trained on a table reports data shift, on the command line and in Python."""

import warnings

import numpy as np
import polars as pl
import pytest

from netlet import load
from netlet.errors import DataShiftWarning

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame({"income": RNG.normal(500, 50, 400).round(2), "debt": RNG.normal(size=400)})
FRAME = FRAME.with_columns(y=pl.col("income") + 50 * pl.col("debt") > 500)
TRAINING_ROWS, TEST_ROWS = FRAME[:300], FRAME[300:]
IN_CENTS = TEST_ROWS.with_columns(pl.col("income") * 100)
WITHOUT_DEBT = TEST_ROWS.with_columns(debt=pl.lit(None, pl.Float64))
OUT_OF_RANGE_MESSAGE = "values far outside the training range: 'income' in 100 of 100 rows (100.0%)"
MISSING_MESSAGE = "newly missing values: 'debt' in 100 of 100 rows (100.0%; 0.0% in training)"


@pytest.mark.parametrize(
    ("options", "commands"),
    [
        ("--networks 1", ["predict", "evaluate", "predict --memory-limit 1K", "evaluate --memory-limit 1K"]),
        ("--networks 1 --memory-limit 1K", ["predict"]),
        ("--model mlp --max-iter 5", ["predict", "evaluate", "transform"]),
        ("--model perceptron", ["predict"]),
        ("--model autoencoder --max-iter 5", ["predict", "transform"]),
        ("--model gaussian-rbm --n-iter 2", ["transform"]),
    ],
)
def test_command_reports_shifted_column(netlet, options, commands):
    frames = {"train": TRAINING_ROWS, "test": TEST_ROWS, "cents": IN_CENTS, "missing": WITHOUT_DEBT}
    for name, frame in frames.items():
        frame.write_csv(f"{name}.csv")
    netlet(f"train train.csv --target y --out m --jobs 1 {options}")
    for command in commands:
        assert netlet(f"{command} m test.csv").err == ""
        assert netlet(f"{command} m cents.csv").err.count(OUT_OF_RANGE_MESSAGE) == 1
        if "rbm" not in options:
            assert netlet(f"{command} m missing.csv").err.count(MISSING_MESSAGE) == 1


@pytest.mark.parametrize("options", ["--networks 1", "--model perceptron"])
def test_loaded_model_warns_of_shifted_column(netlet, options):
    TRAINING_ROWS.write_csv("train.csv")
    netlet(f"train train.csv --target y --out m --jobs 1 {options}")
    model = load("m")
    with warnings.catch_warnings(action="error"):
        model.predict(TEST_ROWS)
    for frame, expected in [(IN_CENTS, OUT_OF_RANGE_MESSAGE), (WITHOUT_DEBT, MISSING_MESSAGE)]:
        with pytest.warns(DataShiftWarning) as caught:
            model.predict(frame)
        assert [(str(warning.message), warning.filename) for warning in caught] == [(expected, __file__)]
