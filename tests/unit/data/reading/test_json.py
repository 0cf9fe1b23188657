"""JSON tables are read in every common shape, with exact values."""

import json
from datetime import date

import pandas as pd
import polars as pl
import pytest

from netlet.data.reading import Pieces, read_table
from netlet.errors import InputError

FRAME = pd.DataFrame({"x": [1.125, None, 3.5], "n": [1, 2, 3], "word": ["a", "b", "c"]})
EXPECTED = {"x": [1.125, None, 3.5], "n": [1, 2, 3], "word": ["a", "b", "c"]}
RECORDS = json.loads(FRAME.to_json(orient="records"))


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("index", [[0, 1, 2], [12, 5, 40], ["p", "q", "r"]])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_pandas_orient_gives_the_same_table(read_content, orient, index, indent):
    text = FRAME.set_axis(index).to_json(orient=orient, indent=indent)
    assert read_content(text).to_dict(as_series=False) == EXPECTED


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize(
    ("orient", "date_format"), [("columns", "epoch"), ("index", "iso"), ("split", "epoch"), ("table", "iso")]
)
def test_date_index_becomes_a_column(read_content, orient, date_format):
    text = FRAME.set_axis(pd.date_range("2025-03-04", periods=3)).to_json(
        orient=orient, date_format=date_format
    )
    assert read_content(text)["index"].to_list() == [date(2025, 3, day) for day in (4, 5, 6)]


@pytest.mark.parametrize(
    "document",
    [
        {"data": RECORDS},
        {"count": 3, "next": None, "customers": RECORDS, "tags": ["a"]},
        {"response": {"meta": {"page": 1}, "items": RECORDS}},
        {"errors": [{"code": 1}], "data": RECORDS},
        {"data": EXPECTED},
        EXPECTED,
        [list(EXPECTED), *(list(record.values()) for record in RECORDS)],
        {"values": [list(EXPECTED), *(list(record.values()) for record in RECORDS)]},
    ],
)
@pytest.mark.parametrize("types", [None, {"x": "number", "n": "number"}])
def test_wrapped_table_is_found(read_content, document, types):
    assert read_content(json.dumps(document), types=types).to_dict(as_series=False) == EXPECTED


def test_several_tables_need_json_path(read_content):
    text = json.dumps({"sets": {"train": RECORDS, "test": RECORDS[:1]}})
    with pytest.raises(InputError, match=r"2 tables \('sets.train'.*json_path="):
        read_content(text)
    assert read_content(text, json_path="sets.test").height == 1


@pytest.mark.parametrize("wrapper", ["%s", '{"data": %s}'])
def test_ambiguous_orient_needs_json_orient(read_content, wrapper):
    text = wrapper % '{"a": {"p": 1, "q": 2}, "b": {"p": 3, "q": 4}}'
    with pytest.raises(InputError, match="json_orient='columns'"):
        read_content(text)
    assert read_content(text, json_orient="index").to_dict(as_series=False) == {"p": [1, 3], "q": [2, 4]}
    assert read_content(text, types={"a": "number"}).to_dict(as_series=False) == {"a": [1, 2], "b": [3, 4]}


def test_single_record_is_not_treated_as_a_wrapper(read_content, tmp_path):
    text = '{"n": 1, "user": {"age": 30}, "items": [{"sku": 5}, {"sku": 6}], "flags": [true]}'
    assert read_content(text, types={"n": "number", "user.age": "number"})["user.age"].to_list() == [30]
    (tmp_path / "second.json").write_text(text)
    assert read_table(tmp_path).rows() == [(1, 30), (1, 30)]


def test_values_keep_their_types(read_content):
    records = [
        {"price": 1.125, "count": 2**62 + 1, "key": 2**64 + 1, "huge": 10**45 + 1, "extra": {"a": 1}},
        {"price": "10,5", "count": 1, "key": 2**64 + 2, "huge": "x", "extra": "none given"},
    ]
    frame = read_content("\n".join(map(json.dumps, records)), text=["key", "huge"])
    assert frame.rows() == [
        (1.125, 2**62 + 1, str(2**64 + 1), str(10**45 + 1), None, 1),
        (10.5, 1, str(2**64 + 2), "x", "none given", None),
    ]


def test_arrays_are_kept_as_lists_at_prediction(read_content):
    text = '{"n": 1, "tags": [1, 2]}\n{"n": 2}\n{"n": 3, "tags": []}\n{"n": 4, "tags": [3]}'
    assert read_content(text, types={"n": "number"})["tags"].to_list() == [[1, 2], None, [], [3]]


def test_syntax_error_names_its_line(read_content):
    with pytest.raises(InputError, match="line 4"):
        read_content('{"a": 1}\n{"a": 2}\n\n{"a": }\n')


@pytest.mark.parametrize("indent", [None, 1])
def test_large_document_is_read_when_streaming(tmp_path, indent):
    (path := tmp_path / "table.json").write_text(json.dumps({"data": RECORDS * 500}, indent=indent))
    assert pl.concat(Pieces(path, 20_000)).equals(read_table(path))
