"""ONNX export of table models."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.deployment import corrupt_frame, make_onnx_inputs
from netlet import InputError, TabularClassifier, TabularRegressor, export_onnx
from netlet.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_table(row_count, seed):
    """Return a frame with a column of every type, and a regression target that depends on them."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(3, row_count)), rng.integers(2, size=(4, row_count))
    shop, seconds = rng.integers(70, size=row_count), rng.integers(-2 * 10**9, 2 * 10**9, row_count)
    frame = pl.DataFrame(
        {
            "netlet/0": numbers[0],
            "clock (s)": 1.8e9 + numbers[1],
            "nullable": np.where(codes[0], numbers[2], np.nan),
            "flag": codes[1],
            "größe": np.array(["Small", "Large", "mW", "MW", "NA", "日本"])[shop % 6],
            "shop": [f"shop {k}" if k else None for k in shop],
            "member": codes[2] > 0,
            "insured": [bool(code) if k % 3 else None for code, k in zip(codes[3], shop, strict=True)],
            "when": [datetime(1970, 1, 1) + timedelta(seconds=int(s)) for s in seconds],
            "constant": np.ones(row_count),
        }
    ).with_columns(day=pl.col("when").dt.date())
    return frame, numbers.sum(axis=0) + codes.sum(axis=0) + shop % 6 / 3 + seconds % 86_400 / 4e4


X, TARGETS = make_table(400, seed=0)
X_TEST = make_table(600, seed=1)[0]


def assert_predictions_match(session, model, frame):
    prediction, *probabilities = session.run(None, make_onnx_inputs(frame, model.model_.encoder.column_types))
    if probabilities:
        np.testing.assert_allclose(
            probabilities[0], model.predict_proba(frame), atol=1e-4, rtol=0, strict=True
        )
        assert prediction.tolist() == model.predict(frame).tolist()
    else:
        tolerance = 1e-4 * TARGETS.std()
        np.testing.assert_allclose(prediction, model.predict(frame), atol=tolerance, rtol=0, strict=True)


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(random_state=0, n_jobs=1).fit(X, TARGETS + 1e9)


def test_regressor_export_matches_on_training_test_and_corrupted_rows(export_session, regressor):
    session = export_session(regressor)
    for frame in (
        X,
        X_TEST,
        corrupt_frame(X_TEST, regressor.model_.encoder.column_types),
        X_TEST.head(1),
        X_TEST.head(0),
    ):
        assert_predictions_match(session, regressor, frame)


def test_graph_has_one_input_per_column_and_prediction_output(export_session, regressor):
    session = export_session(regressor.model_)
    assert [(value.name, value.type, value.shape) for value in session.get_inputs()] == [
        (column.name, "tensor(string)" if column.dtype == pl.String else "tensor(double)", ["rows", 1])
        for column in X.drop("constant")
    ]
    assert [(value.name, value.type, value.shape) for value in session.get_outputs()] == [
        ("prediction", "tensor(double)", ["rows"])
    ]


def test_export_matches_on_infinities_and_category_variants(export_session, regressor):
    edge_cases = {
        "nullable": [np.inf, -np.inf, 1e300, -1e300, 0, 1e-320, np.nan],
        "größe": ["small", "LARGE", "mw", "Mw", "NA", "?", ""],
        "shop": ["Shop 3", "SHOP 3", "NA", "shop 3 ", " shop 3", "shop", ""],
    }
    frame = X_TEST.head(7).with_columns(
        pl.Series(name, values, strict=False) for name, values in edge_cases.items()
    )
    assert_predictions_match(export_session(regressor), regressor, frame)


@pytest.mark.parametrize("labels", [["é", "b", "c"], [5, -1, 2**40], [True, False], [1.0, 2.0]], ids=str)
def test_classifier_export_matches_for_each_label_type(export_session, labels):
    y = np.array(labels)[TARGETS.argsort().argsort() * len(labels) // len(X)]
    model = TabularClassifier(n_networks=2, random_state=0, n_jobs=1).fit(X, y)
    session = export_session(model)
    assert [output.name for output in session.get_outputs()] == ["prediction", "probabilities"]
    assert_predictions_match(session, model, corrupt_frame(X_TEST, model.model_.encoder.column_types))


@pytest.mark.parametrize("name", ["flag", "nullable", "größe", "member", "when"])
def test_export_matches_for_single_column_table(export_session, name):
    model = TabularRegressor(n_networks=1, random_state=0, n_jobs=1).fit(X.select(name), TARGETS)
    assert_predictions_match(
        export_session(model), model, corrupt_frame(X_TEST.select(name), model.model_.encoder.column_types)
    )


def test_export_rejects_column_named_like_an_output(tmp_path):
    model = TabularRegressor(n_networks=1, n_jobs=1).fit(X.select(prediction="nullable"), TARGETS)
    with pytest.raises(InputError, match="input named 'prediction': rename that column"):
        export_onnx(model, tmp_path / "model.onnx")


def test_export_command_matches_python_and_never_overwrites_its_input(
    tmp_path, monkeypatch, capsys, regressor
):
    def get_exit_code(command):
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        return exit_info.value.code

    monkeypatch.chdir(tmp_path)
    regressor.save(model_path := tmp_path / "model")
    original_bytes = model_path.read_bytes()
    export_onnx(regressor, "python.onnx")
    assert get_exit_code("export model --out command.onnx") == 0
    assert (tmp_path / "command.onnx").read_bytes() == (tmp_path / "python.onnx").read_bytes()

    (tmp_path / "link").symlink_to(model_path)
    for command, expected_message in {
        "export model --out link": "would overwrite the input",
        "export model --out nowhere/model.onnx": "cannot write",
        "export python.onnx --out model": "is not a netlet model",
    }.items():
        assert get_exit_code(command) == 2
        assert expected_message in capsys.readouterr().err
    assert model_path.read_bytes() == original_bytes
