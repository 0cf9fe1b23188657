"""The commands with each model type."""

import io
import json
import shutil
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from naive_images import make_bar_images
from sklearn import metrics

import netlet as package
from netlet import load
from netlet.cli import progress_bar
from netlet.cli.demo_data import PENGUINS_PATH
from netlet.cli.model_options import GENERAL_PARAMETERS
from netlet.store.registry import MODEL_SPECS, TRAINABLE_MODEL_TYPES
from netlet.training.progress import get_progress_listener
from netlet.utils.config_fields import format_flag

PENGUINS = pl.read_csv(PENGUINS_PATH, null_values="NA")
COMPLETE_ROWS = PENGUINS.drop_nulls()
MEASUREMENTS = COMPLETE_ROWS["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
PATTERNS = np.array([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 1, 1, 0, 0]])
BITS = pl.DataFrame(np.tile(PATTERNS, (30, 1)), schema=list("abcdefgh"))
TRAIN_MLP = (
    "train p.csv --model mlp --hidden-layer-sizes 16,8 --learning-rate-init 0.02 --max-iter 40 --out m"
)
ENERGY_OPTIONS = {
    "hopfield": "--rule storkey",
    "boltzmann": "--n-hidden 1 --n-iter 50",
    "rbm": "--n-components 4 --n-iter 60",
    "dbn": "--hidden-layer-sizes 6,4 --n-iter 60",
}


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    shutil.copy(PENGUINS_PATH, tmp_path / "p.csv")
    COMPLETE_ROWS.write_csv(tmp_path / "complete.csv")
    MEASUREMENTS.write_csv(tmp_path / "measurements.csv")
    BITS.write_csv(tmp_path / "bits.csv")
    (tmp_path / "missing.csv").write_text("note,H,g,f,e,d,c,b,a\nx,0,0,,0,1,1,,1\ny,0,0,1,1,,0,1,\n")


def parse_csv_output(output):
    """Return a command's standard output as a frame."""
    return pl.read_csv(io.StringIO(output.out))


def test_table_model_info_and_json_predictions_match_loaded_model(netlet):
    training_output = json.loads(netlet("train p.csv --target species --networks 1 --out m --json").out)
    assert training_output == json.loads(netlet("info m --json").out)
    assert (training_output["kind"], training_output["columns"]["island"]) == ("table", "text")
    assert training_output["holdout_scores"] == load("m").holdout_scores
    assert "Adelie, Chinstrap, Gentoo" in netlet("info m").out
    rows = [json.loads(line) for line in netlet("predict m p.csv --json").out.splitlines()]
    assert [row["prediction"] for row in rows] == load("m").predict(PENGUINS).tolist()


def test_conv_options_reach_saved_network(netlet):
    X, y = make_bar_images(40)
    np.savez("a.npz", x_train=X, y_train=y == "down", x_test=X, y_test=y == "down")
    netlet("train a.npz --model conv --filters 8 --epochs 2 --dropout 0.35 --out m")
    assert [layer.rate for layer in load("m").network.layers if hasattr(layer, "rate")] == [0.35]
    assert "Conv2D" in netlet("info m").out
    assert parse_csv_output(netlet("predict m a.npz")).height == 40


@pytest.mark.parametrize("command", [TRAIN_MLP, "train p.csv --model perceptron --average --out m"])
def test_mlp_and_perceptron_train_on_raw_table(netlet, tmp_path, command):
    assert "Held-out score (69 rows)" in netlet(f"{command} --target species").out
    metadata = json.loads(netlet("info m --json").out)
    assert metadata["holdout_scores"]["accuracy"] > 0.9
    predictions = parse_csv_output(netlet("predict m p.csv --keep island"))
    assert predictions["prediction"].to_list() == load("m").predict(PENGUINS).tolist()
    scores = json.loads(netlet("evaluate m p.csv --json --importance").out)
    assert scores["accuracy"] == pytest.approx((predictions["prediction"] == PENGUINS["species"]).mean())
    assert scores["importance"].keys() == set(PENGUINS.columns) - {"species"}
    if metadata["kind"] == "mlp":
        assert scores["log_loss"] == pytest.approx(
            metrics.log_loss(PENGUINS["species"], predictions[:, 2:]), abs=1e-5
        )
        assert parse_csv_output(netlet("transform m p.csv")).shape == (344, 8)
    else:
        assert (scores["log_loss"], predictions.width, metadata["settings"]["average"]) == (None, 2, True)

    PENGUINS.select(reversed(PENGUINS.columns)).rename(str.upper).write_csv("reordered.csv")
    assert netlet("predict m reordered.csv").out == netlet("predict m p.csv").out
    original_bytes = (tmp_path / "m").read_bytes()
    netlet(f"{command} --target species --jobs 1")
    assert (tmp_path / "m").read_bytes() == original_bytes


