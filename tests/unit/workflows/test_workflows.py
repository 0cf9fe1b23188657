"""The workflows as a Python program calls them."""

import subprocess
import sys
from contextlib import nullcontext

import polars as pl
import pytest

import netlet
from netlet.errors import InputError
from netlet.training.trainer import StopReason
from netlet.workflows.describe import describe_model_file, describe_training_result
from netlet.workflows.evaluate import evaluate_model
from netlet.workflows.options import PredictOptions, TrainOptions
from netlet.workflows.predict import predict_rows, write_rows
from netlet.workflows.predictor import load_predictor
from netlet.workflows.progress import use_stage_display
from netlet.workflows.train import train_model

CLASSIFICATION = {"target": "label", "drop": ("value",)}
OPTIONS = {
    "table": TrainOptions(**CLASSIFICATION, settings={"n_networks": 1}, jobs=1),
    "perceptron": TrainOptions(**CLASSIFICATION, jobs=1),
    "autoencoder": TrainOptions(settings={"max_iter": 2}, jobs=1),
    "gaussian-rbm": TrainOptions(drop=("label", "color"), settings={"n_components": 2, "n_iter": 2}, jobs=1),
}


@pytest.fixture(scope="module")
def table_model_path(data_path, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("model") / "table.netlet")
    return train_model(data_path, path, OPTIONS["table"]).model_path


@pytest.mark.parametrize("model_type", OPTIONS)
def test_train_model_returns_saved_model_and_prints_nothing(model_type, data_path, tmp_path, capsys):
    path = str(tmp_path / "model.netlet")
    result = train_model(data_path, path, OPTIONS[model_type], model_type)
    assert result.model_path == path
    assert result.stop_reason is not StopReason.INTERRUPTED
    assert type(result.model) is type(netlet.load(path))
    assert describe_training_result(result) == describe_model_file(path)
    assert capsys.readouterr().out == ""


def test_train_model_reports_stage_labels(data_path):
    labels = []

    def record_stage(label):
        labels.append(label)
        return nullcontext()

    with use_stage_display(record_stage):
        result = train_model(data_path, None, OPTIONS["perceptron"], "perceptron")
    assert (labels, result.model_path) == (["training"], None)


@pytest.mark.parametrize(
    ("model_type", "options", "message"),
    [
        ("rbm", TrainOptions(group="color"), "group= does not apply to the model type rbm"),
        ("conv", TrainOptions(read_options={"decimal": "comma"}), "decimal= does not apply"),
        ("perceptron", TrainOptions(target="label", resume=True), "resume= does not apply"),
        ("table", TrainOptions(), "Missing option 'target='"),
        ("network", TrainOptions(), "model_type must be one of table, mlp"),
    ],
)
def test_train_model_rejects_invalid_options(model_type, options, message, data_path):
    with pytest.raises(InputError, match=message):
        train_model(data_path, None, options, model_type)


def test_predict_rows_matches_loaded_model(table_model_path, data_path, frame, tmp_path):
    frames = predict_rows(table_model_path, data_path, PredictOptions(keep=("color",), memory_limit="20kB"))
    assert len(list(frames())) > 1
    write_rows(frames, str(tmp_path / "predictions.parquet"))
    predictions = pl.read_parquet(tmp_path / "predictions.parquet")
    assert predictions.columns == ["color", "prediction", "p_down", "p_up"]
    assert predictions["prediction"].to_list() == netlet.load(table_model_path).predict(frame).tolist()


def test_evaluate_model_matches_loaded_model(table_model_path, data_path, frame):
    scores, model = evaluate_model(table_model_path, data_path), netlet.load(table_model_path)
    assert scores["accuracy"] == model.score(frame, frame["label"]) > 0.9
    assert scores == model.evaluate(frame, frame["label"])


def test_load_predictor_rejects_unsupported_command_and_option(table_model_path):
    with pytest.raises(InputError, match="`sample` supports only: boltzmann"):
        load_predictor(table_model_path, "sample")
    with pytest.raises(InputError, match="means= does not apply to the model type table"):
        load_predictor(table_model_path, "predict", PredictOptions(means=True))


def test_table_workflows_and_load_import_neither_sklearn_nor_click(table_model_path, data_path):
    program = f"""
import sys, netlet
from netlet.workflows import describe, evaluate, options, predict, train
train_options = options.TrainOptions(target="label", settings={{"n_networks": 1}}, jobs=1)
describe.describe_training_result(train.train_model({data_path!r}, None, train_options))
list(predict.predict_rows({table_model_path!r}, {data_path!r})())
evaluate.evaluate_model({table_model_path!r}, {data_path!r})
model = netlet.load({table_model_path!r})
model.predict({{"signal": 1.0, "color": "red"}}), model.classes_, model.feature_names_in_, repr(model)
print(sorted({{"sklearn", "click"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
