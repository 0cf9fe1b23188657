"""`predict`, `evaluate` and `transform` on chunked input, and with the locale of the training table."""

import io
import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import netlet as package
from netlet import store
from netlet.data.reading import Pieces
from netlet.store.migrations import upgrade_settings

STREAMED = "--memory-limit 100kB"
MODEL_OPTIONS = {"table": "--networks 1", "mlp": "--max-iter 5", "autoencoder": "", "gaussian-rbm": ""}


def make_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x, n = rng.normal(size=row_count).round(3), rng.integers(10, size=row_count)
    categories = rng.choice(["u", "v"], row_count)
    return pl.DataFrame({"x": x, "n": n, "c": categories, "y": np.where(x > 0, "up", "down")})


def train_model(netlet, model_type, extra_options=""):
    options = f"--model {model_type} {MODEL_OPTIONS[model_type]} {extra_options}"
    return netlet(f"train train.csv --target y --out m --jobs 1 {options}")


@pytest.fixture
def input_files(netlet):
    """Write `train.csv`, and the same test rows to `new.csv` and to the directory `parts`.

    Every 500th test row has an unseen category, and an unseen or missing label.
    """
    make_table(200).write_csv("train.csv")
    is_anomalous = pl.int_range(pl.len()) % 500 == 499
    test_rows = make_table(2000, 1).with_columns(
        c=pl.when(is_anomalous).then(pl.lit("=new")).otherwise("c"),
        y=pl.when(is_anomalous)
        .then(pl.Series(["z", "z", "a", None]).gather(np.arange(2000) // 500))
        .otherwise("y"),
    )
    test_rows.write_csv("new.csv")
    Path("parts").mkdir()
    test_rows[:1200].write_csv("parts/2.csv")
    test_rows[1200:, ::-1].write_parquet("parts/10.parquet")
    Path("parts/3.csv").touch()


@pytest.mark.parametrize("model_type", ["table", "mlp", "autoencoder"])
def test_streamed_output_equals_in_memory_output(netlet, input_files, model_type):
    train_model(netlet, model_type)
    commands = ["predict m {} --keep c", "predict m {} --json"] + ["transform m {}"] * (model_type != "table")
    for command in commands:
        in_memory = netlet(command.format("new.csv"))
        assert "'c' in 4 of 2,000 rows" in in_memory.err
        assert netlet(f"{command.format('parts')} {STREAMED}") == in_memory
    command = "evaluate m {} --json" + " --importance" * (model_type != "autoencoder")
    in_memory, streamed = netlet(command.format("new.csv")), netlet(f"{command.format('parts/*')} {STREAMED}")
    assert streamed.err == in_memory.err
    scores = [
        json.loads(output.out, parse_float=lambda x: round(float(x), 7)) for output in (in_memory, streamed)
    ]
    assert scores[0] == scores[1]
    if model_type == "table":
        test_rows = package.read_table("new.csv")
        expected = json.dumps(package.load("m").evaluate(test_rows, test_rows["y"]))
        scores[1].pop("importance")
        assert scores[1] == json.loads(expected, parse_float=lambda x: round(float(x), 7))


def test_predict_writes_output_file_atomically(netlet, input_files):
    train_model(netlet, "table")
    text = Path("new.csv").read_text()
    Path("new.csv").write_text(text + "1,2.5,u,up\n")
    netlet(f"predict m new.csv --keep n --out p.parquet {STREAMED}")
    written = pl.read_parquet("p.parquet")
    stdout = netlet("predict m new.csv --keep n").out
    assert written.equals(pl.read_csv(io.StringIO(stdout), schema_overrides={"n": pl.String}))
    assert written["n"][-1] == "2.5"

    Path("new.csv").write_text(text + "1,2O,u,up\n" + text.partition("\n")[2] * 6)
    assert "row 2001: '2O'" in netlet(f"predict m new.csv --out p.parquet {STREAMED}", 2).err
    assert pl.read_parquet("p.parquet").equals(written)
    for data_path in ("parts", "parts/*.csv"):
        assert "overwrite the input" in netlet(f"predict m {data_path} --out parts/2.csv", 2).err
    assert "such as 500MB" in netlet("predict m parts --memory-limit lots", 2).err


def read_first_row(path, *names):
    """Return the values that the model `m` receives from the first row of `path`."""
    model = package.load("m")
    encoder = getattr(model, "one_hot_encoder", model).encoder
    return Pieces(path, None, types=encoder.column_types, style=encoder.locale).read_all()[list(names)].row(0)


def test_decimal_comma_in_later_chunk_invalidates_earlier_chunks(netlet, input_files):
    train_model(netlet, "table")
    rows = ["1.234,1,u\n"] * 4000
    rows[2800] = '"1.234,5",1,u\n'
    Path("new.csv").write_text("x,n,c\n" + "".join(rows))
    for options in ("", STREAMED):
        assert "--decimal comma" in netlet(f"predict m new.csv --out p.csv {options}", 2).err
    assert not Path("p.csv").exists()

    # With a format-1 model, the decimal separator is inferred from the input file.
    file_kind, settings, arrays = store.read("m")
    store.write("m", file_kind, upgrade_settings(1, file_kind, settings), arrays)
    assert "--out" in netlet(f"predict m new.csv {STREAMED}", 2).err
    netlet(f"predict m new.csv --out p.csv {STREAMED}")
    assert Path("p.csv").read_text() == netlet("predict m new.csv").out
    assert read_first_row("new.csv", "x") == (1234,)


def write_german_table(format_x):
    """Write `train.csv` with semicolons and day-first dates. `format_x(i)` is the value of x in row i."""
    rows = (f"{format_x(i)};{i % 7};{i % 28 + 1:02}/03/2025;{i % 2}\n" for i in range(60))
    Path("train.csv").write_text("x;n;day;y\n" + "".join(rows))


@pytest.mark.parametrize("model_type", ["table", "mlp", "gaussian-rbm"])
@pytest.mark.parametrize(("suffix", "option"), [("00,5", ""), ("00", "--decimal comma")])
def test_model_stores_decimal_separator(netlet, model_type, suffix, option):
    write_german_table(lambda i: f"{i + 1}.{i % 10}{suffix}")
    train_model(netlet, model_type, f"--drop day {option}")

    def predict_from_text(text, expected_status=0):
        Path("new.csv").write_text(text)
        return netlet("predict m new.csv", expected_status)

    expected = predict_from_text("x,n\n5000,1000\n").out
    assert (
        predict_from_text("x;n\n5.000;1.000\n").out
        == predict_from_text("x\tn\n5.000\t1000\n").out
        == expected
    )
    assert "'5.000' is read as 5000, as in training" in predict_from_text("x;n\n5.000;1\n").err
    # Unambiguous values in the file override the stored separator.
    assert predict_from_text("x,n\n5.125,1.5\n").out == predict_from_text("x;n\n5,125;1,5\n").out
    assert "--decimal" in predict_from_text("x,n\n5.125,1\n", 2).err
    if model_type != "gaussian-rbm":
        model = package.load("m")
        assert (model.predict_proba({"x": "5.000", "n": 1}) == model.predict_proba({"x": 5000, "n": 1})).all()


@pytest.mark.parametrize(
    ("order", "year", "extra_options", "expected_date"),
    [("ymd", 21, "", "2021-03-04"), ("mdy", 1, "--drop version", "2004-01-03")],
)
def test_predict_reuses_read_options_from_training(netlet, order, year, extra_options, expected_date):
    rows = (f"1.{i % 4};25-0{i % 3}-99;{i % 9 + 1}.000;{year + i % 9:02}/03/04;{i % 2}\n" for i in range(60))
    Path("train.csv").write_text("version;code;x;day;y\n" + "".join(rows))
    train_model(netlet, "mlp", f"--decimal comma --date-order {order} --text code {extra_options}")
    netlet("predict m train.csv")
    assert read_first_row("train.csv", "x", "day") == (1000, date.fromisoformat(expected_date))


def test_numeric_workbook_cells_ignore_stored_decimal_separator(netlet):
    write_german_table(lambda i: f"{i},5")
    train_model(netlet, "table", "--drop day")
    pl.DataFrame({"x": [5.125], "n": ["5.000"]}).write_excel("new.xlsx")
    assert read_first_row("new.xlsx", "x", "n") == (5.125, 5000)


def test_model_stores_date_order_and_lenient_columns(netlet):
    write_german_table(lambda i: i if i % 9 else "<LOD")
    train_model(netlet, "table", "--number x")
    Path("new.csv").write_text("x,n,day\n1,1,03/04/2025\n1,1,03/25/2025\n")
    assert "--date-order mdy" in netlet("predict m new.csv", 2).err
    for days, expected in [(["03/04/2025"], "2025-04-03"), (["03/04/2025", "25/03/2025"], "2025-04-03")]:
        Path("new.csv").write_text("x,n,day\n" + "".join(f"<LOD,1,{day}\n" for day in days))
        output = netlet("predict m new.csv --keep day --keep x")
        assert output.out.splitlines()[1].startswith("03/04/2025,<LOD,")
        assert read_first_row("new.csv", "day", "x") == (date.fromisoformat(expected), None)
        assert "read as missing" in output.err


@pytest.mark.filterwarnings("ignore:possible leak")
def test_estimator_stores_text_formats_of_training_data():
    X = pl.DataFrame({"x": [f"{i}.000,5" for i in range(1, 41)], "at": [f"{i % 24}:30" for i in range(40)]})
    model = package.TabularRegressor(n_networks=1, n_jobs=1, random_state=0).fit(X, np.arange(40.0))
    with pytest.warns(UserWarning, match="as in training"):
        assert model.predict({"x": "5.000", "at": "1:00"}) == model.predict({"x": 5000, "at": 3600})


@pytest.mark.parametrize(
    ("options", "expected_types"), [("", ["number", "date"]), ("--text at --text month", ["text"] * 2)]
)
def test_times_and_months_are_parsed_unless_text_option_is_set(netlet, options, expected_types):
    rows = (f"{i % 5}:30,2020-0{i % 4 + 1},{i % 2}\n" for i in range(60))
    Path("train.csv").write_text("at,month,y\n" + "".join(rows))
    train_model(netlet, "table", options)
    assert list(package.load("m").encoder.column_types.values()) == expected_types
    output = netlet("predict m train.csv --keep at --keep month")
    assert (output.out.splitlines()[1][:13], output.err) == ("0:30,2020-01,", "")


def test_numeric_target_with_placeholder_text_requires_explicit_option(netlet):
    Path("train.csv").write_text(
        "x,y\n" + "".join(f"{i / 3},{i / 8 if i % 4 else '<LOD'}\n" for i in range(60))
    )
    error = netlet("train train.csv --target y --out m", 2).err
    assert "45 distinct numbers, but 15 non-numeric value(s) such as '<LOD'" in error
    assert "regression" in train_model(netlet, "table", "--number y").out
    assert "46 classes" in train_model(netlet, "table", "--task classification").out
