"""A chunked read gives the same values, messages and errors as a full read."""

import csv
import gzip
import io
import json
import random
import re
import sys

import polars as pl
import pytest

from netlet.data.reading import Pieces, Revised, TableLocale, find_input_files, read_table
from netlet.errors import InputError

ROW_COUNT, PIECE_BYTES = 1200, 60_000  # about six chunks


def make_csv(get_value, delimiter=",", footer=""):
    rows = (f"{i}{delimiter}{get_value(i)}{delimiter}w{i % 3}\n" for i in range(ROW_COUNT))
    return delimiter.join("nxw") + "\n" + "".join(rows) + footer


def make_csv_with_late_value(default_value, late_value, start=850, end=851):
    """Return a CSV with `late_value` in rows `start` to `end`. The reader does not sample the default row."""
    return make_csv(lambda i: late_value if start <= i < end else default_value)


def collect_frames(reader):
    """Return the frames of a complete pass, and whether `Revised` forced a second pass."""
    try:
        return list(reader), False
    except Revised:
        return list(reader), True


def compare_with_full_read(path, **options):
    """Return whether the chunked read raised `Revised`, or None if both reads raised `InputError`."""
    expected_messages, messages = [], []
    reader = Pieces(path, PIECE_BYTES, notify=messages.append, **options)
    try:
        expected = read_table(path, notify=expected_messages.append, **options)
    except InputError as error:
        with pytest.raises(InputError, match=f"^{re.escape(str(error))}$"):
            collect_frames(reader)
        return None
    first_pass, is_revised = collect_frames(reader)
    assert len(first_pass) > 2
    assert pl.concat(first_pass, how="vertical_relaxed").equals(expected)
    second_pass = pl.concat(list(reader))
    assert (second_pass.schema, second_pass.rows()) == (expected.schema, expected.rows())
    assert sorted(messages) == sorted(expected_messages)
    return is_revised


CSV_CASES = {
    "clean": (make_csv(lambda i: i / 8), False),
    "one float": (make_csv_with_late_value(1, 1.5), False),
    "one NA": (make_csv_with_late_value(1.5, "NA"), False),
    "leading missing values": (make_csv(lambda i: i if i > 900 else ""), False),
    "trailing zero-padded codes": (make_csv(lambda i: "007" if i > 900 else 7), False),
    "trailing decimal commas": (make_csv(lambda i: "1.234,5" if i > 900 else "1.234", ";"), False),
    "thousands separator resolved late": (make_csv_with_late_value('"1,234"', '"1,234.5"'), False),
    "date order resolved late": (make_csv_with_late_value("03/04/2025", "03/25/2025"), False),
    "one time": (make_csv_with_late_value("2025-01-01", "2025-01-01 10:00"), False),
    "yes and no": (make_csv(lambda i: ["yes", "no"][i % 2]), False),
    "times of day": (make_csv(lambda i: f"{i % 24}:30"), False),
    "one 45:30": (make_csv_with_late_value("12:30", "45:30"), True),
    "units": (make_csv_with_late_value("$5", "€6"), False),
    "title and total": ("Sales\n\n" + make_csv(lambda i: 2, footer=f"Total,{2 * ROW_COUNT},\n"), False),
    "notes": (make_csv(str, footer=",,\n\nSource: us\n"), False),
    "row names": (make_csv(str)[1:], False),
    "no header": (make_csv(str).partition("\n")[2], False),
    "empty rows": (make_csv(str).replace("w1\n", "w1\n,,\n\n"), False),
    "CR line ends": (make_csv(str).replace("\n", "\r"), False),
    "spaces": (make_csv(lambda i: f'  "a b{i % 4}"', " "), False),
    "one non-missing value": (make_csv_with_late_value("", 5), True),
    "one code": (make_csv_with_late_value(7, "007"), True),
    "one non-boolean value": (make_csv_with_late_value("yes", "maybe"), True),
    "ones, then yes": (make_csv_with_late_value(1, "yes"), True),
    "dots, then commas": (make_csv_with_late_value("1.234", '"1.234,5"'), True),
    "NA is a code": (make_csv(lambda i: f"A{chr(65 + i % 9)}" if 850 < i < 870 else "NA"), True),
    "an unnamed column": (make_csv(str).replace("\n", ",\n").replace("850,w1,", "850,w1,z"), True),
    "invalid integer": (make_csv_with_late_value(5, "5O"), None),
    "invalid float": (make_csv_with_late_value(1.5, '"1,5"'), None),
    "ambiguous": (make_csv(lambda i: "03/04/2025"), None),
    "a long row": (make_csv_with_late_value(1, "1,1"), None),
    "unmatched quote": (make_csv_with_late_value("a", '"b'), None),
}


@pytest.mark.parametrize("name", CSV_CASES)
def test_column_type_is_inferred_from_all_rows(tmp_path, name):
    text, is_revised = CSV_CASES[name]
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    assert compare_with_full_read(path) is is_revised


