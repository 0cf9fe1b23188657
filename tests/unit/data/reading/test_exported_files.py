"""Files and values as databases, web services and other programs export them."""

import gzip
import io
import json
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from workbooks import write_zip

from netlet import InputError, read_idx
from netlet.data import expansion
from netlet.data.encoding.category_normalization import SpellingIndex
from netlet.data.reading import Pieces, TableLocale, convert_series, infer_series
from netlet.data.reading.inference.unparsed import detect_unparsed_type
from netlet.data.reading.layout import summary_rows

TIMESTAMP = datetime(2023, 3, 25, 14, 30)
ROWS = [("bolt", 3), ("nut", 5)]


@pytest.mark.parametrize(
    ("cell", "expected"),
    {
        "2023:03:25 14:30:00": TIMESTAMP,
        "2023-03-25-14.30.00.000000": TIMESTAMP,
        "25-MAR-23 02.30.00.000000 PM": TIMESTAMP,
        "25.03.2023 14.30": TIMESTAMP,
        "2:30 PM, March 25, 2023": TIMESTAMP,
        "\u200e03/\u200e25/\u200e2023": TIMESTAMP.date(),
        "2023_03_25": TIMESTAMP.date(),
        "2023–03–25": TIMESTAMP.date(),
        "2023M03": date(2023, 3, 1),
        "0001-01-01": date.min,
        "\u202a51.5\u202c": 51.5,
        "\u201151.5": -51.5,
        "$51.5-": -51.5,
        "Rs. 1,250.5": 1250.5,
        "HKD 51.5": 51.5,
        "51.5 €/m²": 51.5,
        "51.5 sq. ft.": 51.5,
        "1.02:03:04": 93784,
    }.items(),
    ids=ascii,
)
def test_exported_format_parses_to_exact_value(cell, expected):
    assert infer_series(pl.Series("x", [cell] * 25))[0] == expected


def test_dozen_codes_that_resemble_durations_are_text():
    codes = [f"{number}D" for number in range(1, 13)]
    assert infer_series(pl.Series("x", codes)).to_list() == codes


def test_mysql_zero_date_is_missing():
    assert infer_series(pl.Series("x", ["2023-03-25", "0000-00-00"])).to_list() == [TIMESTAMP.date(), None]


def test_unit_synonyms_are_one_unit():
    assert infer_series(pl.Series("x", ["1 foot", "2.5 feet", "3 ft"])).to_list() == [1, 2.5, 3]


@pytest.mark.parametrize(
    ("template", "expected"),
    {
        "0{}032023": "date",
        "Q1-2{}": "date",
        "/Date(167975460{}000)/": "date",
        "R 5{}.5": "number",
        '="5{}"': "number",
        "5.{}×10^3": "number",
        "1{}'11\"": "number",
        "0{}134": None,
        "E1{}.9": None,
        "1.2.{}": None,
    }.items(),
)
def test_unparsed_text_is_classified(template, expected):
    assert detect_unparsed_type([template.format(digit) for digit in range(1, 10)]) == expected


@pytest.mark.parametrize(
    "content",
    [
        "| a | b |\n|---|---:|\n| bolt | 3 |\n| nut | 5 |\n",
        "a,b\n----,-\nbolt,3\nnut,5\n",
        json.dumps({"columns": ["a", "b"], "rows": ROWS}),
        json.dumps({"result": {"fields": [{"id": "a"}, {"id": "b"}], "records": ROWS}}),
        '["a", "b"]\n["bolt", 3]\n["nut", 5]\n',
        write_zip({"x/t.csv": "a,b\nbolt,3\nnut,5\n", "x/Thumbs.db": "0"}),
    ],
    ids=range(6),
)
def test_table_is_found(read_content, content):
    table = read_content(content)
    assert (table.columns, table.rows()) == (["a", "b"], ROWS)