def test_mlp_regressor_uses_time_split_and_model_options(netlet):
    assert "the latest by 'year'" in netlet(f"{TRAIN_MLP} --target body_mass_g --time year --no-shuffle").out
    assert (load("m").estimator.hidden_layer_sizes, load("m").estimator.shuffle) == ((16, 8), False)
    assert json.loads(netlet("evaluate m p.csv --json").out)["r2"] > 0.7


def test_holdout_accuracy_on_random_labels_is_near_baseline(netlet):
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.normal(size=(200, 20))).with_columns(y=rng.integers(2, size=200)).write_csv("n.csv")
    training_output = netlet(f"{TRAIN_MLP} --target y --json".replace("p.csv", "n.csv"))
    assert json.loads(training_output.out)["holdout_scores"]["accuracy"] < 0.72
    assert json.loads(netlet("evaluate m n.csv --json").out)["accuracy"] > 0.95


@pytest.mark.parametrize("data_path", ["p.csv", "measurements.csv"])
def test_autoencoder_identifies_anomalous_row_and_column(netlet, data_path):
    netlet(f"train {data_path} --model autoencoder --hidden-layer-sizes 16,2 --max-iter 60 --out m")
    assert isinstance(load("m"), package.Autoencoder) == (data_path == "measurements.csv")
    assert json.loads(netlet("info m --json").out)["settings"]["hidden_layer_sizes"] == [16, 2]
    assert parse_csv_output(netlet("transform m complete.csv --keep sex")).columns == [
        "sex",
        "feature_1",
        "feature_2",
    ]
    COMPLETE_ROWS.with_columns(COMPLETE_ROWS["bill_depth_mm"].clone().scatter(7, 170.0)).write_csv(
        "anomalous.csv"
    )
    predictions = parse_csv_output(netlet("predict m anomalous.csv"))
    assert (predictions["anomaly_score"].arg_max(), predictions["worst_column"][7]) == (7, "bill_depth_mm")
    scores = json.loads(netlet("evaluate m anomalous.csv --json").out)
    assert scores["anomaly_score"] == pytest.approx(predictions["anomaly_score"].mean(), rel=1e-5)


@pytest.mark.parametrize("model_type", ENERGY_OPTIONS)
def test_energy_model_learns_two_patterns(netlet, model_type):
    netlet(f"train bits.csv --model {model_type} {ENERGY_OPTIONS[model_type]} --out m")
    assert model_type in netlet("info m").out
    assert "95% margin" in netlet("evaluate m bits.csv").out
    if model_type == "dbn":
        assert (parse_csv_output(netlet("predict m bits.csv")).to_numpy().round() == BITS.to_numpy()).all()
    else:
        expected = "note,a,b,c,d,e,f,g,h\nx,1,1,1,1,0,0,0,0\ny,1,1,0,0,1,1,0,0\n"
        assert netlet("predict m missing.csv --keep note").out == expected
    if model_type in ("rbm", "dbn"):
        np.testing.assert_allclose(
            parse_csv_output(netlet("transform m bits.csv")), load("m").transform(BITS), atol=1e-5
        )
    if model_type != "hopfield":
        samples = parse_csv_output(netlet("sample m -n 50 --seed 3"))
        assert (samples.columns, samples.height) == (BITS.columns, 50)
        assert (
            np.mean([row in BITS.rows() for row in samples.rows()]) > 0.3
        )  # uniform samples would give 2 / 256
        assert samples.equals(parse_csv_output(netlet("sample m -n 50 --seed 3")))
        assert not samples.equals(parse_csv_output(netlet("sample m -n 50")))


