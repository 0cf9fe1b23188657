import gzip
import io
import random
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from netlet.errors import InputError

FRAME = pl.DataFrame(
    {
        "n": [1, 2, None],
        "x": [0.1234567890123, 1e-12, 1234.5],
        "code": ["007", "012", None],
        "ok": [True, False, None],
        "day": [date(2025, 3, 4), None, date(2025, 1, 2)],
        "time": [datetime(2025, 3, 4, 5, 6, 7), datetime(2025, 3, 4), None],
    }
)


def write_to_bytes(write, *args, **options):
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


def write_workbook(file, margin=0, **sheets):
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy hh:mm"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(margin + i, margin, row)


ROWS = [FRAME.columns, *FRAME.rows()]
FILES = {
    "csv": write_to_bytes(FRAME.write_csv),
    "parquet": write_to_bytes(FRAME.write_parquet),
    "jsonl": write_to_bytes(FRAME.write_ndjson),
    "json": write_to_bytes(FRAME.write_json),
    "jsonl.gz": gzip.compress(write_to_bytes(FRAME.write_ndjson), mtime=0),
    "xlsx": write_to_bytes(write_workbook, data=ROWS),
    "xlsx with a title": write_to_bytes(write_workbook, margin=2, empty=[], data=[["Results"], [], *ROWS]),
}


@pytest.mark.parametrize("file_format", FILES)
def test_every_format_gives_the_same_table_for_any_file_extension(read_content, file_format):
    frame = read_content(FILES[file_format], name="table.dat")
    assert (frame.schema, frame.rows()) == (FRAME.schema, FRAME.rows())


def test_sheet_option_selects_by_name_or_index(read_content, logged_messages):
    data = write_to_bytes(write_workbook, First=[["a"], [1]], Second=[["b"], [2]])
    assert read_content(data).columns == ["a"]
    assert "'Second'; sheet=" in logged_messages[0]
    assert read_content(data, sheet="second").columns == read_content(data, sheet=2).columns == ["b"]
    with pytest.raises(InputError, match="no sheet 'Secnod'; did you mean 'Second'"):
        read_content(data, sheet="Secnod")


def test_single_column_cover_sheet_is_skipped(read_content):
    data = write_to_bytes(
        write_workbook, Cover=[["Sales"], ["2025"]], Data=[["a", "b"], [1, 2]], More=[["c", "d", "e"]] * 9
    )
    assert read_content(data).columns == ["a", "b"]


def test_workbook_text_cells_are_parsed_with_the_decimal_separator(read_content):
    assert read_content(write_to_bytes(write_workbook, data=[["a", "b"], ["2.056", "0,5"]])).rows() == [
        (2056, 0.5)
    ]
    mixed = write_to_bytes(write_workbook, data=[["a", "b", "c"], ["1,234", 1.234, "1.234"]])
    assert read_content(mixed, decimal="comma").rows() == [(1.234, 1.234, 1234)]


def test_json_nan_and_infinity_literals_are_parsed(read_content):
    text = '{"a": NaN, "b": "a \\"NaN\\""}\n{"a": -Infinity, "b": "Infinity pool"}\n{"a": 1.234}\n'
    assert read_content(text).rows() == [(None, 'a "NaN"'), (-np.inf, "Infinity pool"), (1.234, None)]


def test_invalid_value_in_a_late_workbook_row_raises(read_content):
    with pytest.raises(InputError, match="row 1501: 'oops'"):
        read_content(write_to_bytes(write_workbook, data=[["a"], *([i] for i in range(1500)), ["oops"]]))


def test_json_records_are_flattened_and_empty_records_are_kept(read_content, logged_messages):
    frame = read_content('{"a": {"b": 1}, "tags": ["x"]}\n{"a": {"b": 2.5}, "c": "1,5"}\n{}\n')
    assert frame.to_dict(as_series=False) == {"a.b": [1.0, 2.5, None], "c": [None, 1.5, None]}
    assert "dropped column 'tags'" in logged_messages[0]


def test_parquet_types_are_standardized(read_content):
    frame = pl.DataFrame({"a": [1], "b": [float("nan")], "c": ["x"], "__index_level_0__": [7]})
    result = read_content(
        write_to_bytes(frame.cast({"a": pl.UInt8, "b": pl.Float32, "c": pl.Categorical}).write_parquet)
    )
    assert (result.dtypes, result.rows()) == ([pl.Int64, pl.Float64, pl.Categorical], [(1, None, "x")])


def test_numpy_arrays_become_columns(read_content):
    X = np.array([[1.5, np.nan], [3, 4]], dtype=">f4")
    assert read_content(write_to_bytes(np.save, X)).to_dict(as_series=False) == {
        "column_1": [1.5, 3],
        "column_2": [None, 4],
    }
    assert read_content(write_to_bytes(np.save, np.arange(2))).columns == ["column_1"]
    assert read_content(write_to_bytes(np.savez_compressed, X=X, y=np.array(["a", "b"]))).columns == [
        "X_1",
        "X_2",
        "y",
    ]
    records = np.array([(1, b"a", "2025-03-04")], dtype=[("n", "i2"), ("s", "S1"), ("d", "M8[s]")])
    assert read_content(write_to_bytes(np.save, records)).to_dicts() == [
        {"n": 1, "s": "a", "d": date(2025, 3, 4)}
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (write_to_bytes(np.save, np.array([{}], dtype=object)), "allow_pickle"),
        (write_to_bytes(np.savez, a=np.ones(2), b=np.ones(3)), "'b' has 3 rows, and the first has 2"),
        (write_to_bytes(np.save, np.ones(2, complex)), "complex"),
        (b'{"a": 1}\n{"a": \n', "corrupt"),
        (b'[{"a": [1, 2]}]', "no column of scalar values"),
        (random.Random(0).randbytes(2000), "not text"),
    ],
    ids=["objects", "lengths", "complex", "json", "lists", "noise"],
)
def test_non_tabular_input_raises_input_error(read_content, data, message):
    with pytest.raises(InputError, match=message):
        read_content(data)


@pytest.mark.parametrize("file_format", ["parquet", "jsonl.gz", "xlsx"])
def test_truncated_file_raises_single_line_error(read_content, file_format):
    for length in range(20, len(FILES[file_format]), len(FILES[file_format]) // 7):
        with pytest.raises(InputError, match=r"^cannot read [^\n]+$"):
            read_content(FILES[file_format][:length])
