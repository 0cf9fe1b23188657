"""`train`, `predict` and `evaluate` with the default table model."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from netlet import store
from netlet.cli import main
from netlet.cli.demo_data import PENGUINS_PATH
from netlet.estimators.tabular import TabularClassifier
from netlet.models.table.ensemble_training import train_ensemble
from netlet.store.registry import load
from netlet.training.trainer import StopReason

PENGUINS = pl.read_csv(PENGUINS_PATH, null_values="NA")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """Return a directory with the penguins table and three models, each named after its target column."""
    model_directory = tmp_path_factory.mktemp("cli")
    shutil.copy(PENGUINS_PATH, model_directory / "p.csv")
    for target in ("species", "sex", "body_mass_g"):
        with pytest.raises(SystemExit, match="0"):
            main(["train", str(PENGUINS_PATH), "--target", target, "--out", str(model_directory / target)])
    return model_directory


@pytest.fixture
def run_command(model_directory, tmp_path, netlet):
    """Return the `netlet` fixture, with a copy of `model_directory` as the working directory."""
    shutil.copytree(model_directory, tmp_path, dirs_exist_ok=True)
    return netlet


def parse_csv_output(output):
    """Return a command's standard output as a frame."""
    return pl.read_csv(io.StringIO(output.out))


def test_demo_prints_task_columns_and_score(run_command):
    lines = [" ".join(line.split()) for line in run_command("demo").out.splitlines()]
    assert lines[0] == "Task: classification of 'species' into 3 classes"
    assert "sex category, 2 values, 11 missing" in lines
    _, accuracy, _, _, baseline = next(line for line in lines if line.startswith("accuracy")).split()
    assert float(accuracy) > 0.95
    assert baseline == f"{152 / 344:.3f}"


def test_evaluate_scores_match_predict_output(run_command):
    predictions = parse_csv_output(run_command("predict species p.csv --keep Year"))
    assert predictions.columns == ["year", "prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    scores = json.loads(run_command("evaluate species p.csv --json --importance").out)
    assert scores["accuracy"] == pytest.approx((predictions["prediction"] == PENGUINS["species"]).mean())
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(PENGUINS["species"], predictions[:, 2:]))
    assert next(iter(scores["importance"])) == "bill_length_mm"
    assert "Confusion matrix" in run_command("evaluate species p.csv").out


def test_regression_intervals_have_requested_coverage(run_command):
    run_command("predict body_mass_g p.csv --interval 0.9 --keep body_mass_g --out out.csv")
    predictions = pl.read_csv("out.csv", null_values="NA")
    assert (predictions.columns, predictions.height) == (["body_mass_g", "prediction", "lower", "upper"], 344)
    assert (
        0.85 < predictions["body_mass_g"].is_between(predictions["lower"], predictions["upper"]).mean() < 0.98
    )
    output = run_command("evaluate body_mass_g p.csv --json")
    assert output.err == "dropped 2 of 344 rows with a missing target\n"
    assert json.loads(output.out)["r2"] == pytest.approx(metrics.r2_score(*predictions.drop_nulls()[:, :2]))


def test_threshold_selects_positive_class_by_probability(run_command):
    predictions = parse_csv_output(run_command("predict sex p.csv --threshold 0.9"))
    assert ((predictions["prediction"] == "male") == (predictions["p_male"] >= 0.9)).all()


def test_yes_no_labels_keep_original_text(run_command):
    yes_no_columns = (
        pl.col("sex", "island").is_in(["male", "Dream"]).replace_strict({True: "yes", False: "no"})
    )
    PENGUINS.with_columns(yes_no_columns).write_csv("yes_no.csv")
    run_command("train yes_no.csv --target sex --out m")
    predictions = parse_csv_output(run_command("predict m yes_no.csv --keep island"))
    assert predictions.columns == ["island", "prediction", "p_no", "p_yes"]
    assert set(predictions["island"]) == set(predictions["prediction"]) == {"yes", "no"}


def test_predict_matches_columns_by_name_and_counts_unseen_categories(run_command):
    PENGUINS.select(reversed(PENGUINS.columns)).rename(str.upper).write_csv("reordered.csv", separator=";")
    assert run_command("predict species reordered.csv").out == run_command("predict species p.csv").out
    PENGUINS[:4].with_columns(island=pl.Series(["Anvers", "dream ", "Dream", "Dream"])).write_csv("new.csv")
    assert "'island' in 1 of 4 rows (25.0%)" in run_command("predict species new.csv").err
    PENGUINS.clear().write_csv("empty.csv")
    assert run_command("predict sex empty.csv").out == "prediction,p_female,p_male\n"


def test_spreadsheet_csv_dialect_trains_same_model(run_command, tmp_path):
    lines = PENGUINS.write_csv(separator=";", decimal_comma=True, null_value="#N/A").splitlines()
    text = "\r\n".join(["sep=;", "Palmer Station", "", *(f";{line};" for line in lines), ";" * 9])
    (tmp_path / "données[1].csv").write_bytes(text.encode("utf-16"))
    run_command("train données[1].csv --target Species --out m")
    saved = store.read("m")
    assert saved.settings["encoder"].pop("style")["decimal"] == "comma"
    assert saved.compute_checksum() == store.read("species").compute_checksum()
    assert run_command("predict m données[1].csv").out == run_command("predict m p.csv").out