def test_gaussian_rbm_outputs_are_in_input_units(netlet):
    drop_options = "--target species --drop island --drop sex"
    output = netlet(f"train p.csv --model gaussian-rbm --n-components 4 --n-iter 5 {drop_options} --out m")
    assert "dropped 2 of 344 rows" in output.err
    assert json.loads(netlet("info m --json").out)["inputs"] == 5
    assert 3500 < parse_csv_output(netlet("sample m -n 200"))["body_mass_g"].mean() < 5000
    assert parse_csv_output(netlet("predict m p.csv"))["body_mass_g"].is_between(2000, 7000).sum() == 344
    rows = PENGUINS[list(load("m").feature_names_in_)].drop_nulls()
    scores = json.loads(netlet("evaluate m p.csv --json").out)
    assert scores["log_likelihood"] == pytest.approx(load("m").score(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_commands_accept_models_saved_from_python(netlet):
    y = COMPLETE_ROWS["species"].to_numpy()
    model = package.MLPClassifier((8,), max_iter=20, random_state=0).fit(MEASUREMENTS, y)
    model.save("named")
    np.testing.assert_allclose(
        parse_csv_output(netlet("predict named complete.csv"))[:, 1:], model.predict_proba(MEASUREMENTS)
    )
    scores = json.loads(netlet("evaluate named complete.csv --target species --json").out)
    assert scores["accuracy"] == pytest.approx(model.score(MEASUREMENTS, y))
    assert "'bill_length_mm' is missing in row 4" in netlet("predict named p.csv", 2).err
    assert "Missing option '--target'" in netlet("evaluate named complete.csv", 2).err
    assert "missing required columns: 'bill_length_mm'" in netlet("predict named bits.csv", 2).err

    X = MEASUREMENTS.to_numpy()
    MEASUREMENTS.with_columns(y=COMPLETE_ROWS["species"].rank("dense") - 1).write_csv("coded.csv")
    model = package.Perceptron().fit(X, np.unique(y, return_inverse=True)[1])
    model.save("plain")
    predictions = parse_csv_output(netlet("predict plain coded.csv --keep y"))
    assert predictions["prediction"].to_list() == model.predict(X).tolist()
    assert "3 unnamed columns, and the data has 4" in netlet("predict plain coded.csv", 2).err

    model = package.MLPRegressor(hidden_layer_sizes=8, max_iter=2, random_state=0).fit(X, X[:, :2])
    model.save("pair")
    np.testing.assert_allclose(parse_csv_output(netlet("predict pair measurements.csv")), model.predict(X))

    network = package.Network([package.Dense(3, "softmax")], 3, "cross_entropy", random_state=0)
    network.save("net")
    is_correct = network.predict(X).argmax(axis=1) == np.unique(y, return_inverse=True)[1]
    scores = json.loads(netlet("evaluate net coded.csv --target y --json").out)
    assert scores["accuracy"] == pytest.approx(is_correct.mean())
    assert "Dense" in netlet("info net").out

    package.Hopfield().fit(2 * PATTERNS - 1).save("spins")
    pl.DataFrame(2 * PATTERNS - 1, schema=list("stuvwxyz")).write_csv("spins.csv")
    assert parse_csv_output(netlet("predict spins spins.csv")).equals(pl.read_csv("spins.csv"))


@pytest.mark.parametrize("model_type", TRAINABLE_MODEL_TYPES)
def test_help_lists_every_declared_parameter(netlet, model_type):
    help_text = netlet(f"train --model={model_type} --help").out
    parameter_names = {
        field.name
        for config_class in MODEL_SPECS[model_type].resolve_parameter_classes()
        for field in fields(config_class)
    } - GENERAL_PARAMETERS
    assert parameter_names
    assert all(
        f"  {format_flag(name.replace('n_networks', 'networks'))} " in help_text for name in parameter_names
    )
    assert ("Strength of the L2 penalty on the" in help_text) == (model_type == "mlp")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        (f"{TRAIN_MLP} --target sex --n-components 3", "--model mlp --help"),
        (f"{TRAIN_MLP} --target sex --activation cosine", "activation must be one of"),
        (f"{TRAIN_MLP} --target sex --hidden-layer-sizes wide", "hidden_layer_sizes"),
        (f"{TRAIN_MLP} --target sex --alpha much", "alpha must be a finite number >= 0"),
        (f"{TRAIN_MLP} --target sex --loss poisson", "--loss does not apply"),
        (f"{TRAIN_MLP} --target sex --networks 2", "--networks does not apply to the model type mlp"),
        (f"{TRAIN_MLP} --target sex --no-flip", "it requires --model conv."),
        (f"{TRAIN_MLP} --target sex --alhpa 1", "No such option '--alhpa'"),
        (TRAIN_MLP, "Missing option '--target'"),
        ("train p.csv --model perceptron --target bill_depth_mm --out m", "supports only classification"),
        ("train p.csv --model rbm --out m", "--drop: 'species', 'island'"),
        ("train measurements.csv --model hopfield --out m", "0 and 1"),
        ("train bits.csv --model hopfield --group a --out m", "--group does not apply"),
        ("sample saved", "supports only: boltzmann, rbm"),
        ("transform saved bits.csv", "supports only: mlp"),
        ("predict saved bits.csv --keep a", "cannot keep 'a'"),
        ("predict saved bits.csv --json --out m", "takes no --out"),
        ("info p.csv", "not a netlet model"),
    ],
)
def test_usage_error_prints_one_line_and_writes_no_model(netlet, tmp_path, command, expected_message):
    package.Hopfield().fit(BITS).save("saved")
    stdout, stderr = netlet(f"{command} --quiet", expected_status=2)
    assert (stdout, stderr.count("\n"), (tmp_path / "m").exists()) == ("", 1, False)
    assert expected_message in stderr


