import pytest

from netlet.errors import InputError


@pytest.mark.parametrize(
    "text",
    ["5.1,3.5,setosa\n4.9,3,setosa\n", "1 2 3\n4 5 6\n", "red,round,big\nred,flat,big\n", ",,7\n1,2,3\n"],
)
def test_table_without_header_gets_positional_names(read_content, logged_messages, text):
    frame = read_content(text)
    assert (frame.columns, len(frame)) == (["column_1", "column_2", "column_3"], 2)
    assert "header=" in logged_messages[0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("colour,shape\nred,round\nred,flat\n", ["colour", "shape"]),
        ("country,2019,2020\nPeru,5,9\nChad,7,3\n", ["country", "2019", "2020"]),
        ("0,1,2\n0.5,1.5,7\n2.5,3,1\n", ["0", "1", "2"]),
        ("id,1,7\n3,4,5\n6,7,8\n", ["id", "1", "7"]),
        ("# x y\n1 2\n3 4\n", ["x", "y"]),
        ("a,,c\n1,2,3\n4,5,6\n", ["a", "column_2", "c"]),
        (",b\n0.5,2\n1.5,5\n", ["column_1", "b"]),
        ("Shape,,Size,\nkind,colour,w,h\nx,y,1,2\nz,y,3,4\n", ["kind", "colour", "w", "h"]),
        (' a ,"b\nc",x,X\n1,2,3,4\n5,6,7,8\n', ["a", "b c", "x", "X"]),
    ],
)
def test_header_row_is_detected(read_content, text, names):
    frame = read_content(text)
    assert (frame.columns, len(frame)) == (names, 2)


def test_title_above_a_sparse_column_is_skipped(read_content):
    assert read_content("Survey,\n,\na,b\n1,x\n2,\n3,\n4,\n5,\n").columns == ["a", "b"]


def test_header_and_skip_rows_override_detection(read_content):
    assert read_content("5,3\n1,2\n", header="yes").columns == ["5", "3"]
    assert len(read_content("a,b\nc,d\n", header=False)) == 2
    assert read_content("one,two\na,b\n1,2\n", skip_rows=1).to_dicts() == [{"a": 1, "b": 2}]


def test_interior_empty_row_is_kept_only_at_prediction(read_content):
    text = "a,b\n1,2\n,\n\n3,4\n,\n"
    assert read_content(text)["a"].to_list() == [1, 3]
    assert read_content(text, types={"a": "number"})["a"].to_list() == [1, None, 3, None]
    assert read_content("a\n1\n\n3\n", types={"a": "number"})["a"].to_list() == [1, None, 3]


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("a,b\n1,2\n,\n", 2),
        ("a,b\n1,2\n,\n\n", 2),
        ("a,b\n,\n1,2\n,\n,\n", 4),
        ('a\n1\n""\n', 2),
        ("a\n1\n\n", 1),
        ("a,b\n1,2\n,\n,\n", 1),
        (",a,b\n,1,2\n,,\n", 1),
    ],
)
def test_trailing_empty_rows_are_kept_at_prediction_unless_they_are_a_margin(
    read_content, logged_messages, text, row_count
):
    assert len(read_content(text, types={"a": "number"})) == row_count
    assert len(logged_messages) == (row_count == 1)


def test_category_named_total_is_kept(read_content):
    assert len(read_content("kind,n\nTotal,1\nPartial,2\nTotal,3\n")) == 3
    assert len(read_content("name,n\nLee,1\nWong,2\nSum,7\n", types={"n": "number"})) == 3


@pytest.mark.parametrize(
    ("text", "message"), [("", "no table"), ("\n,,\n", "no table"), ("a,b\n", "no rows")]
)
def test_file_without_data_rows_raises(read_content, text, message):
    with pytest.raises(InputError, match=rf"cannot read .*table\.csv: .*{message}"):
        read_content(text)
