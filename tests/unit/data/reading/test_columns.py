"""Type inference and conversion of single columns."""

import logging
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from netlet.data.reading import convert_series, infer_series, read_table
from netlet.errors import InputError
from netlet.utils.log import forward_messages

MARCH_DATES = [date(2025, 3, 4), date(2025, 3, 25)]


def make_column(*values):
    return pl.Series("x", values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", " 2 ", "+3", None], [1, 2, 3, None]),
        (["1", "2.5", "1e3", ".5"], [1.0, 2.5, 1000.0, 0.5]),
        (["1,234.5", "12,345,678", "1,00,000"], [1234.5, 12345678.0, 100000.0]),
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1 234,5", "1\u00a0000", "2\u202f000"], [1234.5, 1000.0, 2000.0]),
        (["1'234.50", "12"], [1234.5, 12.0]),
        (["$1,200.50", "-$3", "$-4", "($5.25)", "US$ 6"], [1200.5, -3.0, -4.0, -5.25, 6.0]),
        (["3,50 €", "12 EUR"], [3.5, 12.0]),
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["−1.5", "2.5-", "(3)", "１２．５"], [-1.5, -2.5, -3.0, 12.5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1", "NA", "n/a", "NaN", "NULL", "None", "-", "?", ".", "#DIV/0!", " "], [1] + [None] * 10),
        (["1.5", "nan", "-inf"], [1.5, None, float("-inf")]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["Yes", "no ", "Y", "0"], [True, False, True, False]),
        (["T", "F"], [True, False]),
        (["WAHR", "FALSCH"], [True, False]),
        (["2025-03-04", "2025-03-25"], MARCH_DATES),
        (["2025/3/4", "2025-03-25 00:00:00"], MARCH_DATES),
        (["04/03/2025", "25/03/2025"], MARCH_DATES),
        (["3/4/25", "3/25/25"], MARCH_DATES),
        (["04.03.2025", "25.03.25"], MARCH_DATES),
        (["04.03.2025", "01.02.1999"], [date(2025, 3, 4), date(1999, 2, 1)]),
        (["4 Mar 2025", "25-MAR-25"], MARCH_DATES),
        (["March 4th, 2025", "Tuesday, 25 March 2025"], MARCH_DATES),
        (["2025年3月4日", "2025年3月25日"], MARCH_DATES),
        (["01/01/69", "NaT"], [date(1969, 1, 1), None]),
        (["2025-03-04T14:30:05.250Z"], [datetime(2025, 3, 4, 14, 30, 5, 250_000, UTC)]),
        (["2025-03-04 14:30:00+02:00"], [datetime(2025, 3, 4, 14, 30, tzinfo=ZoneInfo("Etc/GMT-2"))]),
        (
            ["3/25/2025 2:30 PM", "3/4/2025 12:05 AM"],
            [datetime(2025, 3, 25, 14, 30), datetime(2025, 3, 4, 0, 5)],
        ),
        (["0:30", "13:45:10.5", "1:00 PM", "12:05 am", "NA"], [1800.0, 49510.5, 46800.0, 300.0, None]),
        (["2020-01", "2020/12", "Feb 2021"], [date(2020, 1, 1), date(2020, 12, 1), date(2021, 2, 1)]),
        (["male\0", " female", "NA", "N/A", "", "?", "-"], ["male", "female"] + [None] * 5),
        (["M", "F", "NA"], ["M", "F", None]),
        (["Zu\u0308rich", "New\u00a0York"], ["Zürich", "New York"]),
        ([" 4 ", " 007"], ["4", "007"]),
        (["007", "012", "NA"], ["007", "012", None]),
    ],
)
def test_infer_parses_formatted_values(values, expected):
    result = infer_series(make_column(*values))
    assert result.to_list() == expected
    assert result.dtype == make_column(*expected).dtype


