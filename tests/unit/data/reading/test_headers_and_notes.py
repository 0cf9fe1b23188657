"""Headers of several rows, and notes under the table."""

import csv
import io
import random

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from netlet.data.reading import Pieces
from netlet.errors import InputError

BODY = "x,1,2.5,30\ny,4,5.5,60\nz,7,8.5,91\n"
NAMES = ["id", "a", "b", "y"]


def convert_to_workbook(text):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_numbers": True}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(csv.reader(text.splitlines())):
            sheet.write_row(index, 0, row)
    return file.getvalue()


@pytest.mark.parametrize("convert", [str, convert_to_workbook])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,a,b,y\n,mm,kg,USD\n", NAMES),
        ("id,a,b,y\nunit,m/s²,°C,%\n", NAMES),
        ("id,a,b,y\n-,[furlong],(count),-\n", NAMES),
        ("id,a,b,y\n,mm,mm,mm\n", NAMES),
        ("id,a,b,y\n,,kg,\n", NAMES),
        ("Survey,,,\n\nid,a,b,y\n,mm,kg,USD\n\n", NAMES),
        ("Key,Size,Size,Result\nid,a,b,y\n", NAMES),
        ("Key,Size,,Result\nid,a,b,y\n", NAMES),
        ("id,Size,,y\n,a,b,\n", NAMES),
        ("id,Size,,Result\n,a,b,y\n", NAMES),
        (",Size,Size,Result\nid,a,b,y\n,mm,kg,USD\n", NAMES),
        ("id,Before,,After\n,min,max,min\n", ["id", "Before.min", "Before.max", "After.min"]),
        (",Sales,Sales,Cost\nid,2023,2024,2023\n", ["id", "Sales.2023", "Sales.2024", "Cost.2023"]),
        ("id,mass,mass,y\n,kg,lb,USD\n", ["id", "mass.kg", "mass.lb", "y.USD"]),
    ],
)
def test_header_rows_are_combined(read_content, logged_messages, convert, header, names):
    for types in (None, dict.fromkeys(names[1:], "number")):
        frame = read_content(convert(header + BODY), types=types)
        assert (frame.columns, frame[:, -1].to_list()) == (names, [30, 60, 91])
        assert any("header_rows=" in notice or "skip_rows=" in notice for notice in logged_messages)


@pytest.mark.parametrize("level_names", [None, ["group", "field"]])
@pytest.mark.parametrize("index_name", [None, "key"])
def test_pandas_multi_index_csv_is_read(read_content, level_names, index_name):
    columns = pd.MultiIndex.from_product([["A", "B"], ["x", "y"]], names=level_names)
    frame = pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 9]], pd.RangeIndex(2, name=index_name), columns)
    assert read_content(frame.to_csv())["A.x", "A.y", "B.x", "B.y"].rows() == [(1, 2, 3, 4), (5, 6, 7, 9)]
    assert read_content(frame.to_csv(), types={"('B', 'y')": "number"})["('B', 'y')"].to_list() == [4, 9]


@pytest.mark.parametrize("level_names", [None, ["group", "field"]])
def test_pandas_csv_with_two_index_levels_is_read(read_content, level_names):
    columns = pd.MultiIndex.from_product([["A", "B"], ["x", "y"]], names=level_names)
    index = pd.MultiIndex.from_tuples([("N", "u"), ("N", "v")], names=["region", "shop"])
    frame = read_content(pd.DataFrame([[1, 2, 3, 4], [5, 6, 7, 9]], index, columns).to_csv())
    assert frame["region", "shop", "B.y"].rows() == [("N", "u", 4), ("N", "v", 9)]


def test_model_names_select_how_header_rows_are_combined(read_content):
    assert read_content("id,A,A\n,x,y\nk,1,2\n", types={"A.y": "number"})["A.y"].to_list() == [2]


def test_ambiguous_second_header_row_is_rejected_with_the_options(read_content):
    text = "id,a,b,y\nName,First size,Second size,Outcome\n" + BODY
    with pytest.raises(InputError, match=r"'Name'.*second header row.*header_rows=2.*skip_rows="):
        read_content(text)
    assert read_content(text, header_rows=2).columns == NAMES
    assert read_content(text, skip_rows=1).columns == ["Name", "First size", "Second size", "Outcome"]
    assert read_content(text, header_rows=1, number=NAMES[1:])["a"].to_list() == [None, 1, 4, 7]


def test_header_rows_applies_to_a_table_of_text(read_content):
    assert read_content("A,A\nx,y\nred,big\n", header_rows=2).to_dicts() == [{"x": "red", "y": "big"}]


