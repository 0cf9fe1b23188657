"""`--keep` copies input values to the output without parsing them."""

import csv
import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netlet as package

TEXT_COLUMNS = {
    "phone": ["+4930123000", "+1 (555) 123-4567"],
    "sku": ["1E5", "007"],
    "note": ["NA", "  padded "],
    "x": ["1.50", "+2E0"],  # x, flag and day are also inputs
    "flag": ["YES", "no"],
    "day": ["25 March 2025", "26 March 2025"],
}
TYPED_FRAME = pl.DataFrame(
    {
        "x": pl.Series([Decimal("1.50")]),
        "flag": [True],
        "day": [date(2025, 3, 25)],
        "key": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "serial": [Decimal("123456789012345678.10")],
        "wait": [timedelta(minutes=90)],
        "clock": [time(1, 2, 3)],
        "at": pl.Series([datetime(2025, 3, 25, tzinfo=UTC)]).dt.convert_time_zone("Asia/Kolkata"),
        "tags": [["a", "b"]],
        "blob": [b"\x00\xff"],
    }
)


def train_model(netlet, model_type):
    """Train the model `m` on the columns x, flag and day."""
    rows = (f"{i % 5}.5,{['yes', 'no'][i % 2]},2025-03-{i % 28 + 1:02},{i % 3}\n" for i in range(40))
    Path("train.csv").write_text("x,flag,day,y\n" + "".join(rows))
    options = {"table": "--target y --networks 1", "mlp": "--target y", "autoencoder": "--drop y"}[model_type]
    netlet(f"train train.csv --model {model_type} {options} --jobs 1 --out m")


def format_keep_options(names):
    return " ".join(f"--keep {name}" for name in names)


def read_text_columns(text, names, delimiter=","):
    rows = list(csv.DictReader(io.StringIO(text), delimiter=delimiter))
    return {name: [row[name] for row in rows] for name in names}


@pytest.mark.parametrize(
    ("model_type", "command"), [("table", "predict"), ("mlp", "transform"), ("autoencoder", "predict")]
)
def test_keep_copies_values_unchanged_to_every_output_format(netlet, model_type, command):
    train_model(netlet, model_type)
    expected = {name: values * 200 for name, values in TEXT_COLUMNS.items()}
    # The short last line is a note, which makes the reader use its fallback parser.
    Path("new.csv").write_text(pl.DataFrame(expected).write_csv() + "Source: a test\n")
    for memory_option in ("", "--memory-limit 100KB"):
        command_line = f"{command} m new.csv {format_keep_options(TEXT_COLUMNS)} {memory_option}"
        assert read_text_columns(netlet(command_line).out, TEXT_COLUMNS) == expected
    netlet(f"{command_line} --out out.tsv")
    assert read_text_columns(Path("out.tsv").read_text(), TEXT_COLUMNS, "\t") == expected
    netlet(f"{command_line} --out out.parquet")
    assert pl.read_parquet("out.parquet", columns=list(TEXT_COLUMNS)).to_dict(as_series=False) == expected
    records = list(map(json.loads, netlet(f"{command_line} --json").out.splitlines()))
    assert {name: [record[name] for record in records] for name in TEXT_COLUMNS} == expected

    pl.concat([TYPED_FRAME] * 400).write_parquet("new.parquet", row_group_size=50)
    for memory_option in ("", "--memory-limit 100KB"):
        command_line = f"{command} m new.parquet {format_keep_options(TYPED_FRAME.columns)} {memory_option}"
        netlet(f"{command_line} --out out.parquet")
        written = pl.read_parquet("out.parquet", columns=TYPED_FRAME.columns)
        assert (written.schema, written.rows()) == (TYPED_FRAME.schema, TYPED_FRAME.rows() * 400)
    first_row = netlet(command_line).out.splitlines()[1]
    assert first_row.startswith(
        "1.50,true,2025-03-25,18446744073709551615,123456789012345678.10,PT1H30M,01:02:03.000000000,"
        '2025-03-25T05:30:00.000000+0530,"[""a"",""b""]",00ff,'
    )
    assert netlet(f"{command_line} --json").out.startswith(
        '{"x":"1.50","flag":true,"day":"2025-03-25","key":18446744073709551615,"serial":"123456789012345678.10",'
        '"wait":"PT5400S","clock":"01:02:03","at":"2025-03-25T05:30:00+05:30","tags":["a","b"],"blob":"00ff",'
    )


def test_keep_of_feature_column_in_large_file_changes_no_prediction(netlet):
    train_model(netlet, "table")
    Path("new.csv").write_text("x,flag,day,pad\n" + f"1.50,yes,2025-03-25,{'p' * 500}\n" * 2500)
    kept_lines = netlet("predict m new.csv --keep x").out.splitlines()
    assert kept_lines[1:] == [f"1.50,{line}" for line in netlet("predict m new.csv").out.splitlines()[1:]]


def test_keep_copies_values_for_model_with_unnamed_columns(netlet):
    X = np.random.default_rng(0).normal(size=(30, 2))
    package.Perceptron(random_state=0).fit(X, X[:, 0] > 0).save("m")
    Path("new.csv").write_text("a,b,sku,day\n1.50,2,1E5,03/04/2025\n")
    assert netlet("predict m new.csv --keep sku --keep day").out.splitlines()[1].startswith("1E5,03/04/2025,")
    Path("new.csv").write_text("a,b\n1.50,2\n")
    assert netlet("predict m new.csv --keep a").out.splitlines()[1].startswith("1.50,")
    pl.DataFrame({"a": 1, "b": 2, "tags": [[7]]}).write_parquet("new.parquet")
    assert netlet("predict m new.parquet --keep tags").out.splitlines()[1].startswith("[7],")
