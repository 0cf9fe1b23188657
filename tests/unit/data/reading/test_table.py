import io
import subprocess
import sys

import pytest

from netlet.data.reading import find_column, read_table
from netlet.errors import InputError


def test_types_override_inference(read_content):
    text = " CODE ,land,Grade,n,when,x,x\n007,NA,1,007,03/04/2025,1O,2\n"
    types = {"code": "text", "land": "text", "grade": "text", "n": "number", "absent": "date"}
    assert read_content(text, types=types).to_dicts() == [
        {"code": "007", "land": "NA", "grade": "1", "n": 7, "when": "03/04/2025", "x": "1O", "x_2": "2"}
    ]


def test_invalid_number_at_prediction_raises_with_its_location(read_content):
    with pytest.raises(InputError, match=r"column 'a', row 2: 'x' is not a number.*number='a'"):
        read_content("a\n1\nx\n", types={"a": "number"})
    assert read_content("a\n1\nx\n", types={"a": "number"}, number="a")["a"].to_list() == [1, None]


def test_training_names_determine_the_header(read_content):
    assert read_content("7,3\n1,2\n", types={"7": "number", "3": "number"}).rows() == [(1, 2)]
    assert read_content(",red\n", types={"column_1": "number", "column_2": "text"}).rows() == [(None, "red")]
    assert read_content("full name\nJo Bo\n", types={"full name": "text"}).rows() == [("Jo Bo",)]
    assert read_content("a,b\n", types={"a": "number"}).shape == (0, 2)


def test_label_columns_are_not_converted_to_booleans(read_content):
    assert read_content("a,b,c\nyes,yes,1\nno,no,NA\n", labels=["B", "c"]).rows() == [
        (True, "yes", 1),
        (False, "no", None),
    ]


def test_duplicate_names_raise_unless_rename_duplicates_is_set(read_content):
    text = "a,a ,a_2\n1,2,3\n"
    for types in (None, {"A": "number"}):
        with pytest.raises(InputError, match=r"two columns are named 'a'.*rename_duplicates="):
            read_content(text, types=types)
    assert read_content(text, rename_duplicates=True).to_dicts() == [{"a": 1, "a_3": 2, "a_2": 3}]


def test_find_column_ignores_case_and_suggests_similar_names():
    assert find_column("x", ["X", "x"]) == "x"
    assert find_column(" body  MASS", ["Body mass"]) == "Body mass"
    with pytest.raises(InputError, match="no column 'speceis'; did you mean 'Species'"):
        find_column("speceis", ["Species", "island"])
    with pytest.raises(InputError, match="the columns are 'a', 'b'"):
        find_column("weight", ["a", "b"])
    with pytest.raises(InputError, match="could be 'Ab' or 'AB'"):
        find_column("ab", ["Ab", "AB"])


def test_brackets_and_asterisks_in_names_are_literal(read_content):
    frame = read_content("a*,^b,padded,count\n1,x,2,u\n", name="données [1]*.csv")
    assert frame.to_dicts() == [{"a*": 1, "^b": "x", "padded": 2, "count": "u"}]


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_polars_selector_as_column_name_raises_in_training(read_content, name):
    text = f"{name},b\nx,1\n"
    with pytest.raises(InputError, match="regular expression in Polars; rename it"):
        read_content(text)
    assert read_content(text, types={"b": "number"}).rows() == [("x", 1)]


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("a;b\n1,5;é\n".encode("utf-16"))))
    assert read_table("-").rows() == [(1.5, "é")]


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "No such file"), ("", "has no files")])
def test_missing_file_or_empty_directory_raises(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"cannot read .*({cause})"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"decimal": ","}, "decimal= must be one of 'point', 'comma', got ','"),
        ({"skip_rows": "two"}, "skip_rows= must be an integer >= 0, got 'two'"),
        ({"text": "c"}, "no column 'c'"),
        ({"sheet": "1"}, "not a workbook"),
    ],
)
def test_invalid_option_raises(read_content, option, message):
    with pytest.raises(InputError, match=message):
        read_content("a,b\n1,2\n", **option)


def test_column_count_over_the_limit_raises(read_content):
    with pytest.raises(InputError, match="100,001 columns"):
        read_content("a," * 100_000 + "a\n" + "1," * 100_000 + "1\n")


def test_reading_csv_imports_no_large_library(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,x\nNA,y\n")
    code = "import sys, netlet.data.reading as r; r.read_table(sys.argv[1]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "t.csv"], text=True)
    assert not {"pandas", "sklearn", "numba", "fastexcel"} & set(output.split())
