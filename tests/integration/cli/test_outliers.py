"""Training with extreme target and feature values."""

import io
import json

import numpy as np
import polars as pl
import pytest

from netlet import load
from netlet.data.encoding.target import Target
from netlet.distributed.context import IN_MEMORY
from netlet.errors import DataShiftWarning
from netlet.estimators import encoded_training
from netlet.estimators.encoded import EncodedModel
from netlet.estimators.mlp.classifier import MLPClassifier
from netlet.model_selection.dataset import TabularDataset
from netlet.utils.log import forward_messages

MLP_OPTIONS = "--model mlp --hidden-layer-sizes 16 --learning-rate-init 0.02 --max-iter 30 --jobs 1"
TABLE_OPTIONS = "--networks 1 --jobs 1"
STREAMED = "--memory-limit 20kB"


def make_table(row_count, seed=0, is_classification=False):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, row_count))
    y = 3 * a + b + 0.3 * rng.normal(size=row_count)
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "y": np.where(a > 0, "high", "low") if is_classification else y}
    )


def write_table(path, table, column=None, values=None):
    """Write `table` as CSV. `values` maps 1-based row numbers to replacement values for `column`."""
    if column:
        table = table.with_columns(
            table[column].clone().scatter([row_number - 1 for row_number in values], [*values.values()])
        )
    table.write_csv(path)


def evaluate_model(netlet, table):
    write_table("test.csv", table)
    return json.loads(netlet("evaluate model test.csv --json").out)


@pytest.mark.parametrize(
    "options", [TABLE_OPTIONS, MLP_OPTIONS, f"{TABLE_OPTIONS} {STREAMED}", f"{MLP_OPTIONS} {STREAMED}"]
)
def test_train_excludes_extreme_targets_and_reports_row_numbers(netlet, options):
    write_table("data.csv", make_table(1100), "y", {3: None, 18: 9999.0, 1000: -1e9})
    output = netlet(f"train data.csv --target y --out model {options}")
    assert "excluded rows 18, 1000 " in output.err
    assert "dropped 1 of 1,100 rows with a missing target" in output.err
    assert "2 with an extreme target excluded" in output.out
    holdout_scores = json.loads(netlet("info model --json").out)["holdout_scores"]
    assert holdout_scores["excluded_rows"] == 2
    assert holdout_scores["r2"] > 0.97
    assert evaluate_model(netlet, make_table(500, seed=1))["r2"] > 0.97


def test_streaming_excludes_extreme_targets_outside_sample(netlet):
    values = {11 + 9000 * index: 5000.0 + index for index in range(6)}
    write_table("data.csv", make_table(60_000), "y", values)
    output = netlet(f"train data.csv --target y --out model {MLP_OPTIONS} --max-iter 2 --memory-limit 1MB")
    assert f"excluded rows {', '.join(map(str, values))} " in output.err
    assert evaluate_model(netlet, make_table(500, seed=1))["r2"] > 0.97


@pytest.mark.parametrize("options", [TABLE_OPTIONS, MLP_OPTIONS, f"{TABLE_OPTIONS} {STREAMED}"])
def test_keep_outliers_excludes_no_row(netlet, options):
    write_table("data.csv", make_table(1100), "y", {18: 9999.0})
    output = netlet(f"train data.csv --target y --out model --keep-outliers {options}")
    assert "extreme" not in output.err + output.out
    assert load("model").baseline[0] > 5


def test_tune_and_curve_are_robust_to_extreme_target_and_feature(netlet):
    table = make_table(400).with_columns(pl.col("a").replace(make_table(400)["a"][40], 999_999))
    write_table("data.csv", table, "y", {18: -999.0})
    output = netlet("tune data.csv --target y --out model --trials 1 --jobs 1 --json")
    assert "excluded row 18 " in output.err
    assert json.loads(output.out)["holdout_scores"]["excluded_rows"] == 1
    assert evaluate_model(netlet, make_table(500, seed=1))["r2"] > 0.97
    output = netlet(f"curve data.csv --target y --points 2 --seeds 2 --json {MLP_OPTIONS}")
    assert "excluded row 18 " in output.err
    assert min(scores[-1] for scores in json.loads(output.out)["scores"]["r2"]) > 0.8