def test_footer_with_date_and_quartile_rows_is_removed(read_content):
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((30, 4)).round(3), [f"s{i}" for i in range(30)], list("abcd"))
    text = pd.concat([frame, frame.describe()]).to_csv(index_label="shop")
    assert read_content(text).shape == (30, 5)
    text = frame.assign(a="x").to_csv(index_label="shop")
    assert read_content(text + ",,,,\nExported,2024-03-01,,,\n").shape == (30, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<html>\n<table>\n", "an HTML page"),
        ('<?xml version="1.0"?>\n<a>\n', "an XML document"),
        ("version https://git-lfs.github.com/spec/v1\nsize 1\n", "a Git LFS pointer"),
        ('```json\n[{"a": 1}]\n```\n', "line 1 column 1"),
    ],
)
def test_other_document_is_rejected_with_its_cause(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_epoch_milliseconds_are_dates_in_pandas_json_and_at_prediction(read_content):
    milliseconds = int(TIMESTAMP.replace(tzinfo=UTC).timestamp() * 1000)
    content = json.dumps({"date": {"0": milliseconds}, "size": {"0": milliseconds}})
    assert read_content(content).row(0) == (TIMESTAMP, milliseconds)
    assert read_content(content, number="date").row(0) == (milliseconds, milliseconds)
    assert read_content(content, types={"date": "number", "size": "date"}).row(0) == (milliseconds, TIMESTAMP)
    zoned = convert_series(pl.Series("x", [86_400_000]), "date", TableLocale(zones={"x": "Asia/Tokyo"}))
    assert zoned[0] == datetime(1970, 1, 2, tzinfo=UTC)


def test_lone_carriage_return_is_kept_in_its_field_in_memory_and_streamed(tmp_path):
    lines = [f"{index},word,{index % 7}" for index in range(2000)]
    lines[900], lines[1500] = "5,a\rb,7", "1,short"
    (path := tmp_path / "table.csv").write_bytes("\n".join(["a,b,y", *lines]).encode())
    for chunk_bytes in (None, 60_000):
        table = pl.concat(Pieces(path, chunk_bytes, ragged=True))
        assert (len(table), table.row(900)) == (2000, (5, "a\rb", 7))


def encode_parquet(array):
    pyarrow.parquet.write_table(pa.table({"x": array}), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("zone", ["tzutc()", "Z", "dateutil/Europe/Berlin", "UTC+05:30", "-03:00"])
def test_parquet_time_zone_keeps_instant(read_content, zone):
    table = read_content(encode_parquet(pa.array([0], pa.timestamp("ms", zone))))
    assert table.item() == datetime(1970, 1, 1, tzinfo=UTC)


def test_polars_panic_prints_nothing(read_content, capfd):
    nested = pa.array([[0]], pa.list_(pa.timestamp("ms", "tzutc()")))
    with pytest.raises(InputError, match="corrupt"):
        read_content(encode_parquet(nested))
    assert capfd.readouterr().err == ""


def test_numpy_text_with_invalid_code_point_is_rejected(read_content):
    np.save(buffer := io.BytesIO(), np.array([[0x61, 0x7FFFFFFF]] * 2, np.uint32).view("U2"))
    with pytest.raises(InputError, match="corrupt"):
        read_content(buffer.getvalue())


def test_small_codes_with_missing_values_skip_the_subtotal_search(read_content, monkeypatch):
    monkeypatch.setattr(summary_rows, "find_summary_rows", lambda *_, **__: pytest.fail("searched"))
    lines = [f"{index % 5 + 2},0,{index % 3}" for index in range(100)]
    lines[31:34] = ["4,1,"] * 3
    assert read_content("\n".join(["a,b,c", *lines])).shape == (100, 3)


def test_reading_long_clean_csv_imports_no_other_large_library(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\n" + "1,x\n2,y\n" * 30_000)
    code = "import sys, netlet; netlet.read_table(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"joblib", "numpy", "pyarrow"} & set(modules)


def test_idx_expansion_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "EXPANSION_THRESHOLD_BYTES", 1 << 20)
    (tmp_path / "images.gz").write_bytes(gzip.compress(bytes(4 << 20)))
    with pytest.raises(InputError, match=r"images\.gz: it expands"):
        read_idx(tmp_path / "images.gz")


@pytest.mark.parametrize(
    ("trained", "value"),
    [
        ("2024-01-01 09:00:00", "2024-01-01 09:00:00.000000"),
        ("2024-01-01 00:00:00.000", "2024-01-01"),
        ("2024-01-01T09:00:00", "2024-01-01 09:00:00"),
        ("1899-12-31 09:00:00", "09:00:00"),
        ("0.10000000149011612", "0.1"),
        ("Ａ１", "A1"),
        ("Oslo", "\u200eOslo"),
    ],
    ids=ascii,
)
def test_category_matches_its_spelling_in_another_format(trained, value):
    assert SpellingIndex({"other": 0, trained: 1}).find_closest(value) == 1


def test_format_1_model_reads_sheet_times_as_dates():
    cells = (pl.Series("x", [time(9)]), pl.Series("x", [timedelta(hours=29)]))
    actual = [convert_series(column, "date", TableLocale(legacy=True))[0] for column in cells]
    assert actual == [datetime(1899, 12, 31, 9), datetime(1900, 1, 1, 5)]