@pytest.mark.parametrize(
    "values",
    [
        ["US", "NA", "DE"],
        ["007", "12", "345"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["None", "Stone", "Brick"],
        ["+", "-"],
        ["F", "F"],
        ["N", "T"],
        ["mW", "MW"],
        ["1.2.10", "1.3.11"],
        ["1,2,10", "3,4,11"],
        ["2011-12", "2012-13"],
        ["1", "2", "more", "more"],
    ],
)
def test_infer_leaves_text_unchanged(values):
    assert infer_series(make_column(*values)).to_list() == values


@pytest.mark.parametrize(("last_value", "dtype"), [("1.7", pl.Float64), ("007", pl.String), ("NA", pl.Int64)])
def test_inferred_dtype_depends_on_last_row(last_value, dtype):
    assert infer_series(make_column(*map(str, range(5000)), last_value)).dtype == dtype


@pytest.mark.parametrize("padding_value", [None, "NA", "7"])
def test_infer_reports_typo_in_first_row_of_long_column(padding_value):
    with pytest.raises(InputError, match="column 'x', row 1: '1O' is not a number"):
        infer_series(make_column("1O", "1", "2", "3", *[padding_value] * 5000))


def test_typo_with_leading_zero_raises_instead_of_making_column_text():
    with pytest.raises(InputError, match="row 4: '0x' is not a number"):
        infer_series(make_column("1", "2", "3", "0x"))


def test_numbers_that_contradict_decimal_option_stay_text(read_content):
    assert read_content("a,b\n1.5,1\n2.5,2\n", decimal="comma")["a"].to_list() == ["1.5", "2.5"]


def test_infer_raises_on_nonexistent_date():
    with pytest.raises(InputError, match="row 3: '2025-02-30' is not a date"):
        infer_series(make_column("2025-01-01", "2025-01-02", "2025-02-30"))


@pytest.mark.parametrize("template", ["{}.1 mm", "{}kg", "-{},5 °C", "{} km/h", "{} m²"])
@pytest.mark.parametrize("row_count", [9, 3000])
def test_infer_parses_numbers_with_one_unit(template, row_count):
    messages = []
    with forward_messages(messages.append):
        result = infer_series(make_column(*map(template.format, range(row_count)), "NA", "unknown"))
    assert result.abs().floor().to_list() == [*range(row_count), None, None]
    assert not messages


@pytest.mark.parametrize("values", ["2WD 4WD", "1st 2nd 3rd 4th 5th", "1A 2B 3C 4D 5E 6F", "a1 a2 a3 a4 a5"])
def test_infer_logs_no_message_for_alphanumeric_codes(values):
    messages = []
    with forward_messages(messages.append):
        infer_series(make_column(*values.split()))
    assert not messages


def test_many_invalid_numbers_give_text_and_warning(caplog):
    with caplog.at_level(logging.WARNING, "netlet"):
        assert infer_series(make_column(*["1", "2", "3", "5+"] * 10)).dtype == pl.String
    assert "row 4: '5+' is not a number (10 invalid values in total)" in caplog.text


def test_text_and_number_options_resolve_typos(read_content, logged_messages):
    text = "a,b\n1,x\n2,y\n3O,z\n4,x\n"
    with pytest.raises(InputError, match=r"row 3: '3O'.*number='a'.*text='a'"):
        read_content(text)
    assert read_content(text, text="A")["a"].to_list() == ["1", "2", "3O", "4"]
    assert read_content(text, number=["a"])["a"].to_list() == [1, 2, None, 4]
    assert logged_messages == ["column 'a', row 3: '3O' is not a number; read as missing"]


@pytest.mark.parametrize(
    ("text", "option_name", "options", "expected"),
    [
        ('a,b\n"1,234",x\n', "decimal=", {"decimal": "point"}, 1234),
        ('a,b\n"1,234",x\n', "decimal=", {"decimal": "comma"}, 1.234),
        ("a;b\n1.234;x\n", "decimal=", {"decimal": "comma"}, 1234),
        ("a,b\n03/04/2025,x\n", "date_order=", {"date_order": "dmy"}, date(2025, 4, 3)),
        ("a,b\n03/04/2025,x\n", "date_order=", {"date_order": "mdy"}, date(2025, 3, 4)),
        ("a,b\n03/04/05,x\n", "date_order=", {"date_order": "ymd"}, date(2003, 4, 5)),
    ],
)
def test_ambiguous_value_error_names_option_that_resolves_it(
    read_content, text, option_name, options, expected
):
    with pytest.raises(InputError, match=f"column 'a', row 1: .* could be .*{option_name}"):
        read_content(text)
    assert read_content(text, **options)["a"][0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1,234;0,5\n", 1.234),
        ('a,b\n1.234,"0,5"\n', 1234),
        ('a,b\n"1,234",0.5\n', 1234),
        ("a,b\n03/04/2025,12/25/2025\n", date(2025, 3, 4)),
    ],
)
def test_other_columns_resolve_ambiguity_with_message(read_content, logged_messages, text, expected):
    assert read_content(text)["a"][0] == expected
    assert "to agree with the other columns" in logged_messages[0]


