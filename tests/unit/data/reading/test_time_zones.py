"""A column keeps its time zone, and prediction parses timestamps in the training zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from netlet.data.reading import TableLocale, convert_series, infer_columns, infer_series, read_table
from netlet.errors import InputError
from netlet.utils.log import forward_messages

NOONS = [datetime(2024, 1, 1, 12) + timedelta(days) for days in range(0, 366, 3)]


def infer_locale(values):
    return infer_columns(pl.DataFrame({"t": values}))[1]


def convert_dates(values, locale):
    messages = []
    with forward_messages(messages.append):
        return convert_series(pl.Series("t", values), "date", locale).to_list(), messages


@pytest.mark.parametrize(
    "zone",
    ["Asia/Tokyo", "Asia/Kolkata", "Europe/Berlin", "Europe/London", "America/Chicago", "America/Santiago"],
)
@pytest.mark.parametrize("representation", ["offset", "typed", "name"])
def test_naive_times_are_local_to_the_zone_of_training(zone, representation):
    zoned = [noon.replace(tzinfo=ZoneInfo(zone)) for noon in NOONS]
    values = {"offset": list(map(str, zoned)), "typed": zoned, "name": [f"{noon} {zone}" for noon in NOONS]}
    locale = TableLocale.from_state(infer_locale(values[representation]).get_state())
    for naive in (NOONS, list(map(str, NOONS))):
        actual, messages = convert_dates(naive, locale)
        assert actual == zoned
        assert "without a time zone; they are read as local to" in messages[0]
    assert convert_dates([time.astimezone(UTC).isoformat() for time in zoned], locale) == (zoned, [])


def test_nonexistent_and_repeated_daylight_saving_times_are_converted():
    locale = TableLocale(zones={"t": "Europe/Berlin"})
    actual, _ = convert_dates(["2024-03-31 02:30", "2024-10-27 02:30"], locale)
    assert [time.astimezone(UTC).hour for time in actual] == [1, 0]


def test_zoned_times_keep_their_wall_clock_after_naive_training():
    for value in ("2024-01-01 12:00+09:00", NOONS[0].replace(tzinfo=ZoneInfo("Asia/Tokyo"))):
        actual, messages = convert_dates([value], infer_locale(NOONS))
        assert actual == NOONS[:1]
        assert "had none in training" in messages[0]


def test_naive_time_is_an_error_after_training_on_several_zones():
    locale = infer_locale(["2024-01-01 12:00+09:00", "2024-01-01 13:00-05:00"])
    with pytest.raises(
        InputError, match=r"row 1: '2024-01-01 12:00' .*several zones in training.*time_zone="
    ):
        convert_dates(["2024-01-01 12:00"], locale)


@pytest.mark.parametrize(
    ("value", "expected"), [("2024-01-02 12:00", "no time zone"), ("2024-01-02 12:00 IST", "the ambiguous")]
)
def test_time_zone_error_names_column_row_value_and_option(value, expected):
    values = ["2024-01-01 12:00+09:00", None, "2024-01-01 13:00-05:00", value]
    with pytest.raises(InputError, match=f"column 't', row 4: '{value}' has {expected}.*time_zone="):
        infer_series(pl.Series("t", values))


def test_naive_rows_take_the_zone_of_the_other_rows():
    series = infer_series(pl.Series("t", ["2024-01-01 12:00+09:00", "2024-01-01 12:00"]))
    assert series.to_list() == [datetime(2024, 1, 1, 3, tzinfo=UTC)] * 2


def test_format_1_locale_reads_naive_times_as_utc():
    actual = convert_dates(["2024-01-01 21:00+09:00", "2024-01-01 12:00"], TableLocale(legacy=True))
    assert actual == (NOONS[:1] * 2, [])


def test_ambiguous_zone_abbreviation_requires_option_or_other_rows(tmp_path):
    (path := tmp_path / "table.csv").write_text("t,y\n2024-01-01 12:00 CST,1\n")
    with pytest.raises(InputError, match="time_zone='America/Chicago' or time_zone='Asia/Shanghai'"):
        read_table(path)
    assert read_table(path, time_zone="Asia/Shanghai")["t"][0] == datetime(2024, 1, 1, 4, tzinfo=UTC)
    series = infer_series(pl.Series("t", ["2024-01-01 12:00 CST", "2024-07-01 12:00 CDT"]))
    assert (series.dtype.time_zone, series.dt.hour().to_list()) == ("America/Chicago", [12, 12])