@pytest.mark.parametrize("first_row", ["w,NA,NA,NA", "w,,,", "w,?,-,unknown"])
def test_first_row_of_missing_values_is_data(read_content, logged_messages, first_row):
    assert (len(read_content(f"id,a,b,y\n{first_row}\n{BODY}")), logged_messages) == (4, [])


@pytest.mark.parametrize("options", [{"header_rows": 0}, {"header_rows": 9}, {"footer_rows": "x"}])
def test_invalid_row_count_is_rejected(read_content, options):
    with pytest.raises(InputError, match=r"(head|foot)er_rows="):
        read_content("id,a,b,y\n" + BODY, **options)


NOTES = [
    "Checked,,,\n,by the stores team,,\n,,in March,\n",
    "Source: a survey,,,\n",
    "Source: a survey\n",
    "Source: ONS, 2024\n* provisional\n",
    "Note: sizes, masses, prices, and so on, are rounded\n",
    "All figures are provisional\n",
    ",,,\nCompiled by,Ann,,\n",
    "Exported:,2025-03-04,,\n,,,\n",
    "\n(3 rows affected)\n",
]


@pytest.mark.parametrize("convert", [str, convert_to_workbook])
@pytest.mark.parametrize("notes", NOTES)
def test_notes_are_skipped(read_content, logged_messages, convert, notes):
    for types in (None, {"a": "number"}):
        assert read_content(convert("id,a,b,y\n" + BODY + notes), types=types)["a"].to_list() == [1, 4, 7]
    assert sum("skipped the note" in notice for notice in logged_messages) == 2


@pytest.mark.parametrize("notes", NOTES)
def test_notes_are_skipped_when_streamed(tmp_path, notes):
    (path := tmp_path / "t.csv").write_text("id,a,b,y\n" + BODY * 300 + notes)
    assert pl.concat(Pieces(path, 40_000))["a"].to_list() == [1, 4, 7] * 300


@pytest.mark.parametrize(
    "last_rows", ["w,,,\n", "w,,,\nv,,,\n", ",5,,\n", "w,NA,,\n", "x,,,\n\nSource: us\n"]
)
def test_last_rows_with_missing_values_are_kept(read_content, last_rows):
    for types in (None, {"a": "number"}):
        assert len(read_content("id,a,b,y\n" + BODY + last_rows, types=types)) == 3 + last_rows.count(",\n")


def test_sentences_of_a_text_column_are_kept(read_content):
    text = "message,label\nSee you at six,\nNote: this one is a much longer message than the first,\n"
    assert len(read_content(text, types={"message": "text"})) == 2


@pytest.mark.parametrize("last_row", ["w,1", "w"])
def test_truncated_last_row_is_rejected_unless_it_is_declared_a_footer(read_content, last_row):
    with pytest.raises(InputError, match=r"line 5 has \d field.*footer_rows="):
        read_content("id,a,b,y\n" + BODY + last_row)
    assert len(read_content("id,a,b,y\n" + BODY + last_row, footer_rows=1)) == 3


def make_random_text(rng):
    cells = [
        "",
        "",
        "1",
        "2",
        "3",
        "0",
        "2023",
        "2024",
        "-1.5",
        "1e308",
        "inf",
        "nan",
        "NA",
        "a",
        "a",
        "b",
        "mm",
    ]
    cells += [
        "Total",
        "mean",
        "max",
        "std",
        "Source: x",
        "by the stores team",
        '"',
        '" x"',
        " ",
        "2024-01-05",
    ]
    width, delimiter = rng.randint(1, 5), rng.choice(",,;\t")
    pools = [cells[:8], cells[2:6], cells[12:], cells, [""]]
    rows = [
        rng.choices(rng.choice(pools), k=width if rng.random() < 0.95 else rng.randint(0, 7))
        for _ in range(rng.randint(1, 14))
    ]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def test_random_layout_gives_a_table_or_an_input_error(read_content):
    rng, table_count = random.Random(0), 0
    for _ in range(200):
        options = rng.choice([{}, {}, {"header_rows": 2}, {"footer_rows": 1}, {"types": {"a": "number"}}])
        try:
            table_count += isinstance(read_content(make_random_text(rng), **options), pl.DataFrame)
        except InputError as error:
            assert "\n" not in str(error)  # noqa: PT017
    assert table_count > 20


@pytest.mark.parametrize("first_rows", ["Al,1\n", "Al,1\nBo,2\nCy,3\nDi,4\nEd,5\n"])
def test_last_row_with_long_name_and_missing_value_is_data(read_content, first_rows):
    assert read_content(f"name,score\n{first_rows}Mary Ann Lee,\n").row(-1) == ("Mary Ann Lee", None)