OPTION_CASES = {  # the text, the options, and the expected row count, dtype and null count of column x
    "leading text": (make_csv(lambda i: "<LOD" if i < 300 else i), {}, (1200, pl.String, 0)),
    "number option": (
        make_csv(lambda i: "<LOD" if i % 300 == 0 else i),
        {"number": "x"},
        (1200, pl.Int64, 4),
    ),
    "ragged option": (
        make_csv(lambda i: "1,1" if i % 300 == 299 else 1),
        {"ragged": True},
        (1200, pl.Int64, 0),
    ),
    "date order resolved late": (
        make_csv_with_late_value("03/04/2025", "25/03/2025"),
        {"types": {"x": "date", "n": "text"}},
        (1200, pl.Date, 0),
    ),
    "total row": (
        make_csv(lambda i: 2, footer=f"Total,{2 * ROW_COUNT},\n"),
        {"types": {"x": "number"}},
        (1200, pl.Int64, 0),
    ),
    "data row named Total": (
        make_csv(lambda i: 2, footer="Total,5,\n"),
        {"types": {"x": "number"}},
        (1201, pl.Int64, 0),
    ),
    "blank lines": (
        "x\n" + "1\n\n\n" * ROW_COUNT + "1\n",
        {"types": {"x": "number"}},
        (3601, pl.Int64, 2400),
    ),
    "labels": (make_csv(lambda i: ["yes", "no"][i % 2]), {"labels": ["X"]}, (1200, pl.String, 0)),
}


@pytest.mark.parametrize("name", OPTION_CASES)
def test_chunked_read_matches_full_read_with_options_and_types(tmp_path, name):
    text, options, expected = OPTION_CASES[name]
    (path := tmp_path / "t.csv").write_text(text)
    assert compare_with_full_read(path, **options) is False
    column = read_table(path, **options)["x"]
    assert (len(column), column.dtype, column.null_count()) == expected