@pytest.mark.parametrize(
    "command",
    [f"{TRAIN_MLP} --target species", f"train bits.csv --model rbm {ENERGY_OPTIONS['rbm']} --out m"],
)
@pytest.mark.parametrize("interrupt_fraction", [0.1, 0.7])
def test_keyboard_interrupt_saves_model(netlet, monkeypatch, command, interrupt_fraction):
    def raise_interrupt(self, fraction_done, loss):
        if fraction_done and fraction_done > interrupt_fraction:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress_bar.ProgressDisplay, "__call__", raise_interrupt)
    assert "saved the interrupted model" in netlet(command, expected_status=130).err
    assert "Settings" in netlet("info m").out
    assert get_progress_listener() is None


def test_time_limit_stops_mlp_training(netlet):
    output = netlet(
        f"{TRAIN_MLP} --target species --max-iter 10000000 --n-iter-no-change inf --time-limit 0.2"
    )
    assert "stopped at the time limit" in output.err
    assert 0 < load("m").estimator.n_iter_ < 10_000_000


@pytest.mark.parametrize(
    "command",
    [
        f"{TRAIN_MLP} --target species",
        f"{TRAIN_MLP} --target bill_depth_mm",
        "train p.csv --model perceptron --target sex --out m",
        "train p.csv --model autoencoder --hidden-layer-sizes 2 --max-iter 5 --out m",
    ],
)
def test_onnx_export_includes_feature_encoding(netlet, command, onnxruntime):
    netlet(command)
    netlet("export m --out m.onnx")
    rows = PENGUINS.with_columns(PENGUINS["island"].clone().scatter(0, "Anvers"))
    session = onnxruntime.InferenceSession("m.onnx")
    columns = [rows[model_input.name] for model_input in session.get_inputs()]
    inputs = {
        column.name: (column.fill_null("") if column.dtype == pl.String else column.cast(float)).to_numpy()[
            :, None
        ]
        for column in columns
    }
    model, actual = load("m"), session.run(None, inputs)[0]
    expected = model.predict(rows) if model.target else model.estimator.transform(model.matrix(rows))
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_autoencoder_imputes_missing_values_unseen_in_training(netlet):
    netlet("train bits.csv --model autoencoder --hidden-layer-sizes 8,2 --max-iter 300 --out m")
    output = netlet("predict m missing.csv")
    assert "imputed from their rows: 4" in output.err
    assert parse_csv_output(output)["anomaly_score"].max() < 0.05
    assert parse_csv_output(netlet("transform m missing.csv")).shape == (2, 2)