@pytest.mark.parametrize("value", [999_999.0, -1e14, np.inf])
@pytest.mark.parametrize("options", [MLP_OPTIONS, f"{MLP_OPTIONS} {STREAMED}", "--model perceptron"])
def test_train_is_robust_to_extreme_feature(netlet, options, value):
    write_table("data.csv", make_table(1100, is_classification=True), "a", {18: value})
    output = netlet(f"train data.csv --target y --out model {options}")
    assert "extreme values of 'a' in row 18 " in output.err
    assert evaluate_model(netlet, make_table(500, seed=1, is_classification=True))["accuracy"] > 0.96


@pytest.mark.parametrize("training_values", [{}, {18: 999_999.0}])
def test_extreme_feature_gives_a_bounded_prediction_in_python_and_onnx(netlet, onnxruntime, training_values):
    write_table("data.csv", make_table(600), training_values and "a", training_values)
    netlet(f"train data.csv --target y --out model {MLP_OPTIONS}")
    netlet("export model --out model.onnx")
    rows = {"a": np.array([0.5, 999_999, 1e14, np.inf, -np.inf, np.nan]), "b": np.zeros(6), "c": np.zeros(6)}
    with pytest.warns(DataShiftWarning):
        expected = load("model").predict(rows)
    assert np.abs(expected).max() < 15
    inputs = {name: column[:, None] for name, column in rows.items()}
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(None, inputs)
    np.testing.assert_allclose(exported, expected, atol=1e-4)


def test_mlp_learns_subgroup_identified_by_extreme_feature_values(netlet):
    is_rare = pl.int_range(pl.len()) % 140 == 5
    table = make_table(1100).with_columns(c=pl.col("c") + 1e4 * is_rare, y=pl.col("y") + 60 * is_rare)
    write_table("data.csv", table)
    assert "excluded" not in netlet(f"train data.csv --target y --out model {MLP_OPTIONS}").err
    assert load("model").predict(table.filter(is_rare)).mean() > 50


@pytest.mark.parametrize("value", [999_999.0, np.inf])
@pytest.mark.parametrize("has_text", [False, True])
def test_autoencoder_flags_the_extreme_row_that_it_was_trained_on(netlet, value, has_text):
    table = make_table(600, is_classification=has_text)
    write_table("data.csv", table, "a", {18: value})
    output = netlet("train data.csv --model autoencoder --hidden-layer-sizes 3 --max-iter 60 --out model")
    assert "extreme values of 'a' in row 18 " in output.err
    write_table("new.csv", pl.read_csv("data.csv"), "a", {40: 25.0})
    scores = pl.read_csv(io.StringIO(netlet("predict model new.csv").out))
    assert scores["anomaly_score"].arg_sort(descending=True)[:2].to_list() == [17, 39]
    assert scores["worst_column"][17] == "a"


@pytest.mark.parametrize(
    "options", ["gaussian-rbm --n-components 8", "dbn --visible gaussian --hidden-layer-sizes 8"]
)
def test_gaussian_energy_model_is_robust_to_infinite_feature(netlet, options):
    errors = []
    for values in ({}, {18: np.inf}):
        write_table("data.csv", make_table(600), values and "a", values)
        netlet(f"train data.csv --model {options} --n-iter 10 --out model")
        errors.append(evaluate_model(netlet, make_table(300, seed=1))["reconstruction_error"])
    assert errors[1] < 1.1 * errors[0]


def test_holdout_model_is_saved_if_refit_is_worse():
    table, messages = make_table(400, is_classification=True), []
    dataset = TabularDataset(table.drop("y"), Target.for_classification(table["y"]), table["y"])
    with forward_messages(messages.append):
        fits = encoded_training.split_in_memory(dataset, 0, IN_MEMORY)
    # Reversing X but not y makes the labels of the refit random.
    fits = fits._replace(all_rows=fits.all_rows._replace(X=fits.all_rows.X[::-1].copy()))
    estimator = MLPClassifier(16, learning_rate_init=0.02, max_iter=30, random_state=0)
    with forward_messages(messages.append):
        model = EncodedModel.from_fit(encoded_training.fit_with_holdout(estimator, fits, None)[0])
    test_table = make_table(500, seed=1, is_classification=True)
    assert (model.predict(test_table) == test_table["y"].to_numpy()).mean() > 0.95
    assert any("refit" in message for message in messages)
