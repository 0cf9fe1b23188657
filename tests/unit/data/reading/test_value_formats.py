"""Common formats of numbers, durations and dates, and text that only resembles them."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from netlet.data.reading import (
    Pieces,
    Revised,
    TableLocale,
    convert_series,
    infer_columns,
    infer_series,
    read_table,
)
from netlet.data.reading.inference.unparsed import describe_unparsed
from netlet.errors import InputError
from netlet.utils.log import forward_messages

DAY = date(2023, 3, 5)
TIME = datetime(2023, 3, 5, 14, 30)


def infer_values(values, name="x"):
    messages = []
    with forward_messages(messages.append):
        return infer_series(pl.Series(name, values)), messages


def infer_locale(values, name="x"):
    return infer_columns(pl.DataFrame({name: values}))[1]


def convert_values(values, column_type, locale, name="x"):
    return convert_series(pl.Series(name, values), column_type, locale).to_list()


def write_column(tmp_path, values, name="x"):
    path = tmp_path / "table.csv"
    pl.DataFrame({name: values, "row": range(len(values))}).write_csv(path)
    return path


def format_days(pattern, count, step=1, start=date(2022, 1, 1)):
    days = [start + timedelta(step * index) for index in range(count)]
    return days, [day.strftime(pattern) for day in days]


@pytest.mark.parametrize("repeat_count", [1, 30])
@pytest.mark.parametrize(
    "expected",
    [
        {"５１４９４": 51494, "－１，２３４．５": -1234.5, "￥３００": 300, "١٢٣": 123},
        {"12%": 0.12, "12.3 %": 0.123, "(5%)": -0.05, "７％": 0.07, "1e1%": 0.1},
        {"1,5 %": 0.015, "12,25%": 0.1225},
        {" $ -   ": 0, " $ 56,125.00 ": 56125, " $ (1,200.50)": -1200.5, "- $5": -5, "$ -7": -7},
        {" -   € ": 0, "1.200,50 €": 1200.5, "12,- €": 12},
        {" 12.50 ": 12.5, " -   ": 0, "-": None},
        {"▲1,200": -1200, "1,300.5": 1300.5, "3 USD": 3},
        {"$51.5K": 51500, "$1.1M": 1.1e6, "($2m)": -2e6, "$3 bn": 3e9, "$4 billion": 4e9, "$950": 950},
        {"1,2 Mio. €": 1.2e6, "300 k€": 3e5},
        {"1.2K": 1200, "3.4M": 3.4e6, "950": 950, "2B": 2e9},
        {"3.5万円": 35000, "1億円": 1e8},
        {"51.5 kg": 51.5, "6 KG": 6, "7kgs": 7, "８㎏": 8, "-1 kg": -1, "0": 0},
        {"74 bhp": 74, "103 bhp": 103, "bhp": None, "null bhp": None},
        {"1 year": 1, "2 years": 2},
        {"300 K": 300, "310 K": 310},
        {"1.5m": 1.5, "1.75m": 1.75},
        {"1,200.5 sq ft": 1200.5, "900 sq ft": 900},
        {"5,5 l/100km": 5.5, "7 l/100km": 7},
        {"1:23:45": 5025, "45:30": 2730, "100:00:00": 360000, "2:03.5": 123.5},
        {"1h 30m": 5400, "45m": 2700, "2 hours 5 min": 7500, "1d 2h": 93600, "1h30": 5400, "1時間30分": 5400},
        {"30 min": 1800, "2 h": 7200},
        {"PT1H": 3600, "P1DT30M": 88200, "PT1.5S": 1.5, "-PT1M": -60},
        {"1 days 02:00:00": 93600, "-1 days +23:00:00": -3600, "2 days, 0:00:01.5": 172801.5},
        {"3 PM": 54000, "12:30 a.m.": 1800},
    ],
    ids=lambda expected: ascii(next(iter(expected))),
)
def test_formatted_number_parses_to_exact_value(expected, repeat_count):
    values = list(expected) * repeat_count
    assert infer_values(values)[0].to_list() == list(expected.values()) * repeat_count
    locale = infer_locale(values)
    assert [convert_values([value], "number", locale)[0] for value in expected] == list(expected.values())


TEXTS_BY_DATE = {
    DAY: """20230305|２０２３／３／５|2023年3月5日|2023年03月05日(日)|2023/3/5(日)
        |2023/3/5（日）|2023年3月5日 日曜日
        |令和5年3月5日|R5.3.5|民國112年3月5日|2023年3月5日 星期日|2023년 3월 5일
        |2023년 3월 5일 일요일|2023. 3. 5.|23年3月5日
        |5. März 2023|Sonntag, 5. März 2023|5 mars 2023|dim. 5 mars 2023|5 de marzo de 2023|5 marzo 2023
        |5 de março de 2023|5 maart 2023|5 marca 2023|5 марта 2023 г.|05-Mrz-23|05MAR2023|March 5th, 2023
        |5th of March 2023|2023-03-05 Sun|2023-W09-7""",
    date(
        2019, 5, 1
    ): "令和元年5月1日|1er mai 2019|2019年5月|2019년 5월|May-19|Mai 2019|05/2019|mayo de 2019|May '19",
    date(1989, 1, 7): "昭和64年1月7日|S64.1.7",
    date(2023, 4, 1): "2023Q2|Q2 2023",
    TIME: """20230305143000|202303051430|20230305T143000|20230305 14:30|2023年3月5日 14時30分
        |2023年3月5日14:30
        |2023/3/5(日) 14:30|2023년 3월 5일 오후 2:30|2023年3月5日 下午2:30|Sun Mar  5 14:30:00 2023
        |March 5, 2023 at 2:30 p.m.|5. März 2023 um 14:30 Uhr|5 mars 2023 à 14h30|05MAR2023:14:30:00""",
    TIME.replace(tzinfo=UTC): """2023-03-05 09:30:00 EST|2023-03-05 15:30 CET|2023-03-05T20:00:00+05:30
        |2023-03-05 23:30 Asia/Tokyo|2023-03-05T15:30+01:00[Europe/Paris]|2023-03-05 09:30 ET|20230305T143000Z
        |Sun, 05 Mar 2023 14:30:00 GMT|Sun Mar 05 14:30:00 +0000 2023|05/Mar/2023:06:30:00 -0800
        |Sun Mar 05 2023 23:30:00 GMT+0900 (Japan Standard Time)|2023-03-05 6:30 AM Pacific Standard Time
        |2023-03-05 16:30 UTC+2|2023-03-05 14:30:00 +0000 UTC""",
}


@pytest.mark.parametrize("expected", TEXTS_BY_DATE, ids=str)
def test_formatted_date_parses_to_expected_date(expected):
    values = [value.strip() for value in TEXTS_BY_DATE[expected].split("|")]
    actual = {value: infer_values([value] * 25)[0][0] for value in values}
    assert actual == dict.fromkeys(values, expected)


@pytest.mark.parametrize(
    "values",
    [
        "2WD 4WD",
        "1A 2A 3A 4A 5A 6A",
        "2K 4K 8K",
        "3G 4G 5G",
        "2D 3D",
        "1A 2B 3C 4D 5H 6S",
        "1st 2nd 3rd 4th 5th",
        "10² 11²",
        "Set-10 Set-11 Set-12",
        "SO-2023-01-15 SO-2023-01-16",
        "123-45-6789 234-56-7890",
    ],
)
def test_codes_stay_categories_without_a_message(values):
    series, messages = infer_values(values.split() * 10)
    assert (series.to_list(), messages) == (values.split() * 10, [])


@pytest.mark.parametrize(
    ("name", "values"),
    [("x", [20230305, 20231399]), ("x", [10230305, 30230305]), ("order_id", [20230101, 20230102])],
)
def test_eight_digit_identifiers_and_amounts_stay_numbers(name, values):
    assert infer_values(list(map(str, values)), name)[0].to_list() == values


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int32, pl.Float64])
def test_compact_dates_in_a_typed_column_are_dates(dtype, tmp_path):
    frame = pl.DataFrame({"date_key": pl.Series([None, 20230305, 20230306], dtype=dtype), "row": range(3)})
    frame.write_parquet(tmp_path / "table.parquet")
    frame.write_csv(tmp_path / "table.csv")
    tables = [infer_columns(frame)[0], *(read_table(path) for path in tmp_path.iterdir())]
    assert [table["date_key"].to_list() for table in tables] == [[None, DAY, date(2023, 3, 6)]] * 3


def test_invalid_compact_date_among_many_is_an_error():
    with pytest.raises(InputError, match="row 41: '20220231' is not a date"):
        infer_values([*format_days("%Y%m%d", 40)[1], "20220231"])


@pytest.mark.parametrize(
    ("training_data", "value"),
    [
        ("51.5 kg", "113 lb"),
        ("51.5 kg", "$5"),
        ("51.5 kg", "5K"),
        ("1.5 MW", "2 mW"),
        ("$5", "€5"),
        ("5%", "$5"),
    ],
)
def test_another_unit_at_prediction_is_an_error(training_data, value):
    with pytest.raises(InputError, match=r"column 'x', row 2: .* unit"):
        convert_values([training_data, value], "number", infer_locale([training_data] * 3))


def test_percentages_among_plain_numbers_are_reported():
    series, messages = infer_values(["12%", "15"])
    assert series.to_list() == [0.12, 15]
    assert "mixes percentages and plain numbers" in messages[0]


def test_unit_is_an_error_if_training_had_none():
    with pytest.raises(InputError, match="'5 kg' is not a number"):
        convert_values(["5 kg"], "number", TableLocale())


@pytest.mark.parametrize("other_count", [1, 20])
def test_mixed_units_are_not_merged(other_count):
    series, messages = infer_values(
        [f"{n}.5 kg" for n in range(30)] + [f"{n} lb" for n in range(other_count)]
    )
    assert series.dtype == pl.String
    assert "row 31: '0 lb' is not a number in the column's unit, 'kg'" in messages[0]


def test_number_option_reads_other_units_as_missing(tmp_path):
    path = write_column(tmp_path, ["1 kg", "2 kg", "3 lb"])
    assert read_table(path, number="x", notify=print)["x"].to_list() == [1, 2, None]


def test_training_format_selects_time_of_day_or_minutes():
    assert convert_values(["12:30"], "number", infer_locale(["12:30", "45:30"])) == [750]
    assert convert_values(["12:30", "25:00:00"], "number", infer_locale(["12:30", "13:30"])) == [45000, 90000]


@pytest.mark.parametrize(
    ("column_type", "pattern"),
    [
        ("date", "2023|03|{:02}"),
        ("date", "{} tammikuuta 2023"),
        ("date", "Jan {:02}"),
        ("number", "~{}.5 kg"),
    ],
)
def test_unparseable_dates_and_numbers_are_reported_with_their_type(column_type, pattern):
    series, messages = infer_values([pattern.format(day) for day in range(1, 31)])
    assert f"looks like {column_type}s" in messages[0]
    assert f"looks like {column_type}s" in describe_unparsed(series)


@pytest.mark.parametrize("pattern", ["A{:05}", "555-01{:02}-77", "{:08x}-aa", "user{}@example.com", "{:07}"])
def test_identifiers_are_not_reported_as_unparsed(pattern):
    assert describe_unparsed(pl.Series([pattern.format(n) for n in range(50)])) is None


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y.%m.%d", "%d.%m.%y", "%y-%m-%d"])
@pytest.mark.parametrize("step", [1, 7])
def test_even_spacing_determines_order_of_two_digit_dates(pattern, step):
    days, values = format_days(pattern, 90, step)
    series, messages = infer_values(values[::2] + values[1::2])
    assert series.to_list() == days[::2] + days[1::2]
    assert pattern == "%m/%d/%y" or "evenly spaced" in messages[0]


def test_year_range_or_row_order_determines_order_of_irregular_dates():
    days = [date(2022, 1, 1) + timedelta(n * n % 700) for n in range(60)]
    assert infer_values([day.strftime("%y/%m/%d") for day in days])[0].to_list() == days
    days = [date(2020 + n // 4, 1 + 3 * (n % 4), 13 + n * 5 % 7) for n in range(12)]
    series, messages = infer_values([day.strftime("%d/%m/%y") for day in days])
    assert series.to_list() == days
    assert "sorted" in messages[0]


def test_monthly_spacing_determines_order_of_day_and_month():
    days = [date(2020 + n // 12, 1 + n % 12, 1) for n in range(30)]
    assert infer_values([day.strftime("%d/%m/%Y") for day in days])[0].to_list() == days


@pytest.mark.parametrize(
    "values", [["24/03/09", "24/03/11"], [f"01/{month:02}/22" for month in range(1, 13)]]
)
def test_ambiguous_two_digit_dates_name_the_option(values):
    with pytest.raises(InputError, match=r"\(date_order='dmy'\).*\(date_order='ymd'\)"):
        infer_values(values)


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("x", [1959]),
        ("x", range(1940, 2000)),
        ("x", range(1920, 2000)),
        ("x", [1965, 2022, 2023]),
        ("x", range(2024, 2034)),
        ("birth_date", range(1930, 1940)),
    ],
)
def test_century_is_inferred_from_years_and_column_name(name, years):
    series, _ = infer_values([f"3/14/{year % 100:02}" for year in years], name)
    assert series.dt.year().to_list() == list(years)


def test_century_at_prediction_is_the_one_nearest_to_training():
    locale = infer_locale(["1925-01-01", "1960-01-01"])
    assert convert_values(["3/14/24", "3/14/70"], "date", locale) == [date(1924, 3, 14), date(1970, 3, 14)]
    legacy_dates = convert_values(["3/14/68", "3/14/69"], "date", TableLocale(legacy=True))
    assert legacy_dates == [date(2068, 3, 14), date(1969, 3, 14)]


def test_first_year_option_sets_the_century(tmp_path):
    assert read_table(write_column(tmp_path, ["3/14/59"]), first_year=2000)["x"][0] == date(2059, 3, 14)


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("%d%m%Y", "05032023", DAY),
        ("%d%m%Y", "5032023", DAY),
        ("%Y-%d-%m", "2023-05-03", DAY),
        ("%Y%m", "202303", date(2023, 3, 1)),
        ("day %j of %y", "day 064 of 23", DAY),
        ("%Y|%m|%d %H", "2023|03|05 14", datetime(2023, 3, 5, 14)),
        ("%Y|%m|%d %H:%M:%S.%f", "2023|03|05 14:30:00.25", TIME.replace(microsecond=250_000)),
        ("%d|%m|%Y %H.%M %z", "05|03|2023 15.30 +0100", TIME.replace(tzinfo=UTC)),
        ("%s", "1678026600", TIME),
    ],
)
def test_date_format_is_applied_and_stored_in_locale(tmp_path, pattern, value, expected):
    reader = Pieces(write_column(tmp_path, [value] * 3), None, date_format=pattern)
    assert reader.read_all().rows() == [(expected, row) for row in range(3)]
    assert convert_values([value], "date", TableLocale.from_state(reader.style.get_state())) == [expected]


@pytest.mark.parametrize(
    "option", [{"date_format": "dd.mm.yyyy"}, {"first_year": "59"}, {"time_zone": "Mars/Base"}]
)
def test_invalid_date_option_raises_input_error(tmp_path, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}= must be"):
        read_table(write_column(tmp_path, ["1"]), **option)


@pytest.mark.parametrize(
    ("training_data", "column_type", "ambiguous", "expected", "contradiction"),
    [
        (["25/03/2023"], "date", "03/04/2023", date(2023, 4, 3), "04/25/2023"),
        (["1,234.5"], "number", "1,234", 1234, "0,5"),
        (["1.234,5"], "number", "1.234", 1234, "0.5"),
        (["1.5"], "number", "1.234", 1.234, "0,5"),
    ],
)
def test_other_rows_never_change_a_value_at_prediction(
    training_data, column_type, ambiguous, expected, contradiction
):
    locale = infer_locale(training_data)
    assert convert_values([ambiguous], column_type, locale) == [expected]
    assert convert_values([ambiguous, *training_data], column_type, locale)[0] == expected
    assert convert_values([contradiction], column_type, locale) == infer_values([contradiction])[0].to_list()
    with pytest.raises(InputError, match=r"row 1: .* could be .*(decimal|date_order)="):
        convert_values([ambiguous, contradiction], column_type, locale)


@pytest.mark.parametrize(
    "values",
    [
        format_days("%y/%m/%d", 900)[1],
        format_days("%Y%m%d", 900)[1],
        [f"3/14/{year % 100:02}" for year in range(1940, 2010) for _ in range(15)],
        [f"{day} 12:00+0{1 + ('03-27' <= day[5:] < '10-30')}:00" for day in format_days("%F", 360)[1] * 3],
        [f"{n // 20}:{n % 60:02}" for n in range(900)],
        [str(n) for n in range(800)] + [f"{n}.5K" for n in range(100)],
        [f"{n} kg" for n in range(800)] + ["3 lb"] * 3,
    ],
    ids=lambda values: values[-1],
)
def test_chunked_reading_equals_in_memory_reading(tmp_path, values):
    path = write_column(tmp_path, values)
    in_memory_reader, reader = Pieces(path, None, notify=print), Pieces(path, 20_000, notify=print)
    try:
        frames = list(reader)
    except Revised:
        frames = list(reader)
    assert len(frames) > 1
    assert pl.concat(frames, how="vertical_relaxed").equals(in_memory_reader.read_all())
    assert reader.style == in_memory_reader.style


def test_mutated_values_parse_or_raise_input_error():
    rng = random.Random(0)
    seeds = [value.strip() for values in TEXTS_BY_DATE.values() for value in values.split("|")]
    seeds += ["($1,200.5K)", "51.5 kg", "1h 30m", "-1 days +23:00:00", "12%", "9999-12-31 24:00"]
    for _ in range(100):
        seed = rng.choice(seeds)
        indices = [rng.randrange(len(seed)) for _ in range(3)]
        values = [seed, *(seed[:index] + rng.choice("0999-/.: e年") + seed[index + 1 :] for index in indices)]
        with suppress(InputError):
            assert len(infer_values(values)[0].to_list()) == len(values)