def test_predict_escapes_formulas_in_csv_but_not_in_parquet(run_command):
    labels = pl.col("sex").replace({"male": "=male", "female": "+"})
    PENGUINS.with_columns(labels, note=pl.lit("@home"), change=pl.lit("-5")).write_csv("f.csv")
    run_command("train f.csv --target sex --out m --networks 1")
    output = run_command("predict m f.csv --keep note --keep change")
    assert set(parse_csv_output(output)[:, :3].rows()) == {("'@home", -5, "'=male"), ("'@home", -5, "+")}
    assert "escaped" in output.err
    assert run_command("predict m f.csv --keep note --out out.parquet").err == ""
    assert set(pl.read_parquet("out.parquet")[:, :2].rows()) == {("@home", "=male"), ("@home", "+")}


def test_task_option_overrides_inference_for_integer_target(run_command):
    assert (
        "Override with --task regression" in run_command("train p.csv --target year --out m --networks 1").out
    )
    assert "RMSE" in run_command("train p.csv --target year --out m --networks 1 --task regression").out


def test_group_time_and_drop_options_control_split_and_features(run_command):
    output = run_command("train p.csv --target sex --out m --group island --drop species")
    assert "333 rows, grouped by 'island'" in output.out
    assert not {"island", "species"} & set(load("m").encoder.input_names)
    assert (
        "120 rows, the latest by 'year'"
        in run_command("train p.csv --target species --out m --time year").out
    )


def test_model_file_depends_on_seed_but_not_thread_count(run_command, tmp_path):
    run_command("train p.csv --target species --out same --jobs 1")
    run_command("train p.csv --target species --out other --seed 1")
    same_seed, other_seed, original = (
        (tmp_path / name).read_bytes() for name in ("same", "other", "species")
    )
    assert same_seed == original != other_seed


def test_estimator_and_train_command_produce_same_predictions(run_command):
    estimator = TabularClassifier(random_state=0).fit(PENGUINS.drop("species"), PENGUINS["species"])
    estimator.save("saved")
    assert run_command("predict saved p.csv").out == run_command("predict species p.csv").out
    assert np.array_equal(estimator.predict(PENGUINS), load("species").predict(PENGUINS))


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train p.csv --target specis --out m", "did you mean 'species'"),
        ("train p.csv --out m", "Missing option '--target'"),
        ("train absent.csv --target sex --out m", "cannot read absent.csv"),
        ("train absent.csv --target sex --out nowhere/m", "cannot write nowhere/m"),
        ("train p.csv --target sex --out ./p.csv", "would overwrite the input"),
        ("train p.csv --target sex --out m --task regression", "'male' is not a number"),
        ("train p.csv --target sex --out m --drop yaer", "did you mean 'year'"),
        ("train p.csv --target species --out m --time island", "must hold dates or numbers"),
        ("train p.csv --target sex --out m --group sex", "both name"),
        ("train p.csv --target sex --out m --time-limit nan", "positive number of seconds"),
        ("train p.csv --target bill_depth_mm --out m --task classification --seed -1", "the seed"),
        ("predict sex p.csv --out sex", "would overwrite the input"),
        ("predict p.csv sex", "not a netlet model"),
        ("predict sex p.csv --interval 0.9", "predicts classes"),
        ("predict species p.csv --threshold 0.5", "needs two classes"),
        ("predict sex p.csv --threshold 50", "from 0 to 1"),
        ("evaluate sex p.csv --target gender", "no target column 'gender'"),
        ("trian", "No such command"),
    ],
)
def test_usage_error_prints_one_line_and_changes_no_file(run_command, tmp_path, command, expected_message):
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    stdout, stderr = run_command(command, expected_status=2)
    assert (stdout, stderr.count("\n")) == ("", 1)
    assert expected_message in stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_keyboard_interrupt_saves_table_model(run_command, monkeypatch):
    def train_until_interrupted(*args, fit=train_ensemble, **kwargs):
        return *fit(*args, **kwargs)[:2], StopReason.INTERRUPTED

    monkeypatch.setattr("netlet.models.table.training.train_ensemble", train_until_interrupted)
    assert (
        "saved the interrupted model"
        in run_command("train p.csv --target species --out m", expected_status=130).err
    )
    assert load("m").holdout_scores["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("command", "excluded_modules"),
    [
        ("--help", {"numba", "numpy", "polars"}),
        ("train p.csv --target species --out m", {"sklearn", "pandas", "scipy.special"}),
        ("evaluate species p.csv", {"sklearn", "pandas", "scipy.special"}),
    ],
)
def test_command_does_not_import_unneeded_modules(model_directory, command, excluded_modules):
    arguments = [sys.executable, "-X", "importtime", "-m", "netlet", *command.split()]
    import_log = subprocess.run(
        arguments, cwd=model_directory, capture_output=True, text=True, check=True
    ).stderr
    imported_modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "click" in imported_modules
    assert not imported_modules & excluded_modules
