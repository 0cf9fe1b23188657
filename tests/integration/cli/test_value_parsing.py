"""A value is parsed the same way in training and prediction, from the command line and from Python."""

import io
import warnings
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from netlet import TabularClassifier, TabularRegressor, load, read_table
from netlet.errors import InputError

LEVELS = np.arange(120) % 3
NOISE = np.random.default_rng(0).normal(size=120)
TARGET = 10 * LEVELS + NOISE / 10
TIMES = [
    datetime(2024, 1, 1) + timedelta(days=3 * row, hours=8 * int(level)) for row, level in enumerate(LEVELS)
]
TRAIN = "train train.csv --target y --out m.netlet --networks 1 --jobs 1"


def write_csv(name, **columns):
    pl.DataFrame(columns).write_csv(name)


def read_predictions(output):
    return pl.read_csv(io.StringIO(output.out))["prediction"].to_numpy()


def fit_regressor(X, y=TARGET):
    with warnings.catch_warnings(action="ignore"):
        return TabularRegressor(n_networks=1, n_jobs=1, random_state=0).fit(X, y)


def test_percent_text_and_fractions_predict_the_same():
    model = fit_regressor({"fraction": [f"{10 + 30 * level}%" for level in LEVELS]})
    expected = model.predict({"fraction": [0.1, 0.4, 0.7]})
    np.testing.assert_allclose(expected, [0, 10, 20], atol=2)
    np.testing.assert_array_equal(model.predict({"fraction": ["10%", "40%", "70%"]}), expected)
    assert model.predict({"fraction": "40%"}) == expected[1]


@pytest.mark.parametrize("options", ["", "--memory-limit 1MB"])
def test_naive_times_are_local_to_the_training_zone_in_files(netlet, options):
    zoned = pl.Series(TIMES).dt.replace_time_zone("Europe/Berlin").dt.strftime("%F %T%:z")
    repeat_count = 40 if options else 1
    write_csv("train.csv", t=zoned.to_list() * repeat_count, y=np.tile(TARGET, repeat_count))
    write_csv("naive.csv", t=TIMES, row=range(120))
    assert ("streamed" in netlet(f"{TRAIN} {options}").err) == bool(options)
    expected = read_predictions(netlet(f"predict m.netlet train.csv {options}"))[:120]
    output = netlet(f"predict m.netlet naive.csv {options}")
    np.testing.assert_array_equal(read_predictions(output), expected)
    assert output.err.count("local to Europe/Berlin") == 1
    np.testing.assert_allclose(load("m.netlet").predict(read_table("train.csv"))[:120], expected, atol=1e-4)


@pytest.mark.parametrize("zone", ["Europe/Berlin", timezone(timedelta(hours=5, minutes=30)), "offsets"])
def test_naive_times_are_local_to_the_training_zone_in_python(zone):
    naive = pd.Series(TIMES)
    zoned = naive.dt.tz_localize("Europe/Berlin" if zone == "offsets" else zone)
    if zone == "offsets":
        zoned = pd.Series([datetime.fromisoformat(str(time)) for time in zoned], dtype=object)
    model = fit_regressor(pd.DataFrame({"t": zoned}))
    expected = model.predict(pd.DataFrame({"t": zoned}))
    with pytest.warns(UserWarning, match="without a time zone"):
        np.testing.assert_array_equal(model.predict(pd.DataFrame({"t": naive})), expected)
    with pytest.warns(UserWarning, match="without a time zone"):
        assert model.predict({"t": TIMES[61]}) == expected[61]
    assert model.predict({"t": zoned[61]}) == expected[61]


def test_ambiguous_date_is_rejected_after_training_on_iso_dates(netlet):
    write_csv("train.csv", day=[date(2022, 1, 1) + timedelta(row) for row in range(120)], y=TARGET)
    write_csv("new.csv", day=["24/03/09", "24/03/11"])
    netlet(TRAIN)
    assert "--date-order ymd" in netlet("predict m.netlet new.csv", 2).err
    netlet("predict m.netlet new.csv --date-order ymd")


@pytest.mark.parametrize("pattern", ["1:{:02}:00", "{}:30", "{} kg", "{}%", "${}K"])
def test_formatted_numeric_target_is_inferred_as_regression(netlet, pattern):
    labels = [pattern.format(row % 60) for row in range(120)]
    write_csv("train.csv", x=np.arange(120) % 60 + NOISE, y=labels)
    assert "Task: regression" in netlet(TRAIN).out
    netlet("evaluate m.netlet train.csv")
    X = {"x": np.arange(120) % 60 + NOISE}
    model = fit_regressor(X, labels)
    assert model.score(X, labels) > 0.9
    assert model.evaluate({"x": X["x"][:20]}, labels[:20])["rmse"] < np.std(model.predict(X))
    with pytest.raises(InputError, match=r"look numeric.*TabularRegressor"):
        TabularClassifier().fit(X, labels)


def test_target_with_mixed_units_is_rejected(netlet):
    write_csv("train.csv", x=NOISE, y=[f"{row} {'kg' if row % 2 else 'lb'}" for row in range(120)])
    assert "look numeric" in netlet(TRAIN, 2).err


def test_task_option_keeps_durations_as_classes(netlet):
    write_csv("train.csv", x=NOISE, y=[f"{row % 24}:00" for row in range(120)])
    netlet(f"{TRAIN} --task classification")
    assert "13:00" in load("m.netlet").target.classes


@pytest.mark.parametrize("fixture_name", ["table", "tabular-regressor", "encoded", "gaussian-rbm"])
def test_format_1_model_does_not_divide_percentages_by_100(netlet, fixture_name):
    Path("m.netlet").write_bytes(
        (Path(__file__).parents[2] / "fixtures" / "format-1" / f"{fixture_name}.netlet").read_bytes()
    )
    model = load("m.netlet")
    if fixture_name == "gaussian-rbm":
        types = {f"column_{index + 1}": "number" for index in range(model.n_features_in_)}
    else:
        types = getattr(model, "one_hot_encoder", getattr(model, "model_", model)).encoder.column_types
    assert "number" in types.values()
    for name, number in (("percent.csv", "2%"), ("plain.csv", "2")):
        write_csv(name, **{column: [number if types[column] == "number" else None] * 2 for column in types})
    command = "transform" if fixture_name == "gaussian-rbm" else "predict"
    assert netlet(f"{command} m.netlet percent.csv").out == netlet(f"{command} m.netlet plain.csv").out
