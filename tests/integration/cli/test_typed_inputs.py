"""Times, durations and bytes give the same predictions from frames and from files."""

from datetime import time, timedelta
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from netlet import TabularRegressor, read_table
from netlet.data.reading import TableLocale, convert_series

HOURS = [index * 7 % 24 for index in range(48)]


def fit_and_predict(frame, **arguments):
    model = TabularRegressor(n_networks=1, n_jobs=1, random_state=0).fit(frame, HOURS, **arguments)
    model.save("model")
    return model.predict(frame)


def predict_file(netlet, path):
    return list(map(float, netlet(f"predict model {path}").out.split()[1:]))


def write_times(pattern):
    Path("times.csv").write_text("at,row\n" + "".join(f"{pattern.format(hour)},1\n" for hour in HOURS))


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_model_of_time_values_reads_every_clock_format(netlet, frame_class):
    frame = frame_class({"at": list(map(time, HOURS))})
    expected = fit_and_predict(frame)
    for pattern in ("{:02}:00", "{}:00:00"):
        write_times(pattern)
        assert_allclose(predict_file(netlet, "times.csv"), expected)
    assert len(fit_and_predict(frame, time=frame["at"])) == len(HOURS)


def test_model_of_durations_rejects_two_fields_as_ambiguous(netlet):
    expected = fit_and_predict(pl.DataFrame({"at": [timedelta(hours=hour) for hour in HOURS]}))
    write_times("{}:00:00")
    assert_allclose(predict_file(netlet, "times.csv"), expected)
    write_times("{:02}:00")
    assert "could be hours and minutes, or minutes and seconds" in netlet("predict model times.csv", 2).err


def test_parquet_binary_column_is_text_only_if_it_is_utf8(netlet):
    cities = ["Köln" if hour > 11 else "Oslo" for hour in HOURS]
    frame = pl.DataFrame({"city": [city.encode() for city in cities], "blob": b"\xff\x00", "y": HOURS})
    frame.write_parquet("table.parquet")
    assert read_table("table.parquet").to_dict(as_series=False) == {"city": cities, "y": HOURS}
    for option in ("", "--memory-limit 1KB"):
        assert "dropped column 'blob'" in netlet(f"train table.parquet --target y --out model {option}").err
        frame.select(pl.col("city").cast(pl.String), "y").write_csv("table.csv")
        assert predict_file(netlet, "table.parquet") == predict_file(netlet, "table.csv")


def test_lenient_column_of_format_1_reads_newer_notations_as_missing():
    values = pl.Series("a", ["$ -", "- €", "$51.5K", "▲5", "$2.50"])
    parsed = convert_series(values, "number", TableLocale(lenient_columns=("a",), legacy=True))
    assert parsed.to_list() == [None, None, None, None, 2.5]
    assert convert_series(values.head(1), "number", TableLocale(lenient_columns=("a",))).to_list() == [0]
