import json
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from netlet.data.writing import print_json_lines, write_table
from netlet.errors import InputError
from netlet.utils.log import forward_messages

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "＝1", "-1+cmd|' /C calc'!A0"]
SAFE_VALUES = ["+", "-", "-5", "+1.5e-3", "-1,234.50", "-5%", "a=b", "é", None]


def test_write_table_escapes_formulas_in_csv(tmp_path):
    messages = []
    frame = pl.DataFrame({"=name": FORMULAS + SAFE_VALUES}).with_columns(n=-1.5)
    with forward_messages(messages.append):
        write_table(frame, tmp_path / "out.csv")
    expected = {"'=name": ["'" + formula for formula in FORMULAS] + SAFE_VALUES, "n": [-1.5] * len(frame)}
    assert pl.read_csv(tmp_path / "out.csv").to_dict(as_series=False) == expected
    assert [message[:15] for message in messages] == ["escaped 10 cell"]


def test_write_table_escapes_categorical_values(capsys):
    write_table(pl.DataFrame({"a": ["=x"]}, {"a": pl.Categorical}), None)
    assert capsys.readouterr().out == "a\n'=x\n"


def test_write_table_logs_nothing_for_safe_values(capsys):
    messages = []
    with forward_messages(messages.append):
        write_table(pl.DataFrame({"a": ["-", "-5", "é"], "b": [1, None, 3]}), "-")
    assert (capsys.readouterr().out, messages) == ("a,b\n-,1\n-5,\né,3\n", [])


def test_write_table_does_not_escape_parquet(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS})
    with forward_messages(pytest.fail):
        write_table(frame, tmp_path / "out.PARQUET")
    assert pl.read_parquet(tmp_path / "out.PARQUET").equals(frame)


def test_write_table_uses_tab_separator_for_tsv(tmp_path):
    write_table(pl.DataFrame({"a": [1], "b": ["x,y"]}), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "a\tb\n1\tx,y\n"


def test_unsupported_suffix_raises_input_error_and_keeps_existing_file(tmp_path):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(pl.DataFrame({"a": [1]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_signed_labels_and_phone_numbers_are_not_escaped(capsys):
    texts = ["+ve", "-ve", "+4930123000", "+1 (555) 123-4567", "+49 30/123000 x12", "--", "+/-", "-5 kg"]
    texts += ["-inf", "- no answer", "-03:00", "-$5", "-1E5", "+très bien"]
    with forward_messages(pytest.fail):
        write_table(pl.DataFrame({"a": texts}), "-")
    assert capsys.readouterr().out.splitlines()[1:] == texts


def test_calls_references_and_program_links_are_escaped(capsys):
    texts = ["=A1", "@SUM(1)", "+cmd|' /C calc'!A0", "-2+3+cmd|x", "-$B$2", "+NOW()", "- A1:B2", "+ve\n=1"]
    write_table(pl.DataFrame({"a": texts}), "-")
    assert pl.read_csv(capsys.readouterr().out.encode())["a"].to_list() == ["'" + text for text in texts]


@pytest.mark.parametrize(
    ("column", "csv_text", "json_value"),
    [
        (pl.Series([timedelta(seconds=-90, microseconds=-7)]), "-PT1M30.000007S", "-PT90.000007S"),
        (pl.Series([b"\x00\xff"]), "00ff", "00ff"),
        (pl.Series([[1, None]]), "[1,null]", [1, None]),
        (pl.Series([[b"a"]]), '["61"]', ["61"]),
        (pl.Series([[1, 2]], dtype=pl.Array(pl.Int8, 2)), "[1,2]", [1, 2]),
        (pl.Series([[{"k": b"a", "n": 1}]]), '[{"k":"61","n":1}]', [{"k": "61", "n": 1}]),
        (
            pl.Series([{"k": b"a"}], dtype=pl.Map(pl.String, pl.Binary)),
            '[{"key":"k","value":"61"}]',
            [{"key": "k", "value": "61"}],
        ),
    ],
)
def test_durations_binary_and_nested_values_are_written_as_text(capsys, column, csv_text, json_value):
    frame = column.extend_constant(None, 1).to_frame("a").with_columns(n=1)
    with forward_messages(pytest.fail):
        write_table(frame, "-")
    assert pl.read_csv(capsys.readouterr().out.encode(), infer_schema=False)["a"].to_list() == [
        csv_text,
        None,
    ]
    print_json_lines([frame])
    assert [json.loads(line)["a"] for line in capsys.readouterr().out.splitlines()] == [json_value, None]


@pytest.mark.parametrize("frame_count", [1, 3])
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_failed_write_raises_input_error_and_keeps_existing_file(tmp_path, name, frame_count):
    resource = pytest.importorskip("resource")
    (path := tmp_path / name).write_text("old")
    frames = [pl.DataFrame({"a": pl.int_range(20_000, eager=True).hash()})] * frame_count
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match=rf"^cannot write .*{name}: File too large$"):
            write_table(frames, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("row_count", [1, 20_000])
@pytest.mark.parametrize("write", [write_table, print_json_lines])
def test_full_standard_output_raises_input_error(monkeypatch, write, row_count):
    with Path("/dev/full").open("w") as full_device, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full_device)
        with pytest.raises(InputError, match=r"^cannot write to standard output: No space left on device$"):
            write([pl.DataFrame({"a": range(row_count)})])