def test_mixed_currencies_are_reported(read_content, logged_messages):
    assert read_content("a,b,c\n$1,5%,$1\n€2,6%,$2\n").rows() == [(1, 0.05, 1), (2, 0.06, 2)]
    assert logged_messages == ["column 'a' mixes $ and €, which are not converted"]


@pytest.mark.parametrize(
    ("series", "column_type", "expected"),
    [
        (make_column("007", "1.5", "NA"), "number", [7.0, 1.5, None]),
        (make_column("yes", "no"), "number", [1, 0]),
        (make_column(True, None), "number", [1, None]),
        (make_column(1.0, float("nan")), "number", [1.0, None]),
        (make_column(Decimal("1.25")), "number", [1.25]),
        (make_column(1, 2).cast(pl.UInt8), "number", [1, 2]),
        (pl.Series("x", [1, "2.5", None], dtype=pl.Object), "number", [1.0, 2.5, None]),
        (make_column("007", "NA", " 1", "n/a"), "text", ["007", "NA", "1", None]),
        (make_column(1.0, 2.5, None), "text", ["1", "2.5", None]),
        (make_column("a", "b").cast(pl.Categorical), "text", ["a", "b"]),
        (make_column(1, 0), "boolean", [True, False]),
        (make_column("F", "F"), "boolean", [False, False]),
        (make_column(20250304, 20250325), "date", MARCH_DATES),
        (
            make_column(datetime(2025, 3, 4, 1, tzinfo=UTC)).dt.convert_time_zone("Asia/Tokyo"),
            "date",
            [datetime(2025, 3, 4, 1, tzinfo=UTC)],
        ),
        (make_column(timedelta(minutes=1)), "number", [60.0]),
        *(
            (make_column(None, None), column_type, [None, None])
            for column_type in ("number", "boolean", "date", "text")
        ),
    ],
)
def test_convert_returns_values_of_requested_type(series, column_type, expected):
    result = convert_series(series, column_type)
    assert (result.name, result.to_list()) == ("x", expected)


@pytest.mark.parametrize(
    ("series", "column_type", "message"),
    [
        (make_column("1", "two"), "number", "column 'x', row 2: 'two' is not a number"),
        (make_column("13:45"), "number", "column 'x', row 1: '13:45' is not a number"),
        (make_column(1, 2), "boolean", "column 'x', row 2: '2' is not true or false"),
        (make_column(45000), "date", "column 'x', row 1: '45000' is not a date"),
        (make_column(*MARCH_DATES), "number", "column 'x', row 1: '2025-03-04' is not a number"),
        (make_column([1], [2]), "text", "column 'x' has the nested dtype List"),
    ],
)
def test_convert_error_names_column_row_and_value(series, column_type, message):
    with pytest.raises(InputError, match=message):
        convert_series(series, column_type)


def test_numbers_outnumbered_by_placeholder_give_text_and_message():
    messages = []
    with forward_messages(messages.append):
        assert infer_series(make_column(*["<LOD"] * 40, *(f"{i}.5" for i in range(30)))).dtype == pl.String
    assert messages == [
        "column 'x', row 1: '<LOD' is not a number (40 invalid values in total), "
        "so the column is read as text"
    ]
    with forward_messages(messages.append):
        assert infer_series(make_column(*["many"] * 40, *["1", "2", "3"] * 10)).dtype == pl.String
    assert len(messages) == 1


def test_time_of_day_becomes_seconds_since_midnight(tmp_path):
    times = make_column(time(0, 0, 30), time(13, 45), None)
    assert infer_series(times).to_list() == convert_series(times, "number").to_list() == [30, 49_500, None]
    assert convert_series(times, "text")[1] == "13:45:00"
    pl.DataFrame([times, pl.Series("y", [1, 2, 3])]).write_parquet(path := tmp_path / "times.parquet")
    assert read_table(path)["x"].to_list() == read_table(path, types={"x": "number"})["x"].to_list()
    assert read_table(path)["x"][1] == 49_500