def test_late_invalid_number_at_prediction_raises_in_chunked_and_full_reads(tmp_path):
    (path := tmp_path / "t.csv").write_text(make_csv_with_late_value(5, "5O"))
    assert compare_with_full_read(path, types={"X": "number"}) is None
    with pytest.raises(InputError, match="row 851: '5O' is not a number"):
        read_table(path, types={"X": "number"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "cp932"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_chunked_read_decodes_late_non_ascii_text(tmp_path, encoding, compress):
    word = "東京は晴れ、大阪では雨が降るでしょう" if encoding == "cp932" else "café crème"
    (path := tmp_path / "t").write_bytes(
        compress(make_csv_with_late_value("tea", word, 700, 1200).encode(encoding))
    )
    assert compare_with_full_read(path) is False
    assert read_table(path)["x"][-1] == word


@pytest.mark.parametrize("seed", range(6))
def test_chunk_boundary_is_never_inside_a_quoted_field(tmp_path, seed):
    rng, text = random.Random(seed), io.StringIO()
    values = [
        "w" + "".join(rng.choices('a",\n ', k=rng.randrange(30))) + rng.choice('z"') for _ in range(ROW_COUNT)
    ]
    for i, value in enumerate(values):
        if seed % 2 and i % 50 == 49:  # an inch mark does not open a quoted field
            values[i] = '5" pipe'
            text.write(f"{i},{values[i]}\n")
        else:
            csv.writer(text, lineterminator="\r\n" if seed > 3 else "\n").writerow([i, value])
    (path := tmp_path / "t.csv").write_bytes(b"n,x\n" + text.getvalue().encode())
    assert pl.concat(Pieces(path, PIECE_BYTES, delimiter=","))["x"].to_list() == values


FRAME = pl.DataFrame(
    {"n": range(ROW_COUNT), "x": [None] * 700 + ["1.5"] * 500, "r": [{"a": "u", "b": 1.5}] * ROW_COUNT},
)


@pytest.mark.parametrize("row_group_size", [7, 300, ROW_COUNT])
def test_chunked_parquet_matches_full_read(tmp_path, row_group_size):
    FRAME.write_parquet(path := tmp_path / "t [1].parquet", row_group_size=row_group_size)
    assert compare_with_full_read(path) is not None
    (compressed_path := tmp_path / "t.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert pl.concat(collect_frames(Pieces(compressed_path, 20_000))[0]).equals(read_table(path))


def test_late_json_field_revises_schema_unless_types_are_set(tmp_path):
    lines = (json.dumps({"n": i} | ({"x": 1.5} if i == 850 else {})) + "\n" for i in range(ROW_COUNT))
    (path := tmp_path / "t.jsonl").write_text("".join(lines))
    assert compare_with_full_read(path) is True
    assert compare_with_full_read(path, types={"x": "number"}) is False


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(make_csv(str).encode())))
    reader = Pieces("-", PIECE_BYTES)
    assert len(list(reader)) > 2
    assert pl.concat(reader)["x"].to_list() == list(range(ROW_COUNT))


def write_files(directory, files):
    for name, content in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_text(content)
    return directory


def test_input_files_are_listed_in_natural_order(tmp_path):
    names = ["p2.csv", "p10.csv", "sub/[a].csv"]
    write_files(
        tmp_path, dict.fromkeys([*names, "_SUCCESS", ".p2.crc", "p2.crc", ".git/x.csv", "_tmp/y.csv"], "")
    )
    paths = [tmp_path / name for name in names]
    assert (
        find_input_files(tmp_path)
        == find_input_files(tmp_path / "**" / "*.csv")
        == find_input_files(tmp_path / "*")
        == paths
    )
    assert find_input_files(tmp_path / "p*") == paths[:2]
    assert find_input_files(paths[2]) == paths[2:]
    with pytest.raises(InputError, match=r"\*\.tsv: no file has that name or pattern"):
        find_input_files(tmp_path / "*.tsv")


def test_files_of_mixed_formats_are_concatenated(tmp_path, logged_messages):
    empty = pl.DataFrame(schema={"a": pl.String, "b": pl.String})
    files = {
        "0.csv": "",
        "1.csv": "a,b\n",
        "2.csv": "Title\na,b\n1,7\n",
        "3.parquet": empty,
        "4.csv": "Title\nB ,a\n007,2.5\n",
        "5.parquet": pl.DataFrame({"b": [8], "a": [3]}),
    }
    write_files(tmp_path, files)
    expected = [(1.0, "7"), (2.5, "007"), (3.0, "8")]
    assert read_table(tmp_path, notify=logged_messages.append).rows() == expected
    assert len(logged_messages) == 1
    assert [frame.rows() for frame in collect_frames(Pieces(tmp_path, PIECE_BYTES))[0]] == [
        [row] for row in expected
    ]


def test_hive_partition_directories_become_columns(tmp_path):
    names = ["year=2025/town=S%C3%A8te/a.csv", "year=2026/town=__HIVE_DEFAULT_PARTITION__/a.csv"]
    write_files(tmp_path, dict.fromkeys(names, "a,b\n1,2\n"))
    assert read_table(tmp_path).rows() == [(1, 2, 2025, "Sète"), (1, 2, 2026, None)]
    assert read_table(tmp_path / names[0]).columns == ["a", "b"]
    assert read_table(tmp_path / "year=2025", types={"year": "number"})["year"].to_list() == [2025]


@pytest.mark.parametrize(
    ("second_file", "message"),
    [
        ("a,c\n1,2\n", r"read .*2\.csv: its columns differ from those of .*1\.csv: it lacks 'b' and has 'c'"),
        ("a;b\n1.000;2\n", r"read .*2\.csv: .*one by semicolons.*decimal="),
        ("a,b\n1,2\n1,x\n", r"column 'b', row 2 of .*2\.csv: 'x' is not a number"),
        ("a,b\n1,2\n1,2,3\n1,2\n", r"read .*2\.csv: line 3 has 3 field"),
    ],
)
def test_error_names_the_inconsistent_file(tmp_path, second_file, message):
    with pytest.raises(InputError, match=message):
        list(Pieces(write_files(tmp_path, {"1.csv": "a,b\n1,2\n3,4\n", "2.csv": second_file}), PIECE_BYTES))


def test_files_without_rows_raise_only_in_training(tmp_path):
    write_files(tmp_path, {"1.csv": "", "2.csv": "a,b\n"})
    with pytest.raises(InputError, match="no rows of data"):
        list(Pieces(tmp_path, PIECE_BYTES))
    assert list(Pieces(tmp_path, PIECE_BYTES, types={"a": "number"})) == []
    assert read_table(tmp_path, types={"a": "number"}).shape == (0, 2)


def test_table_bytes_estimates_the_decompressed_size(tmp_path):
    text = make_csv(lambda i: i / 8).encode()
    (tmp_path / "t.csv").write_bytes(text)
    (tmp_path / "t.gz").write_bytes(gzip.compress(text))
    (frame := read_table(tmp_path / "t.csv")).write_parquet(tmp_path / "t.parquet")
    estimates = [Pieces(path, None).table_bytes for path in find_input_files(tmp_path)]
    assert all(1 < estimate / frame.estimated_size() < 8 for estimate in estimates)
    assert Pieces(tmp_path, None).table_bytes == sum(estimates)


def test_points_are_thousands_separators_if_later_rows_have_decimal_commas(tmp_path):
    (path := tmp_path / "t.tsv").write_text(
        make_csv(lambda i: "1.250" if i < ROW_COUNT / 2 else "1.250,5", "\t")
    )
    frames, _ = collect_frames(Pieces(path, PIECE_BYTES))
    assert set(pl.concat(frames, how="vertical_relaxed")["x"]) == {1250, 1250.5}


def test_training_column_may_be_null_in_every_json_record(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"n": 1, "X": null}\n' * 5000)
    frames, _ = collect_frames(Pieces(path, PIECE_BYTES, types={"n": "number", "x": "number"}))
    assert pl.concat(frames)["x"].null_count() == 5000


@pytest.mark.parametrize("piece_bytes", [None, 10**7])
def test_large_table_uses_the_training_decimal_separator(tmp_path, piece_bytes):
    (path := tmp_path / "t.csv").write_text("version;X\n" + "1.2;5.000\n" * 500_000)
    reader = Pieces(path, piece_bytes, types={"x": "number"}, style=TableLocale("comma", delimiter=";"))
    assert pl.concat(reader)["x"].unique().to_list() == [5000]
